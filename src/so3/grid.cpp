// Super-Fibonacci spirals (Alexa 2022).

#include <cmath>
#include <numbers>

#include "so3/front_end.hpp"

namespace zono::so3 {

void grid(View<double, 2> out) {
  constexpr double kPsi = 1.533751168755204288;  // The positive root of x^4 = x + 4.
  const index_t count = out.extent(0);
  require_shape("out", {count, out.extent(1)}, {count, 4});
  const auto write_row = [&](index_t i) {
    const double s = static_cast<double>(i) + 0.5;
    const double share = s / static_cast<double>(count);
    const double alpha = 2 * std::numbers::pi * s / std::numbers::sqrt2;
    const double beta = 2 * std::numbers::pi * s / kPsi;
    out(i, 0) = std::sqrt(share) * std::sin(alpha);
    out(i, 1) = std::sqrt(share) * std::cos(alpha);
    out(i, 2) = std::sqrt(1 - share) * std::sin(beta);
    out(i, 3) = std::sqrt(1 - share) * std::cos(beta);
  };
  const Context host;
  for_each(CpuBackend(host), "so3.grid", count, write_row, 16);
}

}  // namespace zono::so3
