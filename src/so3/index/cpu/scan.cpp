// The nearest of a few rows on the host. Lanes run over rows.

#include "so3/index/cpu/scan.hpp"

#include <algorithm>
#include <limits>

#include "so3/index/run.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "so3/index/cpu/scan.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::so3::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Key = Found<float, std::uint32_t>;

/// Rounds as `squared_gap` does.
template <class Tag>
HWY_INLINE auto squared_gaps(Tag tag, const Quaternion<float>* rows,
                             const Quaternion<float>& centre) {
  hn::Vec<Tag> x;
  hn::Vec<Tag> y;
  hn::Vec<Tag> z;
  hn::Vec<Tag> w;
  hn::LoadInterleaved4(tag, rows->components.data(), x, y, z, w);
  const auto square = [&](hn::Vec<Tag> component, int axis) HWY_ATTR {
    const auto gap = hn::Sub(component, hn::Set(tag, centre[axis]));
    return hn::Mul(gap, gap);
  };
  return hn::Add(hn::Add(hn::Add(square(x, 0), square(y, 1)), square(z, 2)), square(w, 3));
}

std::uint64_t scan_stretches(const Rows<float>& rows, std::span<const Stretch> stretches,
                             const Quaternion<float>& centre) {
  const hn::ScalableTag<float> tag;
  const hn::RebindToUnsigned<decltype(tag)> number_tag;
  const auto lanes = static_cast<std::uint32_t>(hn::Lanes(tag));
  const auto none = hn::Set(number_tag, std::numeric_limits<std::uint32_t>::max());
  auto best = hn::Set(tag, std::numeric_limits<float>::infinity());
  auto best_numbers = none;
  std::uint64_t least = std::numeric_limits<std::uint64_t>::max();
  for (const Stretch& stretch : stretches) {
    std::uint32_t end = stretch.end;
    for (; end > stretch.begin && end >= lanes; end -= lanes) {
      const auto squares = squared_gaps(tag, rows.rotations + end - lanes, centre);
      const auto numbers = hn::LoadU(number_tag, rows.numbers + end - lanes);
      const auto is_tied = hn::RebindMask(number_tag, hn::Eq(squares, best));
      const auto is_nearer = hn::RebindMask(number_tag, hn::Lt(squares, best));
      best_numbers = hn::IfThenElse(is_tied, hn::Min(numbers, best_numbers), best_numbers);
      best_numbers = hn::IfThenElse(is_nearer, numbers, best_numbers);
      best = hn::Min(best, squares);
    }
    for (; end > stretch.begin; --end) {
      const Key row = {squared_gap(rows.rotations[end - 1], centre), rows.numbers[end - 1]};
      least = std::min(least, row.key());
    }
  }
  const auto nearest = hn::MinOfLanes(tag, best);
  const auto tied =
      hn::IfThenElse(hn::RebindMask(number_tag, hn::Eq(best, nearest)), best_numbers, none);
  const Key found = {hn::GetLane(nearest), hn::GetLane(hn::MinOfLanes(number_tag, tied))};
  return std::min(least, found.key());
}

}  // namespace
}  // namespace zono::so3::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::so3 {

HWY_EXPORT(scan_stretches);

std::uint64_t least_key(const Rows<float>& rows, std::span<const Stretch> stretches,
                        const Quaternion<float>& centre) {
  return HWY_DYNAMIC_DISPATCH(scan_stretches)(rows, stretches, centre);
}

}  // namespace zono::so3
#endif
