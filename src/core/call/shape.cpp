#include "core/call/shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

/// An argument's stride along an axis of the shape that it is broadcast to.
index_t stride_along(int axis, const Shape& shape, const Shape& argument_shape,
                     const Shape& argument_strides) {
  const index_t own = axis - (std::ssize(shape) - std::ssize(argument_shape));
  return own >= 0 && argument_shape[own] == shape[axis] ? argument_strides[own] : 0;
}

}  // namespace

index_t product(std::span<const index_t> shape) {
  if (std::ranges::find(shape, 0) != shape.end()) {
    return 0;
  }
  // The margin lets callers multiply by small numbers without overflow.
  constexpr index_t kMost = index_t{1} << 52;
  index_t count = 1;
  for (const index_t extent : shape) {
    if (extent < 0) {
      throw_invalid("an array cannot have the shape ", format_shape(shape));
    }
    if (__builtin_mul_overflow(count, extent, &count) || count > kMost) {
      throw MemoryError("an array of shape " + format_shape(shape) + " fits on no device");
    }
  }
  return count;
}

Shape without_last(const Shape& shape, int count) { return {shape.begin(), shape.end() - count}; }

Shape joined(const Shape& first, const Shape& second) {
  Shape both(first.size() + second.size());
  std::ranges::copy(second, std::ranges::copy(first, both.begin()).out);
  return both;
}

std::optional<Shape> broadcast(const Shape& first, const Shape& second) {
  const bool first_is_longer = first.size() >= second.size();
  Shape result = first_is_longer ? first : second;
  const Shape& shorter = first_is_longer ? second : first;
  const std::size_t skipped = result.size() - shorter.size();
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    index_t& extent = result[skipped + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      return std::nullopt;
    }
  }
  return result;
}

void require_shape(const std::string& name, const Shape& shape, const Shape& expected) {
  if (shape != expected) {
    throw_invalid(name, " must have shape ", format_shape(expected), ", not ", format_shape(shape));
  }
}

std::vector<double> one_for_each(const char* name, const std::vector<double>& numbers,
                                 index_t count, const char* each) {
  if (numbers.size() != 1 && std::ssize(numbers) != count) {
    throw_invalid(name, " must be one number, or one for each of the ", count, " ", each, ", not ",
                  numbers.size(), " numbers");
  }
  for (const double number : numbers) {
    if (!std::isfinite(number)) {
      throw_invalid(name, " must be finite, not ", number);
    }
  }
  return numbers.size() == 1 ? std::vector<double>(count, numbers[0]) : numbers;
}

std::string name_element(const std::string& name, const Shape& shape, index_t index) {
  const Shape indices = Layout(shape).argument_index(index, static_cast<int>(shape.size()));
  return shape.empty() ? name : name + "[" + format_indices(indices) + "]";
}

void require_grid_size(const char* name, const Shape& grid) {
  double points = 1;
  for (const index_t extent : grid) {
    points *= static_cast<double>(extent);
  }
  if (points > kMaxGridPoints) {
    throw_invalid(name, " has a grid of shape ", format_shape(grid),
                  ", but the limit of its points is 2^31 - 1 = ", kMaxGridPoints);
  }
}

void Layout::move_last(int axis) {
  if (order_.empty()) {
    order_.resize(shape.size());
    std::iota(order_.begin(), order_.end(), 0);
  }
  std::erase(order_, axis);
  order_.push_back(axis);
}

bool Layout::is_that_of(const Shape& argument_shape, const Shape& argument_strides) const {
  if (product(shape) == 0) {
    return true;
  }
  index_t expected = 1;
  for (int place = rank() - 1; place >= 0; --place) {
    const int axis = axis_at(place);
    if (shape[axis] != 1 &&
        stride_along(axis, shape, argument_shape, argument_strides) != expected) {
      return false;
    }
    expected *= shape[axis];
  }
  return true;
}

Shape Layout::arrange_strides(const Shape& argument_shape, const Shape& argument_strides) const {
  Shape strides(shape.size());
  for (int place = 0; place < rank(); ++place) {
    strides[place] = stride_along(axis_at(place), shape, argument_shape, argument_strides);
  }
  return strides;
}

Shape Layout::arranged_shape() const {
  Shape arranged(shape.size());
  for (int place = 0; place < rank(); ++place) {
    arranged[place] = shape[axis_at(place)];
  }
  return arranged;
}

Shape Layout::argument_index(index_t offset, int argument_rank) const {
  Shape index(shape.size());
  for (int place = rank() - 1; place >= 0; --place) {
    const int axis = axis_at(place);
    index[axis] = offset % shape[axis];
    offset /= shape[axis];
  }
  return {index.end() - argument_rank, index.end()};
}

}  // namespace zono
