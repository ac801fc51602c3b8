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

const Symmetric& judged(const Context& context, const Matrix& a) {
  require_device("A", a.device(), context);
  if (const auto row = a.state().bad_diagonal) {
    throw NotPositiveDefiniteError(concatenate("A is not positive definite: A[", *row, ", ", *row,
                                               "] is absent, zero or negative"),
                                   *row);
  }
  if (a.state().asymmetry) {
    throw_invalid(*a.state().asymmetry);
  }
  return a.state().matrix;
}

index_t columns_of(const char* name, const Shape& shape, index_t size) {
  if (shape.empty() || shape.size() > 2 || shape[0] != size) {
    throw_invalid(name, " must have shape (", size, ",) or (", size, ", k), not ",
                  format_shape(shape));
  }
  return shape.size() == 1 ? 1 : shape[1];
}

Match match_solve(GivenShapes shapes) {
  const Match match(kSolve, shapes);
  columns_of("B", match.shape("B"), match["n"]);
  return match;
}

}  // namespace zono::sparse
