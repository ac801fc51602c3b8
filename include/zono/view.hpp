#pragma once

#include <array>
#include <cstddef>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "zono/types.hpp"

namespace zono {

/// Borrows an array of rank `N`, on any device. Strides count elements and may be zero or negative.
/// It is small enough to pass to a kernel by value.
template <class T, int N>
class View {
 public:
  using Indices = std::array<index_t, N>;

  View() = default;

  /// Contiguous, with the last axis fastest.
  View(T* data, const Indices& extents) : data_(data) {
    index_t stride = 1;
    for (int axis = N - 1; axis >= 0; --axis) {
      extents_[axis] = extents[axis];
      strides_[axis] = stride;
      stride *= extents[axis];
    }
  }

  View(T* data, const Indices& extents, const Indices& strides) : data_(data) {
    for (int axis = 0; axis < N; ++axis) {
      extents_[axis] = extents[axis];
      strides_[axis] = strides[axis];
    }
  }

  /// A writable view also serves as a read-only one.
  template <class U>
    requires std::is_same_v<const U, T>
  ZONO_HOST_DEVICE View(const View<U, N>& other) : data_(other.data()) {
    for (int axis = 0; axis < N; ++axis) {
      extents_[axis] = other.extent(axis);
      strides_[axis] = other.stride(axis);
    }
  }

  ZONO_HOST_DEVICE T* data() const { return data_; }
  ZONO_HOST_DEVICE index_t extent(int axis) const { return extents_[axis]; }
  ZONO_HOST_DEVICE index_t stride(int axis) const { return strides_[axis]; }

  template <std::integral... I>
    requires(sizeof...(I) == N)
  ZONO_HOST_DEVICE T& operator()(I... indices) const {
    index_t offset = 0;
    int axis = 0;
    ((offset += static_cast<index_t>(indices) * strides_[axis++]), ...);
    return data_[offset];
  }

 private:
  T* data_ = nullptr;
  index_t extents_[N] = {};
  index_t strides_[N] = {};
};

/// A view whose rank is known only at run time, for arguments that take any number of batch axes.
/// Every `View` converts to it.
template <class T>
class AnyView {
 public:
  /// Contiguous, with the last axis fastest.
  AnyView(T* data, Shape shape)
      : data_(data), shape_(std::move(shape)), strides_(shape_.size(), 1) {
    index_t stride = 1;
    for (int axis = rank() - 1; axis > 0; --axis) {
      stride *= shape_[axis];
      strides_[axis - 1] = stride;
    }
  }

  AnyView(T* data, Shape shape, Shape strides)
      : data_(data), shape_(std::move(shape)), strides_(std::move(strides)) {
    if (shape_.size() != strides_.size()) {
      throw std::invalid_argument("a view needs one stride for each axis");
    }
  }

  template <class U, int N>
    requires std::is_same_v<U, T> || std::is_same_v<const U, T>
  AnyView(const View<U, N>& view) : data_(view.data()), shape_(N), strides_(N) {
    for (int axis = 0; axis < N; ++axis) {
      shape_[axis] = view.extent(axis);
      strides_[axis] = view.stride(axis);
    }
  }

  template <class U>
    requires std::is_same_v<const U, T>
  AnyView(const AnyView<U>& other) : AnyView(other.data(), other.shape(), other.strides()) {}

  T* data() const { return data_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }

  /// A negative `axis` counts from the end.
  index_t extent(int axis) const { return shape_[axis < 0 ? axis + rank() : axis]; }

 private:
  T* data_;
  Shape shape_;
  Shape strides_;
};

}  // namespace zono
