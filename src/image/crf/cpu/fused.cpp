// The fused sweep on the host. A task takes a tile, and lanes run over labels.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/parallel/vectorised.hpp"
#include "image/crf/cpu/crowds.hpp"
#include "image/crf/fused.hpp"
#include "lattice/cpu/prefetch.hpp"
#include "lattice/cpu/splat.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/crf/cpu/fused.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::crf::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using lattice::kGroup;

#include "lattice/cpu/corners_inl.hpp"
#include "lattice/exact/cpu/exp2_inl.hpp"

/// Rows of labels in whole, aligned vectors, which begin as zeros.
template <Real T>
class Rows {
 public:
  Rows(index_t count, index_t width, index_t lanes)
      : width_(width), stride_(round_up(width, lanes)), values_(Context(), {count * stride_}) {
    std::fill_n(values_.data(), values_.size(), 0);
  }

  index_t stride() const { return stride_; }
  T* operator[](index_t row) { return values_.data() + row * stride_; }

  HWY_INLINE void read(index_t row, const T* from) { copy(from, (*this)[row]); }
  HWY_INLINE void write(index_t row, T* to) { copy((*this)[row], to); }

 private:
  HWY_INLINE void copy(const T* from, T* to) const {
    const hn::CappedTag<T, kPackSize> tag;
    for (index_t c = 0, end = width_; c < end; c += hn::MaxLanes(tag)) {
      hn::StoreU(hn::LoadU(tag, from + c), tag, to + c);
    }
  }

  index_t width_;
  index_t stride_;
  Array<T, 1> values_;
};

/// Takes each step for a whole group of points, so that the processor overlaps their long chains of
/// operations.
template <Real T, class Tag>
class TileSweeper {
 public:
  TileSweeper(const Model<T>& model, const Fusion& fusion, const Sweep<T>& sweep, index_t tile)
      : model_(model),
        sweep_(sweep),
        tile_(tile),
        patch_(corners(0).tiling.patch(tile)),
        logits_(rows(kGroup)),
        scores_(rows(kGroup)) {
    std::fill_n(logits_[0], kGroup * logits_.stride(), kForbidden<T>);
    for (std::size_t t = 0; t < sweep.messages.size(); ++t) {
      Rows<T>& messages = messages_.emplace_back(rows(range(t).count));
      const lattice::FieldView<const T> field = sweep.messages[t].view();
      const std::uint32_t* vertices = corners(t).vertices_of_tile(tile);
      for (int local = 0, count = range(t).count; local < count; ++local) {
        messages.read(local, field.row(vertices[local]));
      }
    }
    for (std::size_t t = 0; t < sweep.sums.size(); ++t) {
      const std::vector<std::uint16_t>& crowded = fusion.crowded[tile * model.terms.size() + t];
      sums_.push_back({rows(range(t).count), crowded, rows(std::ssize(crowded))});
    }
  }

  void run(std::span<Field<T>> partials) {
    for (int place = 0; place < corners(0).tiling.tile_size(); place += kGroup) {
      prefetch_later_group(patch_, place, model_.logits, model_.table.width());
      if (const int size = patch_.group_size(place); size > 0) {
        update({.place = place, .point = patch_.point(place), .size = size});
      }
      if ((place + kGroup) % kLongestSum == 0) {
        for (Sums& sums : sums_) {
          sums.for_each_crowded([](T* sum, T* total) HWY_ATTR { move(sum, total); });
        }
      }
    }
    for (std::size_t t = 0; t < partials.size(); ++t) {
      sums_[t].for_each_crowded([](T* sum, T* total) HWY_ATTR { move(total, sum); });
      const lattice::FieldView<T> out = partials[t].view();
      const auto [first, count] = range(t);
      for (int local = 0; local < count; ++local) {
        sums_[t].rows.write(local, out.row(first + local));
      }
    }
  }

 private:
  static constexpr Tag kTag{};
  static constexpr index_t kLanes = hn::MaxLanes(kTag);
  using Vector = hn::Vec<Tag>;

  struct Group {
    int place;
    index_t point;
    int size;
  };

  /// Of one term, for each candidate.
  struct Sums {
    Rows<T> rows;
    std::span<const std::uint16_t> crowded;
    Rows<T> totals;

    template <class Body>
    HWY_INLINE void for_each_crowded(const Body& body) {
      for (index_t i = 0; i < std::ssize(crowded); ++i) {
        for (index_t c = 0; c < rows.stride(); c += kLanes) {
          body(rows[crowded[i]] + c, totals[i] + c);
        }
      }
    }
  };

