#include "lattice/shapes.hpp"

namespace zono::lattice {

Shapes::Shapes(const Match& filter, const Shape& positions)
    : items_(without_last(positions, 2)),
      batch_(filter.batch()),
      sources_(filter["n"]),
      results_(filter["m"]),
      own_channels_(filter["c"]) {
  if (const Shape queries = filter.shape("queries"); !queries.empty()) {
    items_ = broadcast(items_, without_last(queries, 2)).value_or(Shape());
  }
  Shape channel_extents = {own_channels_};
  const index_t added = std::ssize(batch_) - std::ssize(items_);
  for (int axis = 0; axis < std::ssize(batch_); ++axis) {
    if (axis < added || items_[axis - added] != batch_[axis]) {
      channel_axes_.push_back(axis);
      channel_extents.push_back(batch_[axis]);
    }
  }
  channels_ = product(channel_extents);
}

Layout Shapes::channels_last(index_t points) const {
  Layout layout(joined(batch_, {points, own_channels_}));
  for (const int axis : channel_axes_) {
    layout.move_last(axis);
  }
  layout.move_last(static_cast<int>(batch_.size()) + 1);
  return layout;
}

}  // namespace zono::lattice
