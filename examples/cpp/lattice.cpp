// Recovers a smooth function from noisy samples at scattered points, on the GPU if there is one.

#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <random>
#include <vector>
#include <zono/zono.hpp>

int main() try {
  constexpr zono::index_t kPoints = 100'000;
  constexpr float kSigma = 0.1F;
  constexpr float kNoise = 0.5F;

  std::mt19937 random(0);
  std::uniform_real_distribution<float> anywhere(0, 6);
  std::normal_distribution<float> noise(0, kNoise);
  std::vector<float> places;
  std::vector<float> truth;
  std::vector<float> samples;
  for (zono::index_t i = 0; i < kPoints; ++i) {
    const float x = anywhere(random);
    const float y = anywhere(random);
    places.insert(places.end(), {x / kSigma, y / kSigma});  // Positions are in units of sigma.
    truth.push_back(std::sin(x) * std::cos(y));
    samples.push_back(truth.back() + noise(random));
  }

  const zono::Context context{.device = zono::devices().back()};
  zono::Array<float, 2> positions(context, {kPoints, 2});
  zono::Array<float, 2> values(context, {kPoints, 1});
  zono::Array<float, 2> smooth(context, {kPoints, 1});
  positions.upload(context, places.data());
  values.upload(context, samples.data());

  const zono::lattice::Lattice<float> lattice(context, positions.view());
  lattice.filter(context, values.view(), smooth.view());
  smooth.download(context, samples.data());

  double squares = 0;
  for (zono::index_t i = 0; i < kPoints; ++i) {
    squares += std::pow(samples[i] - truth[i], 2);
  }
  const double error = std::sqrt(squares / kPoints);
  std::cout << "On " << context.device.name() << ", " << lattice.num_vertices()
            << " vertices took the error from " << kNoise << " to " << error << ".\n";
  return error < kNoise / 10 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
