// Splat, blur and slice on the host. Lanes run over channels.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/parallel/vectorised.hpp"
#include "lattice/cpu/prefetch.hpp"
#include "lattice/cpu/splat.hpp"
#include "lattice/cpu/tile.hpp"
#include "lattice/steps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lattice/cpu/filter.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::lattice::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "lattice/cpu/corners_inl.hpp"

/// Calls `body(tag, width)` with vectors that divide the width. Narrow rows, which are the common
/// ones, get their width as a constant.
template <class T, class Body>
HWY_INLINE void with_vectors(index_t width, const Body& body) {
  if (width == 2) {
    body(hn::CappedTag<T, 2>(), std::integral_constant<index_t, 2>());
  } else if (width == 4) {
    body(hn::CappedTag<T, 4>(), std::integral_constant<index_t, 4>());
  } else if (width % 8 == 0) {
    body(hn::CappedTag<T, 8>(), width);
  } else {
    body(hn::CappedTag<T, 4>(), width);
  }
}

template <class Tag>
HWY_INLINE index_t lanes(Tag tag) {
  return static_cast<index_t>(hn::Lanes(tag));
}

template <class Tag, Real T>
HWY_INLINE hn::Vec<Tag> load_as_doubles(Tag tag, const T* from) {
  if constexpr (std::is_same_v<T, double>) {
    return hn::LoadU(tag, from);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), from));
  }
}

/// The vector form of `Signal::read`, for the band of `size` points. It reads past each point's own
/// channels, and so leaves out the last few. Returns how many it has read, or 0 at a bad value.
template <class Tag, Real T>
HWY_INLINE int read_in_vectors(Tag tag, const SplatBand<T>& band, index_t width, index_t first,
                               int size, double* signal) {
  const Signal<T> source = band.signal;
  int count = size;
  while (count > 0 && band.first_channel + width > (size - count + 1) * source.channels) {
    --count;
  }
  auto poison = hn::Zero(tag);  // Becomes NaN at a number that is not finite.
  for (index_t c = 0; c < width && count > 0; c += lanes(tag)) {
    const auto channels = hn::Iota(tag, static_cast<double>(band.first_channel + c));
    const auto end = hn::Set(tag, static_cast<double>(source.channels));
    const auto extra_lane =
        hn::IfThenElseZero(hn::Eq(channels, end), hn::Set(tag, source.has_extra));
    const T* row = source.rows.data + first * source.channels + band.first_channel + c;
    for (int lane = 0; lane < count; ++lane, row += source.channels) {
      auto values = hn::IfThenElseZero(hn::Lt(channels, end), load_as_doubles(tag, row));
      poison = hn::Or(poison, hn::Sub(values, values));
      if (source.factors != nullptr) {
        values = hn::Mul(values, hn::Set(tag, source.factors[first + lane]));
      }
      const double extra = source.extras == nullptr ? 1 : source.extras[first + lane];
      hn::StoreU(hn::MulAdd(extra_lane, hn::Set(tag, extra), values), tag,
                 signal + lane * width + c);
    }
  }
  return hn::AllFalse(tag, hn::IsNaN(poison)) ? count : 0;
}

/// Sums the tile's signal at each of its candidates.
template <Real T>
void splat_tile(const SplatBand<T>& band, index_t tile) {
  const CornersView<T> corners = band.corners;
  const Patch patch = corners.tiling.patch(tile);
  const TileRange range = corners.ranges[tile];
  Array<double, 1> storage(Context(), {range.count * band.width});
  double* const sums = storage.data();
  std::fill_n(sums, storage.size(), 0);
  alignas(64) std::array<double, kGroup * kBandWidth> signal;
  alignas(64) std::array<double, kGroup * kMaxCorners> weights;

  with_vectors<double>(band.width, [&](auto tag, auto width) HWY_ATTR {
    constexpr int kPackSize =
        std::is_same_v<decltype(width), std::integral_constant<index_t, 2>> ? 2 : 4;
    for (int place = 0; place < corners.tiling.tile_size(); place += kGroup) {
      const int size = patch.group_size(place);
      const index_t first = patch.point(place);
      prefetch_later_group(patch, place, band.signal.rows.data, band.signal.channels);
      for (int lane = read_in_vectors(tag, band, width, first, size, signal.data()); lane < size;
           ++lane) {
        for (index_t c = 0; c < width; c += kPackSize) {
          const auto pack =
              band.signal.template read<kPackSize>(first + lane, band.first_channel + c);
          std::ranges::copy(pack.lanes, &signal[lane * width + c]);
        }
      }
      const index_t first_entry = corners.entry(corners.tiling.slot(tile, place), 0);
      const std::uint16_t* locals = corners.locals + first_entry;
      const index_t entries = corners.per_point * kGroup;
      std::copy_n(band.weights + first_entry, entries, weights.data());
      for (int turn = 0; turn < size; ++turn) {
        const int lane = size == kGroup ? apart(turn) : turn;
        for (index_t c = 0; c < width; c += lanes(tag)) {
          const auto value = hn::Load(tag, &signal[lane * width + c]);
          in_threes(lane, entries, [&](index_t entry) HWY_ATTR {
            double* sum = sums + locals[entry] * width + c;
            hn::Store(hn::MulAdd(hn::Set(tag, weights[entry]), value, hn::Load(tag, sum)), tag,
                      sum);
          });
        }
      }
    }
  });
  std::copy_n(sums, storage.size(), band.partials + range.first * band.width);
}

