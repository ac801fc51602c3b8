#include "sparse/front_end.hpp"

#include <algorithm>

namespace zono::sparse {

void require_device(const char* name, Device device, const Context& context) {
  if (device != context.device) {
    throw_invalid(name, " lies on ", device.name(), ", not on ", context.device.name());
  }
}

void require_grid(const Shape& grid, index_t size) {
  if (grid.size() > kGridAxes || std::ranges::any_of(grid, [](index_t e) { return e < 0; })) {
    throw_invalid("grid must have one to three extents that are not negative, not ",
                  format_shape(grid));
  }
  double points = 1;
  for (const index_t extent : grid) {
    points *= static_cast<double>(extent);
  }
  if (!grid.empty() && points != static_cast<double>(size)) {
    throw_invalid("grid ", format_shape(grid), " must have as many points as A has rows, ", size);
  }
}

void require_pattern(index_t size, Format format, index_t outer, index_t inner) {
  if (size < 0 || size > kMaxCount || inner > kMaxCount) {
    throw_invalid("A has ", size, " rows and ", inner,
                  " entries, but the limit of each is 2^31 - 1 = ", kMaxCount);
  }
  const bool is_compressed = format != Format::kCoo;
  if (const index_t expected = is_compressed ? size + 1 : inner; outer != expected) {
    throw_invalid("A must have ", expected, is_compressed ? " index pointers" : " row indices",
                  ", not ", outer);
  }
}

const Symmetric& judged(const Context& context, const Matrix& a, const FactorOptions& options) {
  require_device("A", a.device(), context);
  const Reading& reading = a.state();
  const Symmetric& matrix = *reading.matrix;
  const std::optional<index_t> bad = options.decomposition == Decomposition::kLdl
                                         ? reading.first_zero
                                         : reading.first_not_positive;
  if (bad && options.check) {
    const auto [member, row] = std::div(*bad, matrix.size());
    // An earlier member may yet fail in its pivots.
    if (member == 0 || (reading.asymmetry && member <= reading.asymmetry->member)) {
      throw diagonal_failure(matrix, options.decomposition, member, row);
    }
  }
  if (reading.asymmetry) {
    throw InvalidMatrixError(reading.asymmetry->message,
                             matrix.index_of(reading.asymmetry->member));
  }
  return matrix;
}

index_t count_columns(const char* name, const Shape& shape, const Shape& batch, index_t size) {
  const std::size_t rank = batch.size();
  const auto suits = [](index_t own, index_t extent) { return extent == own || extent == 1; };
  if (shape.size() <= rank || shape.size() > rank + 2 || shape[rank] != size ||
      !std::ranges::equal(batch, std::span(shape).first(rank), suits)) {
    const Shape column = joined(batch, {size});
    throw_invalid(name, " must have shape ", format_shape(column), " or (", format_indices(column),
                  ", k), not ", format_shape(shape));
  }
  return shape.size() == rank + 1 ? 1 : shape.back();
}

Shape whole_shape(Shape shape, const Shape& batch) {
  std::ranges::copy(batch, shape.begin());
  return shape;
}

Shape shape_of_pairs(const Shape& rows, const Shape& columns) {
  const std::optional<Shape> shape = broadcast(rows, columns);
  if (!shape) {
    throw_invalid("rows and columns must broadcast, but have the shapes ", format_shape(rows),
                  " and ", format_shape(columns));
  }
  if (product(*shape) > kMaxCount) {
    throw_invalid("rows and columns make ", product(*shape), " pairs, but the limit is 2^31 - 1");
  }
  return *shape;
}

Match match_solve(GivenShapes shapes) {
  const Match match(kSolve, shapes);
  count_columns("B", match.shape("B"), {}, match["n"]);
  return match;
}

}  // namespace zono::sparse
