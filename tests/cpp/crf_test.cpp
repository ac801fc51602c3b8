#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "device_test.hpp"
#include "reference_lattice.hpp"

namespace zono::image {
namespace {

using CrfTest = DeviceTest;

std::vector<double> to_probabilities(std::vector<double> scores, index_t labels) {
  for (auto row = scores.begin(); row != scores.end(); row += labels) {
    std::transform(row, row + labels, row, [](double score) { return std::exp(score); });
    const double total = std::accumulate(row, row + labels, 0.0);
    std::transform(row, row + labels, row, [=](double odds) { return odds / total; });
  }
  return scores;
}

TEST_P(CrfTest, AStepAddsTheMeanOfTheNeighboursToTheScores) {
  constexpr index_t kPoints = 700;
  constexpr index_t kLabels = 2;
  const auto energies = normal(kPoints * kLabels, 1);
  const auto positions = normal(kPoints * 3, 2);
  const auto unary = upload<float, 2>(energies, {kPoints, kLabels});
  const auto features = upload<float, 2>(positions, {kPoints, 3});
  const auto columns = []<class T>(T* rows, index_t count) {
    return View<T, 2>(rows, {count, kPoints}, {1, count});
  };
  const auto model = MeanField<float>(context(), kPoints, kLabels)
                         .with_unary(context(), columns(unary.data(), kLabels))
                         .with_term(context(), columns(features.data(), 3),
                                    {.weight = 2, .normalization = Normalization::kAfter});

  std::vector<double> scores(energies.size());
  std::ranges::transform(energies, scores.begin(), std::negate());
  const auto start = to_probabilities(scores, kLabels);
  std::vector<double> firsts(kPoints);
  for (index_t i = 0; i < kPoints; ++i) {
    firsts[i] = start[i * kLabels];
  }
  const auto means = reference::filter(firsts, positions, positions, 3);
  for (index_t i = 0; i < kPoints; ++i) {
    scores[i * kLabels] += 2 * means[i];
    scores[i * kLabels + 1] += 2 * (1 - means[i]);
  }

  Array<float, 2> out(context(), {kPoints, kLabels});
  model.infer(context(), 1, columns(out.data(), kLabels));
  expect_close(download(out), to_probabilities(scores, kLabels), 1e-5);
  const auto given = upload<float, 2>(start, {kPoints, kLabels});
  model.step(context(), columns(given.data(), kLabels), columns(out.data(), kLabels));
  expect_close(download(out), to_probabilities(scores, kLabels), 1e-5);
  EXPECT_THROW(model.infer(context(), 1, out.view()), std::invalid_argument);
}

TEST_P(CrfTest, TheGradientMatchesFiniteDifferences) {
  // Large enough to be cut into patches, and with ragged ones on both edges.
  constexpr index_t kLabels = 21;
  const Array<double, 3>::Indices shape = {33, 130, kLabels};
  constexpr index_t kPixels = 4290;
  const auto probabilities =
      upload<double, 3>(to_probabilities(normal(kPixels * kLabels, 1), kLabels), shape);
  const auto costs = upload<double, 2>(normal(kLabels * kLabels, 0.3F), {kLabels, kLabels});
  const CrfOptions<double> options{.iterations = 2, .weight = 2, .compatibility = costs.view()};
  const auto pixels = normal(kPixels, 20);
  const auto grad = normal(kPixels * kLabels, 1);
  const auto step = normal(kPixels, 1e-5F);
  const auto loss = [&](double sign) {
    auto moved = pixels;
    std::ranges::transform(pixels, step, moved.begin(),
                           [&](double p, double s) { return p + sign * s; });
    Array<double, 3> out(context(), shape);
    dense_crf<double>(context(), probabilities.view(), upload<double, 2>(moved, {33, 130}).view(),
                      out.view(), options);
    return std::inner_product(grad.begin(), grad.end(), download(out).begin(), 0.0);
  };

  Array<double, 2> d_image(context(), {33, 130});
  Array<double, 2> d_costs(context(), {kLabels, kLabels});
  dense_crf_backward<double>(context(), upload<double, 3>(grad, shape).view(), probabilities.view(),
                             upload<double, 2>(pixels, {33, 130}).view(),
                             {.image = d_image.view(), .compatibility = d_costs.view()}, options);
  const double change = (loss(1) - loss(-1)) / 2;
  EXPECT_NEAR(std::inner_product(step.begin(), step.end(), download(d_image).begin(), 0.0), change,
              1e-4 * std::fabs(change));
}

ZONO_TEST_ON_ALL_DEVICES(CrfTest);

}  // namespace
}  // namespace zono::image
