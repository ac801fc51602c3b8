// Finds a thousand cube roots twice: with an objective in C text, and with a C++ function.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <vector>

#include "zono/optimize.hpp"

namespace opt = zono::optimize;

int main() {
  constexpr zono::index_t kCount = 1000;
  std::vector<double> cubes(kCount);
  std::iota(cubes.begin(), cubes.end(), 1);
  const double start = 1;
  const opt::Problems<double> problems = {
      .x0 = {&start, {1}}, .data = zono::AnyView<const double>(cubes.data(), {kCount, 1})};

  std::vector<double> x(kCount);
  std::vector<double> fun(kCount);
  std::vector<zono::index_t> nit(kCount);
  std::vector<zono::index_t> nfev(kCount);
  std::vector<zono::index_t> status(kCount);
  const opt::Result<double> result = {{x.data(), {kCount, 1}},
                                      {fun.data(), {kCount}},
                                      {nit.data(), {kCount}},
                                      {nfev.data(), {kCount}},
                                      {status.data(), {kCount}}};
  const auto is_right = [&](const char* way) {
    std::cout << way << ": the cube root of 1000 is " << x.back() << ", after " << nfev.back()
              << " values.\n";
    return std::ranges::equal(
        x, cubes, [](double root, double cube) { return std::abs(root - std::cbrt(cube)) < 1e-6; });
  };

  const zono::Context host;
  const opt::Objective text = {R"(
    real objective(const real* x, int n, GLOBAL const real* data) {
      return pow(x[0] * x[0] * x[0] - data[0], 2);
    })"};
  opt::minimize<double>(host, text, problems, result);
  const bool is_text_right = is_right("Compiled text");

  const auto function = [](auto points, auto data, auto values) {
    for (zono::index_t k = 0; k < values.extent(0); ++k) {
      values(k) = std::pow(std::pow(points(k, 0), 3) - data(k, 0), 2);
    }
  };
  opt::minimize<double>(host, function, problems, result);
  return is_right("A function") && is_text_right ? 0 : 1;
}
