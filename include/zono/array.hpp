#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono {

/// Throws `MemoryError`, giving both sizes, if the host has less than `bytes` to spare.
/// Linux would grant the memory and kill the process later. Needs up to 64 MiB always pass.
ZONO_API void require_room(double bytes);

/// Copies between the host and the context's device, in either direction, and waits for the copy.
ZONO_API void transfer(const Context& context, const void* from, void* to, std::size_t bytes);

/// Uninitialised bytes from the pool of a device, usable in the order of the context's stream.
/// Work of your own that uses them must have finished before they are destroyed.
class ZONO_API Buffer {
 public:
  Buffer() = default;

  /// Throws `MemoryError` if an array of these extents does not fit.
  Buffer(const Context& context, std::span<const index_t> extents, std::size_t item_size);

  /// For memory that may be kept for long: the pool serves it only with a block of its own size.
  static Buffer lasting_on_host(std::size_t bytes);

  void* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? data_.get_deleter().bytes : 0; }

 private:
  struct ZONO_API Release {
    Device device;
    std::size_t bytes;
    std::size_t capacity;
    mutable std::shared_ptr<void> loan;  ///< If a context's allocator has served it.
    void operator()(void* data) const noexcept;
  };

  std::unique_ptr<void, Release> data_;
};

/// Owns a contiguous array of rank `N` on one device.
template <class T, int N>
class Array {
 public:
  using Indices = std::array<index_t, N>;

  Array() = default;

  /// The elements are not initialised.
  Array(const Context& context, const Indices& extents)
      : buffer_(context, extents, sizeof(T)), extents_(extents) {}

  T* data() { return static_cast<T*>(buffer_.data()); }
  const T* data() const { return static_cast<const T*>(buffer_.data()); }
  index_t extent(int axis) const { return extents_[axis]; }
  index_t size() const { return static_cast<index_t>(buffer_.size() / sizeof(T)); }

  View<T, N> view() { return {data(), extents_}; }
  View<const T, N> view() const { return {data(), extents_}; }

  std::span<T> span() { return {data(), buffer_.size() / sizeof(T)}; }

  /// Fills the array from `size()` elements on the host.
  void upload(const Context& context, const T* from) {
    transfer(context, from, data(), buffer_.size());
  }

  /// Copies the array to `size()` elements on the host.
  void download(const Context& context, T* to) const {
    transfer(context, data(), to, buffer_.size());
  }

 private:
  Buffer buffer_;
  Indices extents_{};
};

}  // namespace zono
