// Splat, blur and slice on the host. Lanes run over channels.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/parallel/vectorised.hpp"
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

/// Sums the tile's signal at each of its candidates.
template <Real T>
void splat_tile(const SplatBand<T>& band, index_t tile) {
  const CornersView<T> corners = band.corners;
  const Patch patch = corners.tiling.patch(tile);
  const Signal<T> source = band.signal;
  const TileRange range = corners.ranges[tile];
  std::vector<double> storage(range.count * band.width);
  double* const sums = storage.data();
  std::array<double, kGroup * kBandWidth> signal;

  with_vectors<double>(band.width, [&](auto tag, auto width) HWY_ATTR {
    for (int place = 0; place < corners.tiling.tile_size(); place += kGroup) {
      const int size = patch.group_size(place);
      const index_t first = patch.point(place);
      constexpr int kPackSize =
          std::is_same_v<decltype(width), std::integral_constant<index_t, 2>> ? 2 : 4;
      for (index_t lane = 0; lane < size; ++lane) {
        for (index_t c = 0; c < width; c += kPackSize) {
          const auto pack = source.template read<kPackSize>(first + lane, band.first_channel + c);
          std::ranges::copy(pack.lanes, &signal[lane * width + c]);
        }
      }
      const index_t first_entry = corners.entry(corners.tiling.slot(tile, place), 0);
      for (index_t lane = 0; lane < size; ++lane) {
        for (index_t k = 0; k < corners.per_point; ++k) {
          const index_t entry = first_entry + k * kGroup + lane;
          const auto weight = hn::Set(tag, band.weights[entry]);
          double* sum = sums + corners.locals[entry] * width;
          for (index_t c = 0; c < width; c += lanes(tag)) {
            const auto value = hn::LoadU(tag, &signal[lane * width + c]);
            hn::StoreU(hn::MulAdd(weight, value, hn::LoadU(tag, sum + c)), tag, sum + c);
          }
        }
      }
    }
  });
  std::ranges::copy(storage, band.partials + range.first * band.width);
}

/// Sums each vertex's candidates, in one band of channels.
template <Real T>
void gather_partials(const Corners<T>& corners, FieldView<const T> partials, FieldView<T> field,
                     index_t begin, index_t end) {
  const std::uint32_t* starts = corners.member_starts.data();
  const std::uint32_t* members = corners.members.data();
  with_vectors<double>(partials.width, [&](auto /*tag*/, auto width) HWY_ATTR {
    for (index_t vertex = begin; vertex < end; ++vertex) {
      std::array<double, kBandWidth> sum;
      std::fill_n(sum.data(), index_t{width}, 0);
      for (index_t i = starts[vertex]; i < starts[vertex + 1]; ++i) {
        const T* partial = partials.row(members[i]);
        for (index_t c = 0; c < width; ++c) {
          sum[c] += partial[c];
        }
      }
      std::copy_n(sum.data(), index_t{width}, field.row(vertex));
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
      for (index_t c = 0; c < width; c += lanes(tag)) {
        const auto value_ahead = hn::LoadU(tag, ahead + c);
        const auto value_behind = hn::LoadU(tag, behind + c);
        const auto sides = hn::Add(value_ahead, value_behind);
        hn::StoreU(hn::MulAdd(half, sides, hn::LoadU(tag, own + c)), tag, out + c);
        for (index_t plane = 1; plane < planes; ++plane) {
          const index_t at = plane * width + c;
          const auto moments = hn::Add(hn::LoadU(tag, ahead + at), hn::LoadU(tag, behind + at));
          const auto blurred = hn::MulAdd(half, moments, hn::LoadU(tag, own + at));
          const auto drift = hn::Set(tag, pass.drift[plane]);
          hn::StoreU(hn::MulAdd(drift, hn::Sub(value_ahead, value_behind), blurred), tag, out + at);
        }
      }
    }
  });
}

template <Real T>
void slice_groups(const CornersView<T>& shared_corners, const FieldView<const T>& shared_field,
                  const Readout<T>& shared_readout, index_t begin, index_t end) {
  const CornersView<T> corners = shared_corners;
  const FieldView<const T> field = shared_field;
  const Readout<T> readout = shared_readout;
  std::vector<T> storage(kGroup * field.width);
  T* const sums = storage.data();

  with_vectors<T>(field.width, [&](auto tag, auto width) HWY_ATTR {
    for (index_t slot = begin * kGroup; slot < end * kGroup; slot += kGroup) {
      const index_t tile = corners.tiling.tile_of(slot);
      const Patch patch = corners.tiling.patch(tile);
      const auto place = static_cast<int>(slot - corners.tiling.slot(tile, 0));
      const int size = patch.group_size(place);
      const std::uint32_t* vertices = corners.vertices_of_tile(tile);
      const T* weights = corners.weights + corners.entry(slot, 0);
      const std::uint16_t* locals = corners.locals + corners.entry(slot, 0);
      for (index_t lane = 0; lane < size; ++lane) {
        for (index_t c = 0; c < width; c += lanes(tag)) {
          auto sum = hn::Zero(tag);
          for (index_t k = 0; k < corners.per_point; ++k) {
            const T* row = field.row(vertices[locals[k * kGroup + lane]]);
            sum =
                hn::MulAdd(hn::Set(tag, weights[k * kGroup + lane]), hn::LoadU(tag, row + c), sum);
          }
          hn::StoreU(sum, tag, sums + lane * width + c);
        }
      }
      const index_t first = patch.point(place);
      for (index_t lane = 0; lane < size; ++lane) {
        const T* sum = sums + lane * width;
        const T factor = readout.factor(readout.normalize ? sum[readout.channels] : 0);
        for (index_t c = 0; c < readout.channels; ++c) {
          readout.write((first + lane) * readout.channels + c, factor * sum[c]);
        }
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
  for (int first = 0; first < partials.width; first += kBandWidth) {
    FieldView<const T> band = partials.from_column(first);
    band.width = std::min<int>(partials.width - first, kBandWidth);
    cpu.parallel_for(rows, kNumbersPerTask / 4 / band.width, [&](index_t begin, index_t end) {
      gather_partials<T>(corners, band, field.from_column(first), begin, end);
    });
  }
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
