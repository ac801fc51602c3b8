// The fused sweep on the host. A task takes a tile, and lanes run over labels.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/parallel/vectorised.hpp"
#include "image/crf/fused.hpp"
#include "lattice/cpu/splat.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/crf/cpu/fused.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::crf::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using lattice::kGroup;

/// Takes each step for a whole group of points, so that the processor overlaps their long chains of
/// operations. Vectors have at most `kLanes`, which divides the padded labels.
template <Real T, int kLanes>
class TileSweeper {
 public:
  TileSweeper(const Model<T>& model, const Sweep<T>& sweep, index_t tile)
      : model_(model),
        sweep_(sweep),
        tile_(tile),
        width_(model.table.width()),
        scores_(zeroed<T>(kGroup)),
        probabilities_(zeroed<double>(kGroup)) {
    for (std::size_t t = 0; t < sweep.sums.size(); ++t) {
      sums_.push_back(zeroed<double>(range(t).count));
    }
  }

  void run(std::span<Field<T>> partials) {
    const lattice::Tiling& tiling = model_.terms[0]->lattice.sources.tiling;
    const lattice::Patch patch = tiling.patch(tile_);
    for (int place = 0; place < tiling.tile_size(); place += kGroup) {
      if (const int size = patch.group_size(place); size > 0) {
        update({.slot = tiling.slot(tile_, place), .point = patch.point(place), .size = size});
      }
    }
    for (std::size_t t = 0; t < partials.size(); ++t) {
      std::copy_n(sums_[t].data(), range(t).count * width_, partials[t].view().row(range(t).first));
    }
  }

 private:
  static constexpr hn::CappedTag<T, kLanes> kTag{};
  static constexpr hn::CappedTag<double, kLanes> kWideTag{};

  /// Corners are taken this many at a time, and any others singly.
  static constexpr int kBatch = 3;

  struct Group {
    index_t slot;
    index_t point;
    int size;
  };

  /// The entries of a group for one corner; those of the next lie `kGroup` further on.
  struct Entries {
    const T* weights;
    const std::uint16_t* locals;
  };

  template <class Tag>
  static index_t lanes(Tag tag) {
    return static_cast<index_t>(hn::Lanes(tag));
  }

  /// An `Array` is aligned: a vector that straddles two cache lines is slow to read back.
  template <Real Number>
  Array<Number, 1> zeroed(index_t rows) const {
    Array<Number, 1> numbers(Context(), {rows * width_});
    std::fill_n(numbers.data(), numbers.size(), 0);
    return numbers;
  }

  lattice::TileRange range(std::size_t t) const {
    return model_.terms[t]->lattice.sources.ranges.data()[tile_];
  }

  template <class Body>
  void in_batches(std::size_t t, const Group& group, const Body& body) const {
    const lattice::CornersView<T> corners = model_.terms[t]->lattice.sources.view();
    for (int k = 0; k < corners.per_point;) {
      const index_t entry = corners.entry(group.slot, k);
      const Entries entries{corners.weights + entry, corners.locals + entry};
      if (k + kBatch <= corners.per_point) {
        body(std::integral_constant<int, kBatch>(), entries);
        k += kBatch;
      } else {
        body(std::integral_constant<int, 1>(), entries);
        k += 1;
      }
    }
  }

  void update(const Group& group) {
    std::copy_n(model_.logits + group.point * width_, group.size * width_, scores_.data());
    for (std::size_t t = 0; t < sweep_.messages.size(); ++t) {
      in_batches(t, group, [&](auto count, Entries entries) { slice<count>(t, group, entries); });
    }
    softmax(group.size);
    const index_t labels = model_.table.labels;
    for (index_t lane = 0; lane < group.size && sweep_.probabilities != nullptr; ++lane) {
      std::copy_n(scores_.data() + lane * width_, labels,
                  sweep_.probabilities + (group.point + lane) * labels);
    }
    std::copy_n(scores_.data(), group.size * width_, probabilities_.data());
    for (std::size_t t = 0; t < sweep_.sums.size(); ++t) {
      in_batches(t, group, [&](auto count, Entries entries) { splat<count>(t, group, entries); });
    }
  }

  template <int kCount>
  void slice(std::size_t t, Group group, Entries entries) {
    const lattice::FieldView<const T> field = sweep_.messages[t].view();
    const std::uint32_t* vertices = model_.terms[t]->lattice.sources.view().vertices_of_tile(tile_);
    const Factors<T> factors = model_.terms[t]->after();
    const index_t width = width_;
    T* scores = scores_.data();
    for (int lane = 0; lane < group.size; ++lane, scores += width) {
      std::array<const T*, kCount> rows;
      std::array<T, kCount> weights;
      for (int k = 0; k < kCount; ++k) {
        rows[k] = field.row(vertices[entries.locals[k * kGroup + lane]]);
        weights[k] = factors[group.point + lane] * entries.weights[k * kGroup + lane];
      }
      for (index_t c = 0; c < width; c += lanes(kTag)) {
        auto sum = hn::LoadU(kTag, scores + c);
        for (int k = 0; k < kCount; ++k) {
          sum = hn::MulAdd(hn::Set(kTag, weights[k]), hn::LoadU(kTag, rows[k] + c), sum);
        }
        hn::StoreU(sum, kTag, scores + c);
      }
    }
  }

