// Finds simplices a vector of points at a time, and merges each tile's corners into candidates.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/parallel/vectorised.hpp"
#include "lattice/cpu/prefetch.hpp"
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

#include "core/parallel/masks_inl.hpp"

using Doubles = hn::CappedTag<double, 8>;

using Words = hn::RebindToUnsigned<Doubles>;

constexpr Doubles kDoubles;
constexpr Words kWords;

/// The vector form of `Geometry::locate`, with the same roundings. Lanes run over points. `Size` is
/// the `SmallSize` of the corners: if it is exact, a simplex stays in registers.
template <class Size>
class GroupLocator {
 public:
  GroupLocator(const Geometry& geometry, Size corners) : geometry_(geometry), corners_(corners) {}

  template <Real T>
  void locate(const Points<T>& points, index_t first, int size, GroupKeys& keys, T* weights) {
    load(points, first, size);
    std::uint32_t near_lanes = 0;
    for (int lane = 0; lane < kGroup; lane += static_cast<int>(hn::Lanes(kDoubles))) {
      auto is_near = hn::FirstN(kDoubles, std::max(size - lane, 0));
      Simplices simplices;
      embed(points, lane, is_near, simplices.offset);
      enclose(simplices);
      write_weights(simplices, is_near, weights + lane);
      write_keys(simplices, is_near, lane, keys);
      near_lanes |= bits_of(kDoubles, is_near) << lane;
    }
    keys.has_strays = std::popcount(near_lanes) < size;
    for (int lane = 0; lane < size && keys.has_strays; ++lane) {
      if ((near_lanes >> lane & 1) == 0) {
        points.check(first + lane);
      }
    }
    find_runs(size, keys);
  }

 private:
  using PerAxis = std::array<hn::Vec<Doubles>, Size::kMost>;
  using Mask = hn::Mask<Doubles>;

  /// As in `Simplex`.
  struct Simplices {
    PerAxis base;
    PerAxis rank;
    PerAxis offset;
  };

  int dimension() const { return corners_() - 1; }

