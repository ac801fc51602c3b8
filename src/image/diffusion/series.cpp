#include "image/diffusion/series.hpp"

#include <cmath>
#include <functional>
#include <numeric>

namespace zono::image {
namespace {

/// exp(s (x - 1)) is a multiple of I_0(s) + 2 I_1(s) T_1(x) + 2 I_2(s) T_2(x) + ...
/// The ratios of these Bessel functions are stable when computed downwards (Miller's method).
std::vector<double> coefficients(double stiffness) {
  const int count = static_cast<int>(10 * std::sqrt(stiffness)) + 32;
  std::vector<double> terms(count + 1);
  for (int k = count - 1; k > 0; --k) {
    terms[k] = stiffness / (2 * k + stiffness * terms[k + 1]);
  }
  terms[0] = 2;
  std::partial_sum(terms.begin(), terms.end(), terms.begin(), std::multiplies());
  terms[0] = 1;
  return terms;
}

}  // namespace

Series exponential_series(double stiffness, double tail) {
  std::vector<double> terms = coefficients(stiffness);
  const double whole = std::reduce(terms.begin(), terms.end());
  // The first power always stays, so that a very short time still gives the rate of change.
  for (double dropped = terms.back(); terms.size() > 2 && dropped <= tail * whole;
       dropped += terms.back()) {
    terms.pop_back();
  }
  const double kept = std::reduce(terms.begin(), terms.end());

  // The recurrence subtracts the older vector. Stored with these signs, it is only added to.
  const auto sign = [](int k) { return k % 4 < 2 ? 1.0 : -1.0; };
  Series series{};
  for (const double term : terms) {
    series.coefficients.push_back(term / kept);
  }
  for (auto k = static_cast<int>(terms.size()) - 1; k >= 0; --k) {
    series.steps.push_back({sign(k) * terms[k] / kept, (k == 0 ? 1 : 2) * sign(k) * sign(k + 1)});
    series.peak += (k + 1) * terms[k] / kept;
  }
  return series;
}

}  // namespace zono::image
