#include "lattice/shapes.hpp"

#include "core/runtime/text.hpp"
#include "lattice/points.hpp"

namespace zono::lattice {

Shape batch_of_points(const char* name, const Shape& shape) {
  if (shape.size() < 2) {
    throw_invalid(name, " must have shape (..., n, d), not ", format_shape(shape));
  }
  if (shape.back() < 1 || shape.back() > kMaxDimension) {
    throw_invalid(name, " must have from 1 to ", kMaxDimension,
                  " coordinates on the last axis, but the shape is ", format_shape(shape));
  }
  return without_last(shape, 2);
}

Shape batch_beside(const char* name, const Shape& shape, const Shape& positions) {
  const Shape positions_batch = batch_of_points("positions", positions);
  if (shape.size() < 2 || shape.back() != positions.back()) {
    throw_invalid(name, " must have shape (..., m, ", positions.back(),
                  ") like the positions, not ", format_shape(shape));
  }
  const auto batch = broadcast(without_last(shape, 2), positions_batch);
  if (!batch) {
    throw_invalid("the batch axes of ", name, " ", format_shape(shape), " and positions ",
                  format_shape(positions), " do not broadcast");
  }
  return *batch;
}

Shapes::Shapes(const char* values_name, const Shape& values, const Shape& positions,
               const std::optional<Shape>& queries)
    : items_(queries ? batch_beside("queries", *queries, positions)
                     : batch_of_points("positions", positions)),
      sources_(positions.end()[-2]),
      results_(queries ? queries->end()[-2] : sources_) {
  if (values.size() < 2 || values.end()[-2] != sources_) {
    throw_invalid(values_name, " must have shape (..., ", sources_,
                  ", channels), a row for each of the positions, not ", format_shape(values));
  }
  const auto batch = broadcast(without_last(values, 2), items_);
  if (!batch) {
    throw_invalid("the batch axes of ", values_name, " ", format_shape(values),
                  " do not broadcast with those of the positions, ", format_shape(items_));
  }
  batch_ = *batch;
  own_channels_ = values.back();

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
