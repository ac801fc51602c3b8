#pragma once

#include <utility>

#include "image/bilateral/weights.hpp"
#include "lattice/backward.hpp"

namespace zono::image {

/// K(w v) / K w, and its gradients.
template <class AnyBackend, Real T>
class WeightedLattice {
 public:
  WeightedLattice(Call<AnyBackend>& call, const lattice::Points<T>& pixels,
                  const lattice::exact::Filter<T>& filter)
      : call_(call),
        weighted_{filter.values, *filter.weights, pixels.count, filter.channels},
        guides_itself_(filter.guides_itself),
        overflow_(lattice::overflow_check(call)),
        products_(multiply_by_weights(call.backend(), weighted_)),
        sums_(call.backend().template allocate<T>(products_.size())),
        pixels_(pixels),
        filter_{.values = {products_.data(), overflow_},
                .channels = filter.channels + 1,
                .normalize = false} {
    if (guides_itself_) {
      features_ = set_holes_apart(call.backend(), pixels, weighted_.weights.data);
      pixels_.features.data = features_.data();
    }
  }

  /// If it `finds_unreached`, the recording says which pixels are still to be served.
  lattice::Recording<T> sum(bool finds_unreached) {
    lattice::Recording<T> recording = build_and_apply(call_, pixels_, filter_, sums_.data());
    if (finds_unreached) {
      const lattice::Masses<T> masses{sums_.data() + weighted_.channels, filter_.channels,
                                      guides_itself_ ? weighted_.weights.data : nullptr};
      recording.unreached =
          find_unreached(call_.backend(), masses, pixels_.items(), pixels_.per_item);
    }
    return recording;
  }

  void divide(T* out) const {
    divide_by_masses(call_.backend(), weighted_, sums_.data(), out, overflow_);
  }

  /// Sets the gradients of arrays, and adds to those of the sigmas.
  void pull_back(const lattice::Recording<T>& recording, const lattice::exact::Pullback<T>& goal) {
    const AnyBackend& backend = call_.backend();
    recording.require_same(backend.context(), pixels_, filter_);
    slice(backend, recording.lattice.sources, recording.blurred.view(),
          lattice::Readout<T>{sums_.data(), filter_.channels, false, 1, overflow_});
    const Array<T, 1> d_sums = through_division(backend, weighted_, sums_.data(), goal.grad);
    auto d_products = backend.template allocate<T>(products_.size());
    const lattice::Pullback<T> pullback{.grad = {d_sums.data(), overflow_},
                                        .d_values = d_products.data(),
                                        .d_positions = goal.d_positions,
                                        .d_log_sigmas = goal.d_log_sigmas};
    lattice::Backward(call_, recording.lattice, pixels_, filter_, pullback).run(&recording.blurred);
    if (!guides_itself_) {
      zero_if_wanted(backend, goal.d_values, weighted_.pixels * weighted_.channels);
    }
    through_multiplication(backend, weighted_,
                           WeightedPullback<T>{sums_.data(), goal.grad.data, d_products.data(),
                                               recording.unreached.selection(), goal.d_values,
                                               goal.d_weights, overflow_});
  }

 private:
  Call<AnyBackend>& call_;
  Weighted<T> weighted_;
  bool guides_itself_;
  Check overflow_;
  Array<T, 1> products_;
  Array<T, 1> sums_;
  Array<T, 1> features_;
  lattice::Points<T> pixels_;
  lattice::Filter<T> filter_;
};

}  // namespace zono::image
