#pragma once

// The scheme as a graph. Each point x has terms, each with a rate and two ends, and its value is
// the root of: the sum of (rate * max(0, u(x) - the lower value at the ends))^2 is 1.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "geodesic/grid.hpp"

namespace zono::geodesic {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

/// Integers in the order of the numbers, for atomics. None is 0.
ZONO_INLINE std::uint64_t rank_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return bits >> 63 != 0 ? ~bits : bits | std::uint64_t{1} << 63;
}

ZONO_INLINE double value_of(std::uint64_t rank) {
  return std::bit_cast<double>(rank >> 63 != 0 ? rank ^ std::uint64_t{1} << 63 : ~rank);
}

/// x + e and x - e, or `kNoSlot` for one that is outside the grid or hidden by a wall.
struct alignas(8) Ends {
  std::array<Slot, 2> slots;
};

/// A tile's terms lie together, term by term.
ZONO_INLINE index_t place_of_term(Slot slot, int term, int terms) {
  return (index_t{slot >> kTileBits} * terms + term) * kTileSize + slot % kTileSize;
}

/// Bounds on the offsets of a tile.
struct Reach {
  std::array<std::uint32_t, kMaxDimension> along;

  /// How many axes one offset moves along.
  std::uint32_t axes;
};

enum class Scheme : std::uint8_t {
  kUpwind,
  kAxisSteps,  ///< A point's value is the least that any one step along an axis gives.
};

template <Real T>
struct Graph {
  TiledGrid<> grid;
  Scheme scheme;
  int terms;
  Array<Ends, 1> ends;

  /// The square roots of the weights.
  Array<T, 1> rates;

  Array<Reach, 1> reaches;
};

/// What a graph is made from.
struct Terrain {
  TiledGrid<> grid;
  std::array<double, kMaxDimension> spacing;

  /// Row-major, with a matrix or a cost for each point.
  Reals metric;
  bool is_cost;
  Check not_a_number;
  Check not_symmetric;
  Check not_positive;
  Check out_of_range;

  /// By slot, and true past the grid.
  const bool* is_wall = nullptr;
  bool may_have_walls = true;
};

/// Walls get no terms, nor do points whose `fixed_values`, if there are any, are finite.
template <class AnyBackend, Real T>
Graph<T> build_graph(const AnyBackend& backend, const Terrain& terrain, Scheme scheme,
                     const double* fixed_values);

/// Lowers the values to the graph's solution, by fast marching.
template <Real T>
void solve(const CpuBackend& cpu, const Graph<T>& graph, double* values);

/// The same by relaxing tiles.
template <Real T>
void solve(const CudaBackend& gpu, const Graph<T>& graph, double* values);

}  // namespace zono::geodesic
