// Builds a monotone finite-difference scheme for div(D grad u) with a strongly anisotropic D, on
// the GPU if there is one, and tries it on a quadratic.

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <zono/zono.hpp>

int main() try {
  // Diffusion along the angle 0.6, and a thousandth as much across it.
  const double c = std::cos(0.6);
  const double s = std::sin(0.6);
  const std::array<double, 3> tensor = {c * c + 1e-3, c * s, s * s + 1e-3};

  constexpr int kTerms = zono::voronoi::num_weights(2);
  const zono::Context context{.device = zono::devices().back()};
  zono::Array<double, 1> matrix(context, {3});
  zono::Array<double, 1> weights(context, {kTerms});
  zono::Array<std::int32_t, 2> offsets(context, {kTerms, 2});
  matrix.upload(context, tensor.data());
  zono::voronoi::decompose<double>(context, matrix.view(), weights.view(), offsets.view(),
                                   {.packed = true});

  std::array<double, kTerms> weight{};
  std::array<std::array<std::int32_t, 2>, kTerms> offset{};
  weights.download(context, weight.data());
  offsets.download(context, offset[0].data());

  const auto u = [](int x, int y) { return x * y; };
  double divergence = 0;
  for (int k = 0; k < kTerms; ++k) {
    const auto [x, y] = offset[k];
    std::cout << "weight " << weight[k] << " on (" << x << ", " << y << ")\n";
    divergence += weight[k] * (u(x, y) - 2 * u(0, 0) + u(-x, -y));
  }
  const double exact = 2 * tensor[1];
  std::cout << "On " << context.device.name() << ", div(D grad xy) came out as " << divergence
            << "; it is " << exact << ".\n";
  return std::abs(divergence - exact) < 1e-12 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