  template <Real T>
  void load(const Points<T>& points, index_t first, int size) {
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
             [&](int lane, index_t item) { item_keys_[lane] = Geometry::item_key(item, 0); });
  }

  /// Calls `visit(lane, (first + lane) / period % extent)` without dividing for each lane.
  template <class Visit>
  static void count_up(index_t first, index_t period, index_t extent, const Visit& visit) {
    index_t index = first / period % extent;
    index_t left = period - first % period;
    if (period == 1 && index + kGroup <= extent) {
      for (int lane = 0; lane < kGroup; ++lane) {
        visit(lane, index + lane);
      }
      return;
    }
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

  /// Points out of bounds stop being near.
  template <Real T>
  HWY_INLINE void embed(const Points<T>& points, int lane, Mask& is_near, PerAxis& y) const {
    auto sum = hn::Zero(kDoubles);
    for (int axis = dimension() - 1; axis >= 0; --axis) {
      auto position = hn::LoadU(kDoubles, &position_[axis][lane]);
      if (points.is_scaled()) {
        position = hn::Div(position, hn::Set(kDoubles, points.sigma[axis]));
      }
      const auto inside = hn::And(hn::Ge(position, hn::Set(kDoubles, geometry_.lower[axis])),
                                  hn::Le(position, hn::Set(kDoubles, geometry_.upper[axis])));
      is_near = hn::And(is_near, inside);
      const auto scaled =
          hn::Mul(hn::IfThenElseZero(inside, position), hn::Set(kDoubles, geometry_.scale[axis]));
      y[axis + 1] = hn::Sub(sum, hn::Mul(hn::Set(kDoubles, axis + 1), scaled));
      sum = hn::Add(sum, scaled);
    }
    y[0] = sum;
  }

  /// The offsets begin as y.
  HWY_INLINE void enclose(Simplices& simplices) const {
    auto& [base, rank, offset] = simplices;
    const auto one = hn::Set(kDoubles, 1);
    const auto corners = hn::Set(kDoubles, corners_());
    auto sum = hn::Zero(kDoubles);
    for (int i = 0; i < corners_(); ++i) {
      base[i] = hn::Ceil(hn::Sub(offset[i], hn::Set(kDoubles, 0.5)));
      offset[i] = hn::Sub(offset[i], base[i]);
      sum = hn::Add(sum, base[i]);
    }
    // Axis i begins behind all earlier ones, and trades places with each that it exceeds.
    for (int i = 0; i < corners_(); ++i) {
      rank[i] = hn::Add(sum, hn::Set(kDoubles, i));
      for (int j = 0; j < i; ++j) {
        const auto passes = hn::IfThenElseZero(hn::Gt(offset[i], offset[j]), one);
        rank[i] = hn::Sub(rank[i], passes);
        rank[j] = hn::Add(rank[j], passes);
      }
    }
    for (int i = 0; i < corners_(); ++i) {
      const auto turns = hn::Sub(hn::IfThenElseZero(hn::Ge(rank[i], corners), one),
                                 hn::IfThenElseZero(hn::Lt(rank[i], hn::Zero(kDoubles)), one));
      rank[i] = hn::NegMulAdd(turns, corners, rank[i]);
      base[i] = hn::Sub(base[i], turns);
      offset[i] = hn::Add(offset[i], turns);
    }
  }

  HWY_INLINE Mask has_rank(const Simplices& simplices, int axis, int rank) const {
    return hn::Eq(simplices.rank[axis], hn::Set(kDoubles, rank));
  }

  HWY_INLINE hn::Vec<Doubles> offset_of_rank(const Simplices& simplices, int rank) const {
    auto offset = simplices.offset[0];
    for (int i = 1; i < corners_(); ++i) {
      offset = hn::IfThenElse(has_rank(simplices, i, rank), simplices.offset[i], offset);
    }
    return offset;
  }

  template <Real T>
  static HWY_INLINE void store_weights(hn::Vec<Doubles> weights, Mask is_near, T* to) {
    const hn::Rebind<T, Doubles> tag;
    if constexpr (std::is_same_v<T, float>) {
      hn::StoreU(hn::DemoteTo(tag, hn::IfThenElseZero(is_near, weights)), tag, to);
    } else {
      hn::StoreU(hn::IfThenElseZero(is_near, weights), tag, to);
    }
  }

  template <Real T>
  HWY_INLINE void write_weights(const Simplices& simplices, Mask is_near, T* weights) const {
    const auto least = offset_of_rank(simplices, dimension());
    auto lower = least;
    for (int k = 1; k < corners_(); ++k) {
      const auto higher = offset_of_rank(simplices, dimension() - k);
      store_weights(hn::Sub(higher, lower), is_near, weights + k * kGroup);
      lower = higher;
    }
    store_weights(hn::Add(hn::Sub(hn::Set(kDoubles, 1), lower), least), is_near, weights);
  }

  HWY_INLINE void write_keys(const Simplices& simplices, Mask is_near, int lane,
                             GroupKeys& keys) const {
    // Added to this, a whole number fills the low bits.
    const auto shift = hn::Set(kDoubles, 0x1.8p52);
    for (int word = 0; word < geometry_.words; ++word) {
      const auto& units = geometry_.unit[word];
      auto key = word == 0 ? hn::LoadU(kWords, &item_keys_[lane]) : hn::Zero(kWords);
      for (int i = 0; i < corners_(); ++i) {
        const auto base = hn::Sub(hn::BitCast(kWords, hn::Add(simplices.base[i], shift)),
                                  hn::BitCast(kWords, shift));
        key = hn::Add(key, hn::Mul(base, hn::Set(kWords, units[i])));
      }
      const auto nowhere = hn::Set(kWords, word == 0 ? kNowhere : 0);
      for (int k = 0; k < corners_(); ++k) {
        hn::StoreU(hn::IfThenElse(hn::RebindMask(kWords, is_near), key, nowhere), kWords,
                   keys.words[word].data() + k * kGroup + lane);
        auto step = hn::Set(kWords, units[0]);
        for (int i = 1; i < corners_(); ++i) {
          step = hn::IfThenElse(hn::RebindMask(kWords, has_rank(simplices, i, dimension() - k)),
                                hn::Set(kWords, units[i]), step);
        }
        key = hn::Sub(key, step);
      }
    }
  }

  void find_runs(int size, GroupKeys& keys) const {
    const std::uint64_t present = (std::uint64_t{1} << size) - 1;
    keys.run_starts.fill(0);
    for (int first = 0; first < corners_() * kGroup; first += kGroup) {
      std::uint64_t starts = 1;
      for (int word = 0; word < geometry_.words; ++word) {
        const std::uint64_t* row = keys.words[word].data() + first;
        for (int lane = 0; lane < kGroup; lane += static_cast<int>(hn::Lanes(kWords))) {
          const auto differs =
              hn::Ne(hn::LoadU(kWords, row + lane), hn::LoadU(kWords, row + lane - 1));
          starts |= bits_of(kWords, differs) << lane;
        }
      }
      keys.run_starts[first / 64] |= (starts & present) << first % 64;
    }
  }

  const Geometry& geometry_;
  Size corners_;
  alignas(64) std::array<std::array<double, kGroup>, Size::kMost> position_{};
  std::array<std::uint64_t, kGroup> item_keys_;
};

template <Real T, class Size>
void locate_groups(const Geometry& geometry, Size count, const Points<T>& points, index_t tile,
                   Corners<T>& corners, TileMerger& merger) {
  const Patch patch = corners.tiling.patch(tile);
  GroupLocator locator(geometry, count);
  GroupKeys keys;
  for (GroupKeys::Row& row : keys.words) {
    row.data()[-1] = 0;
  }
  for (int place = 0; place < corners.tiling.tile_size(); place += kGroup) {
    const index_t entry = corners.view().entry(corners.tiling.slot(tile, place), 0);
    T* weights = corners.weights.data() + entry;
    std::uint16_t* locals = corners.locals.data() + entry;
    const int size = patch.group_size(place);
    if (size < kGroup) {
      std::fill_n(weights, kGroup * corners.per_point, 0);
      std::fill_n(locals, kGroup * corners.per_point, 0);
    }
    prefetch_later_group(patch, place, points.features.data, points.stored_axes());
    if (size > 0) {
      locator.locate(points, patch.point(place), size, keys, weights);
      merger.add(keys, size, locals);
    }
  }
}

template <Real T>
void locate_tile(const Geometry& geometry, const Points<T>& points, index_t tile,
                 Corners<T>& corners, TileMerger& merger) {
  with_small_size<kMaxCorners, 3, 4, 6>(corners.per_point, [&](auto size) HWY_ATTR {
    locate_groups(geometry, size, points, tile, corners, merger);
  });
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
