#pragma once

// exp(-time L) as a Chebyshev series in X = I - L / max L_xx, whose spectrum lies in [-1, 1].

#include <vector>

namespace zono::image {

/// One step of Clenshaw's recurrence: older += of_image * image + of_newer * X newer, after which
/// the two change places. Both start as zero, and the last step leaves the result.
struct Step {
  double of_image;
  double of_newer;
};

struct Series {
  /// Of the polynomials, from the constant on.
  std::vector<double> coefficients;

  std::vector<Step> steps;

  /// The size that the recurrence gives a constant 1 on its way.
  double peak;
};

/// `stiffness` is the time times max L_xx. The coefficients left out sum to at most `tail`, and the
/// others are scaled to sum to 1, which keeps the mean.
Series exponential_series(double stiffness, double tail);

}  // namespace zono::image
