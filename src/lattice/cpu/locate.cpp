// Finds simplices a vector of points at a time, and merges each tile's corners into candidates.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/parallel/vectorised.hpp"
#include "lattice/cpu/tile.hpp"
#include "lattice/steps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lattice/cpu/locate.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::lattice::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, 8>;

/// The vector form of `Geometry::locate`, with the same roundings. Lanes run over points.
class GroupLocator {
 public:
  explicit GroupLocator(const Geometry& geometry)
      : geometry_(geometry), dimension_(geometry.dimension) {}

  template <Real T>
  void locate(const Points<T>& points, index_t first, int size, GroupSimplices& simplices,
              T* weights) {
    load(points, first, size, simplices);
    for (int lane = 0; lane < kGroup; lane += static_cast<int>(hn::Lanes(Doubles()))) {
      scale(points, lane);
      embed(lane);
      enclose(lane, simplices);
    }
    for (int lane = 0; lane < size; ++lane) {
      simplices.is_near[lane] = near_[lane] != 0;
      if (!simplices.is_near[lane]) {
        points.check(first + lane);
      }
    }
    std::fill(near_.begin() + size, near_.end(), 0);
    sort_offsets(simplices);
    write_weights(weights);
  }

 private:
  template <Real T>
  void load(const Points<T>& points, index_t first, int size, GroupSimplices& simplices) {
    const int stored = points.stored_axes();
    for (int column = 0; column < stored; ++column) {
      const T* feature = points.features.data + first * stored + column;
      for (index_t lane = 0; lane < size; ++lane) {
        position_[points.grid_axes + column][lane] = feature[lane * stored];
      }
    }
    // Each axis counts up once in `period` points, and so does the batch item after them.
    index_t period = 1;
    for (int axis = 0; axis < points.grid_axes; ++axis) {
      count_up(first, period, points.grid[axis], [&](int lane, index_t index) {
        position_[axis][lane] = static_cast<double>(index) + points.origin[axis];
      });
      period *= points.grid[axis];
    }
    count_up(first, points.per_item, points.count,
             [&](int lane, index_t item) { simplices.item[lane] = item; });
  }

  /// Calls `visit(lane, (first + lane) / period % extent)` without dividing for each lane.
  template <class Visit>
  static void count_up(index_t first, index_t period, index_t extent, const Visit& visit) {
    index_t index = first / period % extent;
    index_t left = period - first % period;
    if (left >= kGroup) {
      for (int lane = 0; lane < kGroup; ++lane) {
        visit(lane, index);
      }
      return;
    }
    for (int lane = 0; lane < kGroup; ++lane) {
      visit(lane, index);
      if (--left == 0) {
        left = period;
        index = index + 1 == extent ? 0 : index + 1;
      }
    }
  }

  template <Real T>
  void scale(const Points<T>& points, int lane) {
    const Doubles tag;
    auto near = hn::FirstN(tag, hn::Lanes(tag));
    for (int axis = 0; axis < dimension_; ++axis) {
      auto position = hn::LoadU(tag, &position_[axis][lane]);
      if (points.is_scaled()) {
        position = hn::Div(position, hn::Set(tag, points.sigma[axis]));
      }
      const auto inside = hn::And(hn::Ge(position, hn::Set(tag, geometry_.lower[axis])),
                                  hn::Le(position, hn::Set(tag, geometry_.upper[axis])));
      near = hn::And(near, inside);
      position = hn::Mul(hn::IfThenElseZero(inside, position), hn::Set(tag, geometry_.scale[axis]));
      hn::StoreU(position, tag, &scaled_[axis][lane]);
    }
    hn::StoreU(hn::IfThenElseZero(near, hn::Set(tag, 1)), tag, &near_[lane]);
  }

  void embed(int lane) {
    const Doubles tag;
    auto sum = hn::Zero(tag);
    for (int i = dimension_; i > 0; --i) {
      const auto scaled = hn::LoadU(tag, &scaled_[i - 1][lane]);
      hn::StoreU(hn::Sub(sum, hn::Mul(hn::Set(tag, i), scaled)), tag, &y_[i][lane]);
      sum = hn::Add(sum, scaled);
    }
    hn::StoreU(sum, tag, &y_[0][lane]);
  }

  void enclose(int lane, GroupSimplices& simplices) {
    const Doubles tag;
    const hn::Rebind<std::int32_t, Doubles> integers;
    const auto one = hn::Set(tag, 1);
    const auto corners = hn::Set(tag, dimension_ + 1);
    auto sum = hn::Zero(tag);
    for (int i = 0; i <= dimension_; ++i) {
      const auto y = hn::LoadU(tag, &y_[i][lane]);
      const auto nearest = hn::Ceil(hn::Sub(y, hn::Set(tag, 0.5)));
      hn::StoreU(nearest, tag, &nearest_[i][lane]);
      hn::StoreU(hn::Sub(y, nearest), tag, &residue_[i][lane]);
      sum = hn::Add(sum, nearest);
    }
    for (int i = 0; i <= dimension_; ++i) {
      const auto residue = hn::LoadU(tag, &residue_[i][lane]);
      auto rank = sum;
      for (int j = 0; j <= dimension_; ++j) {
        const auto other = hn::LoadU(tag, &residue_[j][lane]);
        rank = hn::Add(
            rank, hn::IfThenElseZero(j < i ? hn::Ge(other, residue) : hn::Gt(other, residue), one));
      }
      const auto turns = hn::Sub(hn::IfThenElseZero(hn::Ge(rank, corners), one),
                                 hn::IfThenElseZero(hn::Lt(rank, hn::Zero(tag)), one));
      const auto base = hn::Sub(hn::LoadU(tag, &nearest_[i][lane]), turns);
      hn::StoreU(hn::DemoteTo(integers, hn::NegMulAdd(turns, corners, rank)), integers,
                 &rank_[i][lane]);
      hn::StoreU(hn::DemoteTo(integers, base), integers, &simplices.base[i][lane]);
      hn::StoreU(hn::Add(residue, turns), tag, &offset_[i][lane]);
    }
  }