  /// A group's entries for one term.
  struct Entries {
    int count;
    std::array<T, lattice::kMaxCorners * kGroup> weights;
    const std::uint16_t* locals;
  };

  static HWY_INLINE void move(T* from, T* to) {
    hn::Store(hn::Add(hn::Load(kTag, from), hn::Load(kTag, to)), kTag, to);
    hn::Store(hn::Zero(kTag), kTag, from);
  }

  Rows<T> rows(index_t count) const { return {count, model_.table.width(), kLanes}; }

  lattice::CornersView<T> corners(std::size_t t) const {
    return model_.terms[t]->lattice.sources.view();
  }

  lattice::TileRange range(std::size_t t) const { return corners(t).ranges[tile_]; }

  /// With the points' factors in their weights.
  HWY_INLINE Entries entries_of(std::size_t t, const Group& group, Factors<T> factors) const {
    const lattice::CornersView<T> all = corners(t);
    const index_t first = all.entry(all.tiling.slot(tile_, group.place), 0);
    if (factors.each != nullptr) {
      prefetch_later_group(patch_, group.place, factors.each, 1);
    }
    std::array<T, kGroup> own{};
    for (int lane = 0; lane < group.size; ++lane) {
      own[lane] = factors[group.point + lane];
    }
    Entries entries;
    entries.count = all.per_point * kGroup;
    entries.locals = all.locals + first;
    for (int entry = 0; entry < entries.count; entry += kGroup) {
      for (int lane = 0; lane < kGroup; ++lane) {
        entries.weights[entry + lane] = own[lane] * all.weights[first + entry + lane];
      }
    }
    return entries;
  }

  /// Calls `body(count, c)` for the `count` vectors of a row from column `c` on, which it can hold
  /// in registers.
  template <class Body>
  HWY_INLINE void in_bands(const Body& body) const {
    index_t c = 0;
    for (; c + 2 * kLanes <= scores_.stride(); c += 2 * kLanes) {
      body(std::integral_constant<int, 2>(), c);
    }
    if (c < scores_.stride()) {
      body(std::integral_constant<int, 1>(), c);
    }
  }

  void update(const Group& group) {
    Rows<T>* start = &logits_;
    for (int lane = 0; lane < group.size; ++lane) {
      logits_.read(lane, model_.logits + (group.point + lane) * model_.table.width());
    }
    for (std::size_t t = 0; t < messages_.size(); ++t, start = &scores_) {
      const Entries entries = entries_of(t, group, model_.terms[t]->after());
      in_bands([&](auto count, index_t c) HWY_ATTR {
        slice<count>(entries, group.size, messages_[t][0] + c, (*start)[0] + c, scores_[0] + c);
      });
    }
    softmax((*start)[0], group.size);
    if (sweep_.probabilities != nullptr) {
      const index_t labels = model_.table.labels;
      prefetch_later_group(patch_, group.place, sweep_.probabilities, labels);
      for (int lane = 0; lane < group.size; ++lane) {
        std::copy_n(scores_[lane], labels, sweep_.probabilities + (group.point + lane) * labels);
      }
    }
    for (std::size_t t = 0; t < sums_.size(); ++t) {
      const Entries entries = entries_of(t, group, model_.terms[t]->before());
      in_bands([&](auto count, index_t c) HWY_ATTR {
        splat<count>(entries, group.size, scores_[0] + c, sums_[t].rows[0] + c);
      });
    }
  }

  template <int kCount>
  void slice(const Entries& entries, int size, const T* messages, const T* start, T* scores) const {
    const index_t stride = scores_.stride();
    const index_t count = entries.count;
    const std::uint16_t* const locals = entries.locals;
    for (int lane = 0; lane < size; ++lane, start += stride, scores += stride) {
      std::array<Vector, kCount> sums;
      for (int i = 0; i < kCount; ++i) {
        sums[i] = hn::Load(kTag, start + i * kLanes);
      }
      in_threes(lane, count, [&](index_t entry) HWY_ATTR {
        const Vector weight = hn::Set(kTag, entries.weights[entry]);
        const T* row = messages + locals[entry] * stride;
        for (int i = 0; i < kCount; ++i) {
          sums[i] = hn::MulAdd(weight, hn::Load(kTag, row + i * kLanes), sums[i]);
        }
      });
      for (int i = 0; i < kCount; ++i) {
        hn::Store(sums[i], kTag, scores + i * kLanes);
      }
    }
  }

