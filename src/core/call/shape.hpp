#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/runtime/text.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono {

/// The number of elements. Throws `MemoryError` if it is beyond counting.
index_t product(std::span<const index_t> shape);
inline index_t product(std::initializer_list<index_t> shape) { return product(std::span(shape)); }

/// All but the last `count` extents.
Shape without_last(const Shape& shape, int count);

Shape joined(const Shape& first, const Shape& second);

/// The shape that both broadcast to by NumPy's rule, if there is one.
std::optional<Shape> broadcast(const Shape& first, const Shape& second);

void require_shape(const std::string& name, const Shape& shape, const Shape& expected);

/// `count` finite numbers, for which one may stand. `each` names what they belong to.
std::vector<double> one_for_each(const char* name, const std::vector<double>& numbers,
                                 index_t count, const char* each);

/// "name[3, 1]" for the element at a flat index, or just "name" if the shape has no axes.
std::string name_element(const std::string& name, const Shape& shape, index_t index);

constexpr index_t kMaxGridPoints = (index_t{1} << 31) - 1;

void require_grid_size(const char* name, const Shape& grid);

/// A gradient that is wanted has the shape of its argument.
template <Real T>
void require_gradient_shape(const std::string& name, const std::optional<AnyView<T>>& gradient,
                            const std::optional<AnyView<const T>>& argument) {
  if (gradient && argument) {
    require_shape(name, gradient->shape(), argument->shape());
  } else if (gradient) {
    throw_invalid(name, " was given without the argument that it belongs to");
  }
}

/// How a kernel wants an argument: broadcast to `shape`, and contiguous, perhaps with axes moved.
struct Layout {
  Shape shape;

  /// With the axes in their own order.
  explicit Layout(Shape shape) : shape(std::move(shape)) {}

  /// Moves an axis of `shape` behind all the others.
  void move_last(int axis);

  /// Whether a kernel can take the argument as it lies.
  bool is_that_of(const Shape& argument_shape, const Shape& argument_strides) const;

  /// The strides of an argument, for each axis as arranged; 0 where it is broadcast.
  Shape arrange_strides(const Shape& argument_shape, const Shape& argument_strides) const;

  Shape arranged_shape() const;

  /// From an offset into the arranged array to the index by which the caller knows the element.
  Shape argument_index(index_t offset, int argument_rank) const;

 private:
  int rank() const { return static_cast<int>(shape.size()); }
  int axis_at(int place) const { return order_.empty() ? place : order_[place]; }

  std::vector<int> order_;  ///< Empty until an axis is moved.
};

}  // namespace zono
