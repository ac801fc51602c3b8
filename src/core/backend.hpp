#pragma once

#include <chrono>

#include "zono/array.hpp"
#include "zono/context.hpp"

namespace zono {

/// One call in progress on one device. Steps overload on the two kinds, `CpuBackend` and
/// `CudaBackend`; what is common to them is here.
class Backend {
 public:
  explicit Backend(const Context& context) : context_(context) {}

  const Context& context() const { return context_; }

  template <class T>
  Array<T, 1> allocate(index_t count) const {
    return {context_, {count}};
  }

  /// Runs the context's interrupt hook if it is due.
  void poll() const {
    using std::chrono_literals::operator""ms;
    if (context_.interrupt && Clock::now() - polled_ > 50ms) {
      context_.interrupt();
      polled_ = Clock::now();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const Context& context_;
  mutable Clock::time_point polled_ = Clock::now();
};

/// An array whose bytes are all zero.
template <class T, class AnyBackend>
Array<T, 1> zeros(const AnyBackend& backend, index_t count) {
  auto array = backend.template allocate<T>(count);
  backend.zero(array.data(), count * sizeof(T));
  return array;
}

/// Waits for the device, and returns the object that it holds at `pointer`.
template <class AnyBackend, class T>
T fetch(const AnyBackend& backend, const T* pointer) {
  T value{};
  backend.copy(pointer, &value, sizeof(T));
  backend.wait();
  backend.poll();
  return value;
}

}  // namespace zono