  void sort_offsets(GroupSimplices& simplices) {
    for (int i = 0; i <= dimension_; ++i) {
      for (int lane = 0; lane < kGroup; ++lane) {
        const int rank = rank_[i][lane];
        sorted_[rank][lane] = offset_[i][lane];
        simplices.axis_of_rank[rank][lane] = i;
      }
    }
  }

  template <Real T>
  void write_weights(T* weights) const {
    for (int lane = 0; lane < kGroup; ++lane) {
      weights[lane] =
          static_cast<T>(near_[lane] * (1 - sorted_[0][lane] + sorted_[dimension_][lane]));
    }
    for (int k = 1; k <= dimension_; ++k) {
      const auto& higher = sorted_[dimension_ - k];
      const auto& lower = sorted_[dimension_ - k + 1];
      for (int lane = 0; lane < kGroup; ++lane) {
        weights[k * kGroup + lane] = static_cast<T>(near_[lane] * (higher[lane] - lower[lane]));
      }
    }
  }

  const Geometry& geometry_;
  int dimension_;
  alignas(64) PerAxis<double> position_{};
  PerAxis<double> scaled_;
  PerAxis<double> y_;
  PerAxis<double> nearest_;
  PerAxis<double> residue_;
  PerAxis<double> offset_;
  PerAxis<double> sorted_;
  PerAxis<std::int32_t> rank_;
  std::array<double, kGroup> near_;
};

template <Real T>
void locate_tile(const Geometry& geometry, const Points<T>& points, index_t tile,
                 Corners<T>& corners, TileMerger& merger) {
  const Patch patch = corners.tiling.patch(tile);
  GroupLocator locator(geometry);
  GroupSimplices simplices;
  for (int place = 0; place < corners.tiling.tile_size(); place += kGroup) {
    const index_t entry = corners.view().entry(corners.tiling.slot(tile, place), 0);
    T* weights = corners.weights.data() + entry;
    std::uint16_t* locals = corners.locals.data() + entry;
    const int size = patch.group_size(place);
    if (size < kGroup) {
      std::fill_n(weights, kGroup * corners.per_point, 0);
      std::fill_n(locals, kGroup * corners.per_point, 0);
    }
    if (size > 0) {
      locator.locate(points, patch.point(place), size, simplices, weights);
      merger.add(simplices, size, locals);
    }
  }
}

ZONO_INSTANTIATE_VECTORISED(locate_tile);

}  // namespace
}  // namespace zono::lattice::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::lattice {
namespace {

ZONO_DISPATCH_VECTORISED(locate_tile)

/// Large tiles merge more corners, but there must be enough for all cores, and a tile's entries
/// must be numbered in 16 bits. The number of threads must not change the result.
template <Real T>
Tiling tiling_for(const Points<T>& points) {
  constexpr index_t kWantedTiles = 64;
  const int most_bits = std::bit_width(0xFFFFU / (points.dimension + 1)) - 1;
  const int wanted_bits =
      std::bit_width(static_cast<std::uint64_t>(points.count / kWantedTiles)) - 1;
  const int least_bits = points.count <= kGroup ? 5 : 8;
  const int size_bits = std::clamp(wanted_bits, least_bits, std::min(most_bits, 13));
  return {points, size_bits, std::max(5, size_bits / 2)};
}

}  // namespace

template <Real T>
Located<T> locate(const CpuBackend& cpu, const Geometry& geometry, const Points<T>& points) {
  Corners<T> corners(cpu, tiling_for(points), geometry);
  const index_t tiles = corners.tiling.tiles();
  // The arrays above are not touched yet, and the tiles' keys come from the heap piece by piece.
  const std::size_t entry_bytes =
      sizeof(T) + sizeof(std::uint16_t) + geometry.words * sizeof(std::uint64_t);
  require_room(static_cast<double>(corners.entries() * entry_bytes));

  std::vector<std::vector<std::uint64_t>> tile_keys(tiles);
  std::atomic<bool> has_strays = false;
  cpu.parallel_for(tiles, 1, [&](index_t tile, index_t /*end*/) {
    TileMerger merger(geometry, corners.tiling.tile_size() * corners.per_point);
    locate_tile<T>(geometry, points, tile, corners, merger);
    tile_keys[tile] = merger.keys();
    if (merger.has_strays()) {
      has_strays = true;
    }
  });

  TileRange* ranges = corners.ranges.data();
  for (index_t tile = 0; tile < tiles; ++tile) {
    const auto count = static_cast<int>(tile_keys[tile].size() / geometry.words);
    ranges[tile] = {.first = corners.candidates, .count = count};
    corners.candidates += count;
  }
  auto keys = cpu.allocate<std::uint64_t>(corners.candidates * geometry.words);
  cpu.parallel_for(tiles, 8, [&](index_t begin, index_t end) {
    for (index_t tile = begin; tile < end; ++tile) {
      std::ranges::copy(tile_keys[tile], keys.data() + ranges[tile].first * geometry.words);
    }
  });
  const index_t count = corners.candidates;
  return {std::move(corners), std::move(keys), count, has_strays};
}

template Located<float> locate(const CpuBackend&, const Geometry&, const Points<float>&);
template Located<double> locate(const CpuBackend&, const Geometry&, const Points<double>&);

}  // namespace zono::lattice
#endif
