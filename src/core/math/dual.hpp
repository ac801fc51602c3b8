#pragma once

// Numbers that carry their derivatives, for short formulas whose gradient must follow every branch.
// A formula that uses the functions here works with `double` too.

#include <cmath>

#include "core/math/vector.hpp"

namespace zono {

template <int kInputs>
struct Dual {
  double value;
  Vector<double, kInputs> slopes;

  /// A constant.
  ZONO_INLINE Dual(double constant = 0) : value(constant), slopes{} {}

  ZONO_INLINE Dual(double number, const Vector<double, kInputs>& derivatives)
      : value(number), slopes(derivatives) {}

  ZONO_INLINE static Dual input(int number, double value) {
    Dual variable(value);
    variable.slopes[number] = 1;
    return variable;
  }

  ZONO_INLINE friend Dual operator+(const Dual& a, const Dual& b) {
    return {a.value + b.value, a.slopes + b.slopes};
  }

  ZONO_INLINE friend Dual operator-(const Dual& a, const Dual& b) {
    return {a.value - b.value, a.slopes - b.slopes};
  }

  ZONO_INLINE friend Dual operator*(const Dual& a, const Dual& b) {
    return {a.value * b.value, b.value * a.slopes + a.value * b.slopes};
  }

  ZONO_INLINE friend Dual operator*(double factor, const Dual& a) {
    return {factor * a.value, factor * a.slopes};
  }

  ZONO_INLINE friend Dual operator/(const Dual& a, const Dual& b) {
    const double quotient = a.value / b.value;
    return {quotient, (1 / b.value) * (a.slopes - quotient * b.slopes)};
  }

  ZONO_INLINE friend bool operator<(const Dual& a, const Dual& b) { return a.value < b.value; }
  ZONO_INLINE friend bool operator>(const Dual& a, const Dual& b) { return a.value > b.value; }
};

ZONO_INLINE double square_root(double x) { return std::sqrt(x); }

template <int kInputs>
ZONO_INLINE Dual<kInputs> square_root(const Dual<kInputs>& x) {
  const double root = std::sqrt(x.value);
  return {root, (0.5 / root) * x.slopes};
}

}  // namespace zono
