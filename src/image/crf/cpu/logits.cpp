// Logarithms of probabilities on the host. Lanes run over the padded table.

#include <algorithm>

#include "core/parallel/vectorised.hpp"
#include "image/crf/steps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/crf/cpu/logits.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::crf::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// In place. Returns whether all were about in range.
template <class Tag, Real T>
HWY_INLINE bool take_logarithms(Tag tag, T* values) {
  const auto given = hn::LoadU(tag, values);
  const auto clipped = hn::Min(hn::Max(given, hn::Set(tag, kLeastProbability<T>)), hn::Set(tag, 1));
  hn::StoreU(hn::Log(tag, clipped), tag, values);
  return hn::AllTrue(tag, hn::And(hn::Ge(given, hn::Set(tag, -kOvershoot)),
                                  hn::Le(given, hn::Set(tag, 1 + kOvershoot))));
}

template <Real T>
void write_logits(Table table, Input<T> probabilities, T* logits, index_t begin, index_t end) {
  const index_t width = table.width();
  for (index_t point = begin; point < end; ++point) {
    std::fill_n(logits + (point + 1) * width - kPackSize, kPackSize, 1);
    std::copy_n(probabilities.data + point * table.labels, table.labels, logits + point * width);
  }
  const hn::ScalableTag<T> full;
  const hn::CappedTag<T, kPackSize> pack;
  bool is_good = true;
  T* values = logits + begin * width;
  for (; logits + end * width - values >= index_t{hn::MaxLanes(full)};
       values += hn::MaxLanes(full)) {
    is_good &= take_logarithms(full, values);
  }
  for (; values < logits + end * width; values += hn::MaxLanes(pack)) {
    is_good &= take_logarithms(pack, values);
  }
  for (index_t label = table.labels; label < width; ++label) {
    for (index_t point = begin; point < end; ++point) {
      logits[point * width + label] = kForbidden<T>;
    }
  }
  for (index_t i = begin * table.labels; i < end * table.labels && !is_good; ++i) {
    if (!is_about_unit_range(probabilities.data[i])) {
      probabilities.check.fail(i);
    }
  }
}

ZONO_INSTANTIATE_VECTORISED(write_logits);

}  // namespace
}  // namespace zono::image::crf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image::crf {
namespace {

ZONO_DISPATCH_VECTORISED(write_logits)

}  // namespace

template <Real T>
Array<T, 2> logits_of_probabilities(const CpuBackend& cpu, Table table, Input<T> probabilities) {
  constexpr index_t kNumbersPerTask = 1 << 14;
  Array<T, 2> logits(cpu.context(), {table.points, table.width()});
  cpu.parallel_for(table.points, kNumbersPerTask / table.width(), [&](index_t begin, index_t end) {
    write_logits<T>(table, probabilities, logits.data(), begin, end);
  });
  return logits;
}

template Array<float, 2> logits_of_probabilities(const CpuBackend&, Table, Input<float>);
template Array<double, 2> logits_of_probabilities(const CpuBackend&, Table, Input<double>);

}  // namespace zono::image::crf
#endif