  void softmax(const T* start, int size) {
    const index_t stride = scores_.stride();
    T* const begin = scores_[0];
    T* const end = scores_[size];
    for (T* row = begin; row < end; row += stride, start += stride) {
      Vector best = hn::Load(kTag, start);
      for (index_t c = kLanes; c < stride; c += kLanes) {
        best = hn::Max(best, hn::Load(kTag, start + c));
      }
      best = hn::MaxOfLanes(kTag, best);
      for (index_t c = 0; c < stride; c += kLanes) {
        hn::Store(hn::Sub(hn::Load(kTag, start + c), best), kTag, row + c);
      }
    }
    // A whole group fills whole vectors of the greatest length.
    const hn::CappedTag<T, kGroup> full;
    for (T* at = begin; at < end; at += hn::MaxLanes(full)) {
      const auto lag = hn::Mul(hn::Load(full, at), hn::Set(full, std::numbers::log2e_v<T>));
      const auto power = quick_exp2(full, lag, std::numeric_limits<T>::min_exponent);
      // That makes 0 of NaN, which must reach the total.
      hn::Store(hn::IfThenElse(hn::IsNaN(lag), lag, power), full, at);
    }
    for (T* row = begin; row < end; row += stride) {
      Vector total = hn::Load(kTag, row);
      for (index_t c = kLanes; c < stride; c += kLanes) {
        total = hn::Add(total, hn::Load(kTag, row + c));
      }
      const T share = 1 / hn::GetLane(hn::SumOfLanes(kTag, total));
      if (!std::isfinite(share)) {
        model_.overflow.fail(0);
      }
      for (index_t c = 0; c < stride; c += kLanes) {
        hn::Store(hn::Mul(hn::Set(kTag, share), hn::Load(kTag, row + c)), kTag, row + c);
      }
    }
  }

  template <int kCount>
  void splat(const Entries& entries, int size, const T* probabilities, T* sums) const {
    // The products of lesser ones could be subnormal, which is slow.
    const Vector negligible = hn::Set(kTag, std::sqrt(std::numeric_limits<T>::min()));
    const index_t stride = scores_.stride();
    const index_t count = entries.count;
    const std::uint16_t* const locals = entries.locals;
    for (int turn = 0; turn < size; ++turn) {
      const int lane = size == kGroup ? apart(turn) : turn;
      std::array<Vector, kCount> values;
      for (int i = 0; i < kCount; ++i) {
        const Vector value = hn::Load(kTag, probabilities + lane * stride + i * kLanes);
        values[i] = hn::IfThenZeroElse(hn::Lt(value, negligible), value);
      }
      in_threes(lane, count, [&](index_t entry) HWY_ATTR {
        const Vector weight = hn::Set(kTag, entries.weights[entry]);
        T* row = sums + locals[entry] * stride;
        for (int i = 0; i < kCount; ++i, row += kLanes) {
          hn::Store(hn::MulAdd(weight, values[i], hn::Load(kTag, row)), kTag, row);
        }
      });
    }
  }

  const Model<T>& model_;
  const Sweep<T>& sweep_;
  index_t tile_;
  lattice::Patch patch_;
  Rows<T> logits_;
  Rows<T> scores_;
  std::vector<Rows<T>> messages_;
  std::vector<Sums> sums_;
};

/// Writes the tile's rows of `partials`, which has one for each candidate of each term.
template <Real T>
void sweep_tile(const Model<T>& model, const Fusion& fusion, const Sweep<T>& sweep,
                std::span<Field<T>> partials, index_t tile) {
  if (model.table.width() == kPackSize) {
    TileSweeper<T, hn::CappedTag<T, kPackSize>>(model, fusion, sweep, tile).run(partials);
  } else {
    TileSweeper<T, hn::CappedTag<T, kGroup>>(model, fusion, sweep, tile).run(partials);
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
void sweep_fused(const CpuBackend& cpu, const Model<T>& model, const Fusion& fusion,
                 const Sweep<T>& sweep) {
  const auto corners = [&](std::size_t t) -> auto& { return model.terms[t]->lattice.sources; };
  std::vector<Field<T>> partials;
  partials.reserve(sweep.sums.size());
  for (std::size_t t = 0; t < sweep.sums.size(); ++t) {
    partials.emplace_back(cpu, corners(t).candidates, model.table.width(), 1);
  }
  cpu.parallel_for(corners(0).tiling.tiles(), 1, [&](index_t tile, index_t /*end*/) {
    sweep_tile<T>(model, fusion, sweep, std::span(partials), tile);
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
