// Fits a decay to six samples, and prints the parameters with their errors.

#include "zono/fitting.hpp"

#include <array>
#include <cmath>
#include <iostream>

namespace opt = zono::optimize;

int main() {
  const opt::Model decay(2, [](const opt::Symbol& t, const opt::Symbols& p) {
    return p[0] * exp(-t / p[1]);  // Recorded, and not computed.
  });

  const std::array<double, 6> times = {10, 20, 40, 60, 80, 120};
  const std::array<double, 6> signal = {82, 66, 46, 30, 20, 9};
  const std::array<double, 2> start = {50, 20};
  const opt::Curves<double> curves = {.ydata = {signal.data(), {6}},
                                      .p0 = {start.data(), {2}},
                                      .xdata = zono::AnyView<const double>(times.data(), {6})};

  std::array<double, 2> x{};
  std::array<double, 2> errors{};
  std::array<double, 4> cov{};
  double fun = 0;
  zono::index_t nit = 0;
  zono::index_t nfev = 0;
  zono::index_t status = 0;
  const opt::Result<double> result = {
      {x.data(), {2}}, {&fun, {}}, {&nit, {}}, {&nfev, {}}, {&status, {}}};
  opt::curve_fit<double>(zono::Context(), decay, curves,
                         {result, {cov.data(), {2, 2}}, {errors.data(), {2}}});

  std::cout << "The signal starts at " << x[0] << " +- " << errors[0] << ", and decays in " << x[1]
            << " +- " << errors[1] << ".\n";
  return status == 0 && std::abs(x[1] - 50) < 1 ? 0 : 1;
}
