#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <exception>
#include <thread>
#include <vector>

#include "zono/array.hpp"
#include "zono/context.hpp"

namespace zono {

enum class Needs : std::uint8_t {
  kLastingMemory,  ///< It makes or changes an object, or returns an `Array`. It has finished then.
  kWaits,          ///< It reads from the device, but its memory is all scratch or a tape.
  kNoWait,         ///< It only queues work, so it can be deferred and captured.
};

/// A backward pass has the arguments that a forward pass has accepted, and a gradient.
enum class Direction : std::uint8_t { kForward, kBackward };

/// What a front end says of itself.
struct Function {
  const char* name = "this call";
  Needs needs = Needs::kLastingMemory;
  Direction direction = Direction::kForward;
};

/// One call in progress on one device. Steps overload on the two kinds, `CpuBackend` and
/// `CudaBackend`; what is common to them is here.
class Backend {
 public:
  explicit Backend(const Context& context, const Function& function = {})
      : is_deferred_(context.defer_errors && function.needs == Needs::kNoWait),
        context_(context),
        function_(function) {}

  const Context& context() const { return context_; }
  const Function& function() const { return function_; }

  /// Whether the call must not wait, and leaves its errors to `raise_deferred`.
  bool is_deferred() const { return is_deferred_; }

  template <class T>
  Array<T, 1> allocate(index_t count) const {
    return {context_, {count}};
  }

  /// Runs the context's interrupt hook if it is due. On the pool's threads it only passes on what
  /// the hook has thrown, so that their long tasks end too.
  void poll() const {
    using std::chrono_literals::operator""ms;
    if (is_interrupted_) {
      std::rethrow_exception(interruption_);
    }
    if (!context_.interrupt || std::this_thread::get_id() != caller_ || now() - polled_ < 50ms) {
      return;
    }
    try {
      context_.interrupt();
    } catch (...) {
      interruption_ = std::current_exception();
      is_interrupted_ = true;
      throw;
    }
    polled_ = now();
  }

 protected:
  void defer() { is_deferred_ = true; }

 private:
  /// Good to a few milliseconds, and five times as quick to read as the standard's clocks.
  static std::chrono::nanoseconds now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  bool is_deferred_;
  const Context& context_;
  Function function_;
  std::thread::id caller_ = std::this_thread::get_id();
  mutable std::chrono::nanoseconds polled_ = now();
  mutable std::exception_ptr interruption_;
  mutable std::atomic<bool> is_interrupted_ = false;
};

/// How often this thread has waited for a GPU.
ZONO_API index_t& waits_of_this_thread();

/// Lets the work that is queued end, so that a long call can be interrupted.
template <class AnyBackend>
void wait_and_poll(const AnyBackend& backend) {
  if (!backend.is_deferred()) {
    backend.wait("stay interruptible");
  }
  backend.poll();
}

/// An array whose bytes are all zero.
template <class T, class AnyBackend>
Array<T, 1> zeros(const AnyBackend& backend, index_t count) {
  auto array = backend.template allocate<T>(count);
  backend.zero(array.data(), count * sizeof(T));
  return array;
}

/// Readies an output for sums, unless it is null because nobody wants it.
template <class AnyBackend, class T>
void zero_if_wanted(const AnyBackend& backend, T* output, index_t count) {
  if (output != nullptr) {
    backend.zero(output, count * sizeof(T));
  }
}

/// Waits for the device, and returns the object that it holds at `pointer`.
template <class AnyBackend, class T>
T fetch(const AnyBackend& backend, const T* pointer) {
  T value{};
  backend.read(pointer, &value, sizeof(T));
  backend.poll();
  return value;
}

/// Waits for the device, and returns a copy on the host of `count` objects that it holds.
template <class AnyBackend, class T>
Array<T, 1> to_host(const AnyBackend& backend, const T* data, index_t count) {
  Array<T, 1> copy(Context(), {count});
  backend.copy(data, copy.data(), count * sizeof(T));
  backend.wait("read an array");
  backend.poll();
  return copy;
}

template <class AnyBackend, class T>
Array<T, 1> to_device(const AnyBackend& backend, const std::vector<T>& items) {
  auto copy = backend.template allocate<T>(std::ssize(items));
  backend.upload(items.data(), copy.data(), items.size() * sizeof(T));
  return copy;
}

}  // namespace zono