  void softmax(int size) {
    const index_t width = width_;
    T* const begin = scores_.data();
    T* const end = begin + size * width;
    for (T* row = begin; row < end; row += width) {
      auto best = hn::LoadU(kTag, row);
      for (index_t c = lanes(kTag); c < width; c += lanes(kTag)) {
        best = hn::Max(best, hn::LoadU(kTag, row + c));
      }
      best = hn::MaxOfLanes(kTag, best);
      for (index_t c = 0; c < width; c += lanes(kTag)) {
        hn::StoreU(hn::Sub(hn::LoadU(kTag, row + c), best), kTag, row + c);
      }
    }
    // A whole group fills whole vectors of the greatest length.
    const hn::CappedTag<T, kGroup> full;
    for (T* at = begin; at < end; at += lanes(full)) {
      const auto lag = hn::LoadU(full, at);
      // Exp makes 0 of NaN, which must reach the total.
      hn::StoreU(hn::IfThenElse(hn::IsNaN(lag), lag, hn::Exp(full, lag)), full, at);
    }
    for (T* row = begin; row < end; row += width) {
      auto total = hn::Zero(kTag);
      for (index_t c = 0; c < width; c += lanes(kTag)) {
        total = hn::Add(total, hn::LoadU(kTag, row + c));
      }
      const T share = 1 / hn::GetLane(hn::SumOfLanes(kTag, total));
      if (!std::isfinite(share)) {
        model_.overflow.fail(0);
      }
      for (index_t c = 0; c < width; c += lanes(kTag)) {
        hn::StoreU(hn::Mul(hn::Set(kTag, share), hn::LoadU(kTag, row + c)), kTag, row + c);
      }
    }
  }

  template <int kCount>
  void splat(std::size_t t, Group group, Entries entries) {
    const Factors<T> factors = model_.terms[t]->before();
    const index_t width = width_;
    double* const sums = sums_[t].data();
    const double* probabilities = probabilities_.data();
    for (int lane = 0; lane < group.size; ++lane, probabilities += width) {
      std::array<double*, kCount> rows;
      std::array<double, kCount> weights;
      for (int k = 0; k < kCount; ++k) {
        rows[k] = sums + entries.locals[k * kGroup + lane] * width;
        weights[k] = factors[group.point + lane] * entries.weights[k * kGroup + lane];
      }
      for (index_t c = 0; c < width; c += lanes(kWideTag)) {
        const auto value = hn::LoadU(kWideTag, probabilities + c);
        for (int k = 0; k < kCount; ++k) {
          const auto sum = hn::LoadU(kWideTag, rows[k] + c);
          hn::StoreU(hn::MulAdd(hn::Set(kWideTag, weights[k]), value, sum), kWideTag, rows[k] + c);
        }
      }
    }
  }

  const Model<T>& model_;
  const Sweep<T>& sweep_;
  index_t tile_;
  index_t width_;
  Array<T, 1> scores_;
  Array<double, 1> probabilities_;
  std::vector<Array<double, 1>> sums_;  ///< (candidates, width) for each term.
};

/// Writes the tile's rows of `partials`, which has one for each candidate of each term.
template <Real T>
void sweep_tile(const Model<T>& model, const Sweep<T>& sweep, std::span<Field<T>> partials,
                index_t tile) {
  if (model.table.width() % 8 == 0) {
    TileSweeper<T, 8>(model, sweep, tile).run(partials);
  } else {
    TileSweeper<T, kPackSize>(model, sweep, tile).run(partials);
  }
}

ZONO_INSTANTIATE_VECTORISED(sweep_tile);

}  // namespace
}  // namespace zono::image::crf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image::crf {
namespace {

ZONO_DISPATCH_VECTORISED(sweep_tile)

}  // namespace

template <Real T>
void sweep_fused(const CpuBackend& cpu, const Model<T>& model, const Fusion& /*fusion*/,
                 const Sweep<T>& sweep) {
  const auto corners = [&](std::size_t t) -> auto& { return model.terms[t]->lattice.sources; };
  std::vector<Field<T>> partials;
  partials.reserve(sweep.sums.size());
  for (std::size_t t = 0; t < sweep.sums.size(); ++t) {
    partials.emplace_back(cpu, corners(t).candidates, model.table.width(), 1);
  }
  cpu.parallel_for(corners(0).tiling.tiles(), 1, [&](index_t tile, index_t /*end*/) {
    sweep_tile<T>(model, sweep, std::span(partials), tile);
  });
  for (std::size_t t = 0; t < partials.size(); ++t) {
    lattice::sum_candidates(cpu, corners(t), std::as_const(partials[t]).view(),
                            sweep.sums[t].view());
  }
}

template void sweep_fused(const CpuBackend&, const Model<float>&, const Fusion&,
                          const Sweep<float>&);
template void sweep_fused(const CpuBackend&, const Model<double>&, const Fusion&,
                          const Sweep<double>&);

}  // namespace zono::image::crf
#endif
