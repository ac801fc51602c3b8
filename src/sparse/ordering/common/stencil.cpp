#include "sparse/ordering/stencil.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// A stencil's box may have this many times more points than a row has entries: 27 for 7 is usual.
constexpr double kMaxBoxPerEntry = 8;

constexpr index_t kMaxSampleEntries = 1024;
constexpr index_t kMaxStrides = 16;
constexpr index_t kGuessesTried = 2;

double box_points(const Triple& reach) {
  return (2.0 * reach[0] + 1) * (2.0 * reach[1] + 1) * (2.0 * reach[2] + 1);
}

bool is_compact(const Triple& reach, const Structure& structure) {
  return box_points(reach) * static_cast<double>(structure.size()) <=
         kMaxBoxPerEntry * static_cast<double>(structure.entries());
}

ZONO_INLINE Triple distances(const Triple& from, std::uint32_t column, const Triple& extents) {
  const Triple to = point_at(column, extents);
  return {std::abs(to[0] - from[0]), std::abs(to[1] - from[1]), std::abs(to[2] - from[2])};
}

std::optional<Stencil> try_grid(const ThisBackend& backend, const Structure& structure,
                                const Triple& extents) {
  const StructureView view = structure.view();
  auto greatest = zeros<std::uint32_t>(backend, kGridAxes + 1);  // The last is of their sum.
  const auto measure = [=, reach = greatest.data()]
      ZONO_ANYWHERE(index_t row, index_t begin, index_t end) {
        const Triple from = point_at(row, extents);
        std::array<std::uint32_t, kGridAxes + 1> own{};
        for (index_t entry = begin; entry < end && view.columns[entry] < row; ++entry) {
          const Triple apart = distances(from, view.columns[entry], extents);
          each<kGridAxes>(
              [&](int axis) { own[axis] = greater<std::uint32_t>(own[axis], apart[axis]); });
          own[kGridAxes] = greater<std::uint32_t>(own[kGridAxes], apart[0] + apart[1] + apart[2]);
        }
        each<kGridAxes + 1>([&](int i) { atomic_raise(reach[i], own[i]); });
      };
  for_each_piece(backend, "sparse.reach", view, measure);
  const auto found = to_host(backend, greatest.data(), greatest.size());
  Stencil stencil{extents, {}};
  std::copy_n(found.data(), kGridAxes, stencil.reach.begin());
  stencil.is_cross =
      extents[0] == 1 && stencil.reach == Triple{0, 1, 1} && found.data()[kGridAxes] == 1;
  return is_compact(stencil.reach, structure) ? std::optional(stencil) : std::nullopt;
}

/// A row that shows the whole stencil, if any does.
struct Sample {
  std::uint32_t row = 0;
  Array<std::int32_t, 1> columns;
};

Sample longest_row(const ThisBackend& backend, const Structure& structure) {
  const StructureView view = structure.view();
  auto best = zeros<std::uint64_t>(backend, 1);
  for_each(backend, "sparse.longest_row", view.size,
           [=, cell = best.data()] ZONO_ANYWHERE(index_t row) {
             const std::uint64_t length = view.starts[row + 1] - view.starts[row];
             atomic_raise(*cell, length << 32 | ~static_cast<std::uint32_t>(row));
           });
  const std::uint64_t found = fetch(backend, best.data());
  const auto row = ~static_cast<std::uint32_t>(found);
  const auto length = std::min(static_cast<index_t>(found >> 32), kMaxSampleEntries);
  return {row, to_host(backend, view.columns + fetch(backend, view.starts + row), length)};
}

/// The grids whose strides are offsets in the sample, the most compact first.
std::vector<Stencil> guess_grids(index_t size, Sample sample) {
  std::vector<std::int32_t> strides;
  for (const std::int32_t column : sample.columns.span()) {
    const index_t offset = index_t{column} - sample.row;
    if (offset > 1 && size % offset == 0 && std::ssize(strides) < kMaxStrides) {
      strides.push_back(static_cast<std::int32_t>(offset));
    }
  }
  const auto points = static_cast<std::int32_t>(size);
  strides.push_back(points);

  std::vector<Stencil> guesses;
  for (const std::int32_t line : strides) {
    for (const std::int32_t plane : strides) {
      if (plane % line != 0 || (plane == line && line != points)) {
        continue;
      }
      Stencil& guess = guesses.emplace_back(Stencil{{points / plane, plane / line, line}, {}});
      for (const std::int32_t column : sample.columns.span()) {
        const Triple apart = distances(point_at(sample.row, guess.extents), column, guess.extents);
        each<kGridAxes>([&](int i) { guess.reach[i] = std::max(guess.reach[i], apart[i]); });
      }
    }
  }
  std::ranges::sort(guesses, {}, [](const Stencil& s) { return box_points(s.reach); });
  guesses.erase(guesses.begin() + std::min(std::ssize(guesses), kGuessesTried), guesses.end());
  return guesses;
}

}  // namespace

template <class AnyBackend>
std::optional<Stencil> find_stencil(const AnyBackend& backend, const Structure& structure,
                                    const Shape& hint) {
  if (structure.size() <= 1) {
    return Stencil{{1, 1, static_cast<std::int32_t>(structure.size())}, {}};
  }
  if (!hint.empty()) {
    Triple extents = {1, 1, 1};
    std::ranges::copy_backward(hint, extents.end());
    if (const auto stencil = try_grid(backend, structure, extents)) {
      return stencil;
    }
  }
  for (const Stencil& guess : guess_grids(structure.size(), longest_row(backend, structure))) {
    if (!is_compact(guess.reach, structure)) {
      break;
    }
    if (const auto stencil = try_grid(backend, structure, guess.extents)) {
      return stencil;
    }
  }
  return std::nullopt;
}

ZONO_FOR_THIS_BACKEND(find_stencil);

}  // namespace zono::sparse