constexpr index_t kRowsAhead = 16;

/// Both ends: the processor foresees the middle of a long row.
template <Real T>
HWY_INLINE void prefetch_row(const T* row, index_t width) {
  prefetch(row);
  if (width > 4) {
    prefetch(row + width - 1);
  }
}

/// Sums each vertex's candidates.
template <Real T>
void gather_partials(const Corners<T>& corners, FieldView<const T> partials, FieldView<T> field,
                     index_t begin, index_t end) {
  const std::uint32_t* starts = corners.member_starts.data();
  const std::uint32_t* members = corners.members.data();
  with_vectors<double>(partials.width, [&](auto tag, auto width) HWY_ATTR {
    const hn::Rebind<T, decltype(tag)> narrow;
    index_t asked = starts[begin];
    for (index_t vertex = begin; vertex < end; ++vertex) {
      for (; asked < starts[std::min(vertex + kRowsAhead, end)]; ++asked) {
        prefetch_row(partials.row(members[asked]), width);
      }
      for (index_t c = 0; c < width; c += lanes(tag)) {
        auto sum = hn::Zero(tag);
        for (index_t i = starts[vertex]; i < starts[vertex + 1]; ++i) {
          sum = hn::Add(sum, load_as_doubles(tag, partials.row(members[i]) + c));
        }
        if constexpr (std::is_same_v<T, double>) {
          hn::StoreU(sum, tag, field.row(vertex) + c);
        } else {
          hn::StoreU(hn::DemoteTo(narrow, sum), narrow, field.row(vertex) + c);
        }
      }
    }
  });
}

template <Real T>
void blur_rows(const BlurPass<T>& shared_pass, index_t begin, index_t end) {
  const BlurPass<T> pass = shared_pass;  // A copy stays in registers across the stores.
  const index_t planes = pass.from.stride / pass.from.width;
  with_vectors<T>(pass.from.width, [&](auto tag, auto width) HWY_ATTR {
    const auto half = hn::Set(tag, 0.5);
    for (index_t vertex = begin; vertex < end; ++vertex) {
      const T* own = pass.from.row(vertex);
      const T* ahead = pass.from.row(pass.ahead[vertex]);
      const T* behind = pass.from.row(pass.behind[vertex]);
      T* out = pass.to.row(vertex);
      const index_t later = std::min(vertex + kRowsAhead, end - 1);
      prefetch_row(pass.from.row(pass.ahead[later]), width);
      prefetch_row(pass.from.row(pass.behind[later]), width);
      const auto blurred = [&](index_t at) HWY_ATTR {
        const auto sides = hn::Add(hn::LoadU(tag, ahead + at), hn::LoadU(tag, behind + at));
        return hn::MulAdd(half, sides, hn::LoadU(tag, own + at));
      };
      for (index_t c = 0; c < width; c += lanes(tag)) {
        hn::StoreU(blurred(c), tag, out + c);
      }
      for (index_t plane = 1; plane < planes; ++plane) {
        const auto drift = hn::Set(tag, pass.drift[plane]);
        for (index_t c = 0; c < width; c += lanes(tag)) {
          const auto rise = hn::Sub(hn::LoadU(tag, ahead + c), hn::LoadU(tag, behind + c));
          const index_t at = plane * width + c;
          hn::StoreU(hn::MulAdd(drift, rise, blurred(at)), tag, out + at);
        }
      }
    }
  });
}

/// `Readout::write` for consecutive numbers, in a loop that the compiler vectorises.
template <Real T>
HWY_INLINE void write_all(const Readout<T>& readout, index_t first, const T* values,
                          index_t count) {
  int are_finite = 1;
  for (index_t i = 0; i < count; ++i) {
    readout.out[first + i] = values[i];
    are_finite &= static_cast<int>(std::fabs(values[i]) <= std::numeric_limits<T>::max());
  }
  if (are_finite == 0) {
    readout.overflow.fail(0);
  }
}

