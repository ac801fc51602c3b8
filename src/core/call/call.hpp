#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/call/check.hpp"
#include "core/call/deferred.hpp"
#include "core/call/dispatch.hpp"
#include "core/call/finite_check.hpp"
#include "core/call/shape.hpp"
#include "core/call/strided_copy.hpp"
#include "core/cuda/signal.hpp"
#include "core/math/assert.hpp"
#include "core/runtime/text.hpp"

namespace zono {

/// What stands between a front end and its kernels. It makes arguments contiguous, copies results
/// back, and turns a failed check into an error that names the element as the caller indexes it.
template <class AnyBackend>
class Call {
 public:
  /// For a step, which decides by `first_failure` how to go on.
  explicit Call(const AnyBackend& backend) : backend_(backend) { open_status(); }

  /// For a front end, which ends with `finish`.
  Call(const AnyBackend& backend, Direction direction) : backend_(backend) {
    if (direction == Direction::kBackward && backend.context().asynchronous) {
      return;
    }
    if constexpr (kIsForGpu) {
      if (backend.is_deferred()) {
        status_ = backend.deferred_status(new_token());
        return;
      }
    }
    open_status();
  }

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const AnyBackend& backend() const { return backend_; }

  /// `rule` completes the message "values[3, 1] is nan, but ...".
  template <Element T>
  Input<T> input(const char* name, const AnyView<const T>& view, Layout layout,
                 const char* rule = "must be finite") {
    require_reachable(name, view);
    const T* data = view.data();
    if (!layout.is_that_of(view.shape(), view.strides())) {
      const AnyView<const T> arranged = arrange(view, layout);
      const AnyView<T> copy = scratch<T>(arranged.shape());
      copy_strided<AnyBackend, T>(backend_, arranged, copy);
      data = copy.data();
    }
    const index_t count = product(layout.shape);
    auto raise = [=, layout = std::move(layout), rank = view.rank()](const Failure& failure) {
      throw_invalid(name, "[", format_indices(layout.argument_index(failure.index, rank)), "] is ",
                    failure.value<T>(), ", but ", rule);
    };
    return {.data = data, .check = enrol(std::move(raise)).of_values(data, count)};
  }

  /// Where kernels write `view`. If it is broadcast to the layout, it receives the sum.
  template <Element T>
  T* output(const char* name, const AnyView<T>& view, const Layout& layout) {
    require_reachable(name, view);
    if (layout.is_that_of(view.shape(), view.strides()) &&
        product(layout.shape) == product(view.shape())) {
      return view.data();
    }
    const AnyView<T> arranged = arrange(view, layout);
    const AnyView<T> staged = scratch<T>(arranged.shape());
    deliveries_.emplace_back(
        [=, this] { copy_strided<AnyBackend, T>(backend_, staged, arranged); });
    return staged.data();
  }

  /// Null if the output is not wanted.
  template <Element T>
  T* output(const char* name, const std::optional<AnyView<T>>& view, const Layout& layout) {
    return view ? output(name, *view, layout) : nullptr;
  }

  /// A check whose failure calls `raise(index)`, which throws. Earlier checks take precedence.
  template <class Raise>
  Check check(Raise raise) {
    return enrol([raise = std::move(raise)](const Failure& failure) { raise(failure.index); });
  }

  /// A check that raises nothing. The lowest `kind` takes precedence.
  Check finding(int kind = 0) const { return {status_, kind}; }

  /// Says that only an overflow can still fail. An asynchronous call, which does not report that,
  /// then need not wait for the work that follows.
  void close_checks() {
    if constexpr (kIsForGpu) {
      is_closed_ =
          backend_.context().asynchronous && !backend_.is_deferred() && status_.alarm != nullptr;
      if (is_closed_) {
        queue_signal(backend_, status_);
      }
    }
  }

  /// Waits for the device.
  std::optional<Failure> first_failure() const {
    if (status_.record == nullptr) {
      return std::nullopt;
    }
    if (status_.alarm != nullptr) {
      await_alarm();
      backend_.poll();
      if (*status_.alarm == 0) {
        return std::nullopt;
      }
    }
    return fetch(backend_, status_.record).first();
  }

  /// Waits for the device, and throws if a check has failed.
  void raise_failure() const {
    if (const std::optional<Failure> failure = first_failure()) {
      raisers_[failure->id](*failure);
    }
  }

  void finish() {
    for (const auto& deliver : deliveries_) {
      deliver();
    }
    backend_.is_deferred() ? defer_failure() : raise_failure();
  }

 private:
  static constexpr int kUsualChecks = 8;

  static constexpr bool kIsForGpu = std::is_same_v<AnyBackend, CudaBackend>;

  void await_alarm() const {
    if constexpr (kIsForGpu) {
      constexpr const char* kReason = "wait for its checks";
      is_closed_ ? await_signal(backend_, status_, kReason) : backend_.wait(kReason);
    }
  }

  void defer_failure() {
    if constexpr (kIsForGpu) {
      if (status_.token != 0 && backend_.is_captured()) {
        backend_.tie_to_graph(keep_raisers_of_graph(status_.token, std::move(raisers_)));
      } else if (status_.token != 0) {
        keep_raisers(status_.token, std::move(raisers_));
      }
    } else {
      try {
        raise_failure();
      } catch (const std::logic_error&) {
        defer_error(new_token(), std::current_exception());
      }
    }
  }

  void open_status() {
    if constexpr (kIsForGpu) {
      status_ = backend_.borrow_status();
    } else {
      status_.record = &host_record_;
    }
    if (status_.record == nullptr) {
      own_record_ = zeros<FailureRecord>(backend_, 1);
      status_.record = own_record_.data();
    }
  }

  Check enrol(Raiser raise) {
    ZONO_ASSERT(raisers_.size() < FailureRecord::kMaxChecks);
    raisers_.reserve(kUsualChecks);
    raisers_.push_back(std::move(raise));
    return {status_, static_cast<int>(raisers_.size()) - 1};
  }

  template <class T>
  void require_reachable(const char* name, const AnyView<T>& view) const {
    if constexpr (kIsForGpu) {
      if (backend_.context().checks_addresses && product(view.shape()) > 0) {
        backend_.require_reachable(name, view.data());
      }
    }
  }

  template <class T>
  static AnyView<T> arrange(const AnyView<T>& view, const Layout& layout) {
    return {view.data(), layout.arranged_shape(),
            layout.arrange_strides(view.shape(), view.strides())};
  }

  template <Element T>
  AnyView<T> scratch(const Shape& shape) {
    const Buffer& buffer = copies_.emplace_back(backend_.context(), shape, sizeof(T));
    return {static_cast<T*>(buffer.data()), shape};
  }

  const AnyBackend& backend_;
  Status status_;  ///< Empty if the call reports nothing.
  bool is_closed_ = false;
  FailureRecord host_record_{};
  Array<FailureRecord, 1> own_record_;
  std::vector<Buffer> copies_;
  std::vector<Raiser> raisers_;
  std::vector<std::function<void()>> deliveries_;
};

/// The frame of every public function: calls `body(call)` on the context's device, delivers the
/// outputs, and throws if a check failed.
template <class Body>
void run_call(const Context& context, const Function& function, const Body& body) {
  dispatch(context, function, [&]<class AnyBackend>(const AnyBackend& backend) {
    Call<AnyBackend> call(backend, function.direction);
    body(call);
    call.finish();
  });
}

}  // namespace zono
