#pragma once

// From the chord c between two unit quaternions to a distance. The angle is 4 asin(c / 2).

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "core/math/scalars.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {

/// A polynomial P with angle = 2 c + c^3 P(c^2) for c^2 from 0 to 2: the Taylor series, with its
/// higher terms folded into the lower ones by Chebyshev's economisation.
template <int kTerms>
constexpr std::array<double, kTerms> angle_polynomial() {
  constexpr int kTaylorTerms = 60;
  std::array<double, kTaylorTerms> series{1.0 / 12};
  for (int k = 1; k < kTaylorTerms; ++k) {
    series[k] = series[k - 1] * (2 * k + 1) * (2 * k + 1) / (4.0 * (2 * k + 2) * (2 * k + 3));
  }
  for (int n = kTaylorTerms - 1; n >= kTerms; --n) {
    // Subtracts the multiple of T_n(c^2 - 1) that has the same leading term.
    double term = series[n];
    for (int k = n; k > 0; --k) {
      term *= -1.0 * k * (2 * k - 1) / ((n + k - 1) * (n - k + 1));
      series[k - 1] -= term;
    }
  }
  std::array<double, kTerms> kept{};
  std::copy_n(series.begin(), kTerms, kept.begin());
  return kept;
}

/// Rounded down, so that no angle exceeds the true one.
template <Real T>
constexpr T kPi = std::numbers::pi_v<T> - (std::is_same_v<T, float> ? 0x1p-22 : 0);

template <Real T>
ZONO_INLINE T angle_of(T chord, T squared) {
  constexpr int kTerms = std::is_same_v<T, float> ? 8 : 19;
  constexpr auto kPolynomial = angle_polynomial<kTerms>();
  auto sum = static_cast<T>(kPolynomial[kTerms - 1]);
  each<kTerms - 1>([&](int k) {
    sum = multiply_add(sum, squared, static_cast<T>(kPolynomial[kTerms - 2 - k]));
  });
  return lesser(chord * multiply_add(sum, squared, T{2}), kPi<T>);
}

template <Real T>
ZONO_INLINE T angle_of(T squared_chord) {
  return angle_of(quick_root(squared_chord), squared_chord);
}

template <Real T>
ZONO_INLINE T measure(Metric metric, T squared_chord) {
  if (metric == Metric::kGeodesic) {
    return angle_of(squared_chord);
  }
  return lesser<T>(squared_chord, metric == Metric::kPseudo ? 2 : 4) / 2;
}

}  // namespace zono::so3
