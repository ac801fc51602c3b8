#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/call/check.hpp"
#include "core/call/dispatch.hpp"
#include "core/call/findings.hpp"
#include "core/call/finite_check.hpp"
#include "core/call/shape.hpp"
#include "core/call/strided_copy.hpp"
#include "core/runtime/text.hpp"

namespace zono {

/// What stands between a front end and its kernels. It makes arguments contiguous, copies results
/// back, and turns a failed check into an error that names the element as the caller indexes it.
template <class AnyBackend>
class Call {
 public:
  explicit Call(const AnyBackend& backend) : backend_(backend), findings_(backend) {
    raisers_.reserve(kUsualChecks);
  }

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
    auto raise = [=, this, layout = std::move(layout), rank = view.rank()](index_t index) {
      throw_invalid(name, "[", format_indices(layout.argument_index(index, rank)), "] is ",
                    fetch(backend_, data + index), ", but ", rule);
    };
    return {.data = data, .check = check(std::move(raise))};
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
  Check check(std::function<void(index_t)> raise) {
    raisers_.push_back(std::move(raise));
    return findings_.check(static_cast<int>(raisers_.size()) - 1);
  }

  /// Waits for the device, and throws if a check has failed.
  void raise_failure() const {
    if (const std::optional<Check::Failure> failure = findings_.first()) {
      raisers_[failure->id](failure->index);
    }
  }

  /// After kernels that check their input: even an asynchronous call waits for their verdict.
  void await_checks() const {
    if (backend_.context().asynchronous) {
      raise_failure();
    }
  }

  /// An asynchronous call does not wait for the kernels that read `input`, so it checks beforehand.
  template <Real T>
  void check_early(const Input<T>& input, index_t count) const {
    if (backend_.context().asynchronous) {
      check_finite(backend_, input, count);
      raise_failure();
    }
  }

  void finish() const {
    for (const auto& deliver : deliveries_) {
      deliver();
    }
    if (!backend_.context().asynchronous) {
      raise_failure();
    }
  }

 private:
  static constexpr int kUsualChecks = 8;

  template <class T>
  void require_reachable(const char* name, const AnyView<T>& view) const {
    if constexpr (std::is_same_v<AnyBackend, CudaBackend>) {
      if (product(view.shape()) > 0) {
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
  Findings<AnyBackend> findings_;
  std::vector<Buffer> copies_;
  std::vector<std::function<void(index_t)>> raisers_;
  std::vector<std::function<void()>> deliveries_;
};

/// The frame of every public function: calls `body(call)` on the context's device, delivers the
/// outputs, and throws if a check failed.
template <class Body>
void run_call(const Context& context, const Body& body) {
  dispatch(context, [&]<class AnyBackend>(const AnyBackend& backend) {
    Call<AnyBackend> call(backend);
    body(call);
    call.finish();
  });
}

}  // namespace zono
