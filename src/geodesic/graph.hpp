#pragma once

// The scheme as a graph. Each point x has terms, each with a rate and two ends, and each end has a
// raise. With a the lesser of value + raise at the two ends, the value of x is the root of:
// the sum of (rate * max(0, u(x) - a))^2 is 1. Currents, barriers and second order are all raises.

#include <array>
#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "geodesic/medium.hpp"

namespace zono::geodesic {

/// x + e and x - e. One that is outside the grid or hidden by a wall is x itself.
struct alignas(8) Ends {
  std::array<Slot, 2> slots;
};

/// Bounds on the offsets of a tile.
struct Reach {
  std::array<std::uint32_t, kMaxDimension> along;

  /// How many axes one offset moves along; 0 if the tile has no terms yet.
  std::uint32_t axes;
};

/// Packs an offset that is at most as long as the grid into one word.
struct OffsetCode {
  Point shifts{};
  Point widths{};

  template <class Axes>
  ZONO_INLINE std::uint64_t pack(const Axes& axes, const Point& offset) const {
    std::uint64_t word = 0;
    axes.each([&](int axis) {
      word |= static_cast<std::uint64_t>(offset[axis]) << (64 - widths[axis]) >> shifts[axis];
    });
    return word;
  }

  template <class Axes>
  ZONO_INLINE Point unpack(const Axes& axes, std::uint64_t word) const {
    Point offset{};
    axes.each([&](int axis) {
      const auto leading = static_cast<std::int64_t>(word << shifts[axis]);
      offset[axis] = static_cast<std::int32_t>(leading >> (64 - widths[axis]));
    });
    return offset;
  }
};

/// The tiles that steps work on, in every problem.
struct Region {
  /// Null for the first `count`.
  const std::uint32_t* tiles;
  index_t count;
};

/// A slot of one problem, and its point, which may lie past the grid.
struct Site {
  index_t problem;
  Slot slot;
  Point point;
};

/// A `Graph` as loops see it.
struct Terms {
  TiledGrid<> grid;
  index_t slots;
  int count;
  bool is_shared;
  const Ends* ends;

  /// The square roots of the weights.
  Reals rates;

  /// Null if the terms are the axes, or if nothing was to read them.
  const std::uint64_t* offsets;
  OffsetCode code;

  /// For each tile: how far it reads, and from how far it is read.
  const Reach* reaches;
  const Reach* readers;

  /// One term of 2 to this power points lies together: for a GPU's block, or a core's vector.
  static constexpr int kRunBits = kIsOnGpu ? kGpuTileBits : 3;

  ZONO_INLINE static index_t place_among(index_t row, int term, int terms) {
    return (((row >> kRunBits) * terms + term) << kRunBits) + (row & ((1 << kRunBits) - 1));
  }

  ZONO_INLINE index_t place_in(index_t problem, Slot slot, int term) const {
    return place_among(problem * slots + slot, term, count);
  }

  ZONO_INLINE index_t medium_of(index_t problem) const { return is_shared ? 0 : problem; }

  ZONO_INLINE index_t place(index_t problem, Slot slot, int term) const {
    return place_in(medium_of(problem), slot, term);
  }

  /// The e of x + e if `side` is 0, and its opposite if it is 1.
  template <class Axes>
  ZONO_INLINE Point offset(const Axes& axes, index_t place, int term, int side = 0) const {
    Point forward{};
    if (offsets == nullptr) {
      axes.each([&](int axis) { forward[axis] = axis == term ? 1 : 0; });
    } else {
      forward = code.unpack(axes, offsets[place]);
    }
    return side == 0 ? forward : moved<Axes>({}, forward, -1);
  }
};

/// Two for each term, side by side.
struct Raises {
  /// Null for zeros.
  Reals data{};
  bool is_shared = true;

  ZONO_INLINE double operator()(const Terms& terms, index_t problem, Slot slot, int term,
                                int side) const {
    return data.is_null() ? 0
                          : data[2 * terms.place_in(is_shared ? 0 : problem, slot, term) + side];
  }
};

enum class Scheme : std::uint8_t {
  kUpwind,

  /// A point's value is the least that any one step along an axis gives: nearly all of the step is
  /// a raise, and the rates are high.
  kAxisSteps,
};

struct GraphPlan {
  /// How many problems have a medium of their own; 1 if they share it.
  index_t media;

  bool is_wide;
  bool keeps_offsets;
  Scheme scheme = Scheme::kUpwind;
};

struct Graph {
  TiledGrid<> grid;
  GraphPlan plan;
  int count;
  OffsetCode code;
  Array<Ends, 1> ends;
  RealArray rates;
  Array<std::uint64_t, 1> offsets;

  /// Those of currents and barriers, if there may be any, and whether one is not 0.
  RealArray raises;
  Array<std::uint32_t, 1> is_raised;

  Array<Reach, 1> reaches;
  Array<Reach, 1> readers;

  Terms terms() const {
    return {grid,         grid.slots(),   count, plan.media == 1, ends.data(),
            rates.data(), offsets.data(), code,  reaches.data(),  readers.data()};
  }
};

/// One whose tiles have no terms yet.
template <class AnyBackend>
Graph allocate_graph(const AnyBackend& backend, const Medium& medium, const GraphPlan& plan);

/// Gives the region's points their terms, and checks the medium there.
template <class AnyBackend>
void add_terms(const AnyBackend& backend, const Medium& medium, const Region& region, Graph& graph);

/// Makes the region's tiles known to those that they read.
template <class AnyBackend>
void find_readers(const AnyBackend& backend, const Region& region, Graph& graph);

}  // namespace zono::geodesic