template <Real T>
void slice_groups(const CornersView<T>& shared_corners, const FieldView<const T>& shared_field,
                  const Readout<T>& shared_readout, index_t begin, index_t end) {
  const CornersView<T> corners = shared_corners;
  const FieldView<const T> field = shared_field;
  const Readout<T> readout = shared_readout;
  std::vector<T> storage(2 * kGroup * field.width);
  T* const sums = storage.data();
  T* const results = sums + kGroup * field.width;

  with_vectors<T>(field.width, [&](auto tag, auto width) HWY_ATTR {
    for (index_t slot = begin * kGroup; slot < end * kGroup; slot += kGroup) {
      const index_t tile = corners.tiling.tile_of(slot);
      const Patch patch = corners.tiling.patch(tile);
      const auto place = static_cast<int>(slot - corners.tiling.slot(tile, 0));
      const int size = patch.group_size(place);
      prefetch_later_group(patch, place, readout.out, readout.channels);
      const std::uint32_t* vertices = corners.vertices_of_tile(tile);
      const T* weights = corners.weights + corners.entry(slot, 0);
      const std::uint16_t* locals = corners.locals + corners.entry(slot, 0);
      for (index_t lane = 0; lane < size; ++lane) {
        for (index_t c = 0; c < width; c += lanes(tag)) {
          auto sum = hn::Zero(tag);
          in_threes(lane, corners.per_point * kGroup, [&](index_t entry) HWY_ATTR {
            const T* row = field.row(vertices[locals[entry]]);
            sum = hn::MulAdd(hn::Set(tag, weights[entry]), hn::LoadU(tag, row + c), sum);
          });
          hn::StoreU(sum, tag, sums + lane * width + c);
        }
      }
      // Each row overwrites the padding of the one before.
      for (index_t lane = 0; lane < size; ++lane) {
        const T* sum = sums + lane * width;
        const auto factor =
            hn::Set(tag, readout.factor(readout.normalize ? sum[readout.channels] : 0));
        for (index_t c = 0; c < width; c += lanes(tag)) {
          hn::StoreU(hn::Mul(factor, hn::LoadU(tag, sum + c)), tag,
                     results + lane * readout.channels + c);
        }
      }
      if (size > 0) {
        write_all(readout, patch.point(place) * readout.channels, results, size * readout.channels);
      }
    }
  });
}

ZONO_INSTANTIATE_VECTORISED(splat_tile);
ZONO_INSTANTIATE_VECTORISED(gather_partials);
ZONO_INSTANTIATE_VECTORISED(blur_rows);
ZONO_INSTANTIATE_VECTORISED(slice_groups);

}  // namespace
}  // namespace zono::lattice::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::lattice {
namespace {

ZONO_DISPATCH_VECTORISED(splat_tile)
ZONO_DISPATCH_VECTORISED(gather_partials)
ZONO_DISPATCH_VECTORISED(blur_rows)
ZONO_DISPATCH_VECTORISED(slice_groups)

constexpr index_t kNumbersPerTask = 1 << 15;

}  // namespace

template <Real T>
void sum_candidates(const CpuBackend& cpu, const Corners<T>& corners,
                    const FieldView<const T>& partials, const FieldView<T>& field) {
  const index_t rows = corners.member_starts.size() - 1;
  cpu.parallel_for(rows, kNumbersPerTask / 4 / partials.width, [&](index_t begin, index_t end) {
    gather_partials<T>(corners, partials, field, begin, end);
  });
}

template <Real T>
void splat(const CpuBackend& cpu, const Corners<T>& corners, const Signal<T>& signal,
           const T* moment_weights, Field<T>& field) {
  auto partials =
      cpu.allocate<T>(corners.candidates * std::min<index_t>(field.width(), kBandWidth));
  for (int plane = 0; plane < field.planes(); ++plane) {
    const T* weights =
        plane == 0 ? corners.weights.data() : moment_weights + (plane - 1) * corners.entries();
    for (int first = 0; first < field.width(); first += kBandWidth) {
      const int width = std::min<int>(field.width() - first, kBandWidth);
      const SplatBand<T> band{.corners = corners.view(),
                              .weights = weights,
                              .signal = signal,
                              .first_channel = first,
                              .width = width,
                              .partials = partials.data()};
      cpu.parallel_for(corners.tiling.tiles(), 1,
                       [&](index_t tile, index_t /*end*/) { splat_tile<T>(band, tile); });
      sum_candidates<T>(cpu, corners, {partials.data(), width, width},
                        field.view().plane(plane).from_column(first));
    }
  }
}

template <Real T>
void blur(const CpuBackend& cpu, const BlurPass<T>& pass) {
  cpu.parallel_for(pass.rows, kNumbersPerTask / pass.from.stride,
                   [&](index_t begin, index_t end) { blur_rows<T>(pass, begin, end); });
}

template <Real T>
void slice(const CpuBackend& cpu, const Corners<T>& corners, const FieldView<const T>& field,
           const Readout<T>& readout) {
  const CornersView<T> view = corners.view();
  cpu.parallel_for(
      corners.tiling.slots() / kGroup, kNumbersPerTask / kGroup / field.width,
      [&](index_t begin, index_t end) { slice_groups<T>(view, field, readout, begin, end); });
}

#define ZONO_INSTANTIATE(T)                                                                     \
  template void splat(const CpuBackend&, const Corners<T>&, const Signal<T>&, const T*,         \
                      Field<T>&);                                                               \
  template void sum_candidates(const CpuBackend&, const Corners<T>&, const FieldView<const T>&, \
                               const FieldView<T>&);                                            \
  template void blur(const CpuBackend&, const BlurPass<T>&);                                    \
  template void slice(const CpuBackend&, const Corners<T>&, const FieldView<const T>&,          \
                      const Readout<T>&)
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::lattice
#endif
