#pragma once

// The gradients of options that are a number or a few: sigmas, and the weights of a CRF.

#include <algorithm>
#include <optional>
#include <vector>

#include "core/call/call.hpp"

namespace zono::image {

/// Where the gradient of an option comes from: a number on the device for each axis that it serves.
struct Shares {
  const double* data;
  index_t count;

  /// Lattices and windows list their spatial axes from the last.
  bool is_reversed = false;
};

/// Writes each share, or else their sum, times its factor.
template <class AnyBackend, Real T>
void gather_shares(const AnyBackend& backend, Shares shares, const std::vector<double>& factors,
                   T* out, Check overflow);

template <Real T>
void require_option_gradient(const char* name, const std::optional<AnyView<T>>& gradient,
                             std::size_t numbers) {
  if (gradient && (numbers != 1 || gradient->rank() != 0)) {
    require_shape(name, gradient->shape(), {static_cast<index_t>(numbers)});
  }
}

template <class AnyBackend, Real T>
void write_option_gradient(Call<AnyBackend>& call, const char* name,
                           const std::optional<AnyView<T>>& gradient, Shares shares,
                           const std::vector<double>& factors, Check overflow) {
  if (gradient) {
    gather_shares(call.backend(), shares, factors,
                  call.output(name, *gradient, Layout(gradient->shape())), overflow);
  }
}

/// The shares are those of the logarithms.
template <class AnyBackend, Real T>
void write_sigma_gradient(Call<AnyBackend>& call, const char* name,
                          const std::optional<AnyView<T>>& gradient, Shares shares,
                          std::vector<double> sigmas, Check overflow) {
  std::ranges::transform(sigmas, sigmas.begin(), [](double sigma) { return 1 / sigma; });
  write_option_gradient(call, name, gradient, shares, sigmas, overflow);
}

}  // namespace zono::image
