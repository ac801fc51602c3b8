#include <numbers>
#include <numeric>

#include "device_test.hpp"
#include "reference_lattice.hpp"

namespace zono::image {
namespace {

using BilateralTest = DeviceTest;

TEST_P(BilateralTest, FiltersAPartOfAnImage) {
  // Large enough to be cut into patches, and with ragged ones on both edges.
  constexpr index_t kRows = 35;
  constexpr index_t kColumns = 131;
  constexpr index_t kStride = 140;
  const auto whole = normal(kRows * kStride, 1);
  const auto image = upload<float, 2>(whole, {kRows, kStride});
  Array<float, 2> out(context(), {kRows, kColumns});
  bilateral<float>(context(), View<const float, 2>(image.data(), {kRows, kColumns}, {kStride, 1}),
                   out.view(),
                   {.sigma_space = {2, 3},
                    .sigma_range = {0.7},
                    .channel_axis = std::nullopt,
                    .method = lattice::Method::kLattice});

  std::vector<double> values;
  std::vector<double> positions;
  for (int y = 0; y < kRows; ++y) {
    for (int x = 0; x < kColumns; ++x) {
      values.push_back(whole[y * kStride + x]);
      positions.insert(positions.end(), {x / 3.0, y / 2.0, values.back() / 0.7});
    }
  }
  expect_close(download(out), reference::filter(values, positions, positions, 3), 1e-5);
}

TEST_P(BilateralTest, TheGradientMatchesFiniteDifferences) {
  const Array<double, 3>::Indices shape = {9, 11, 3};
  constexpr index_t kSize = 297;
  const BilateralOptions<double> options{.sigma_space = {5.1}, .sigma_range = {1.3}};
  const auto pixels = normal(kSize, 1);
  const auto grad = normal(kSize, 1);
  const auto step = normal(kSize, 1e-8F);
  const auto loss = [&](double sign) {
    auto moved = pixels;
    std::ranges::transform(pixels, step, moved.begin(),
                           [&](double p, double s) { return p + sign * s; });
    Array<double, 3> out(context(), shape);
    bilateral<double>(context(), upload<double, 3>(moved, shape).view(), out.view(), options);
    return std::inner_product(grad.begin(), grad.end(), download(out).begin(), 0.0);
  };

  Array<double, 3> d_image(context(), shape);
  bilateral_backward<double>(context(), upload<double, 3>(grad, shape).view(),
                             upload<double, 3>(pixels, shape).view(), {.image = d_image.view()},
                             options);
  const double change = (loss(1) - loss(-1)) / 2;
  EXPECT_NEAR(std::inner_product(step.begin(), step.end(), download(d_image).begin(), 0.0), change,
              1e-5 * std::fabs(change));
}

TEST_P(BilateralTest, WindowsGiveTheTrueMeanAndItsSigmaGradient) {
  // Two pixels at the distance 1 in space and in colour: the second's share is k / (1 + k).
  const auto image = upload<double, 2>({0, 1}, {1, 2});
  const auto first = upload<double, 2>({1, 0}, {1, 2});
  const BilateralOptions<double> options{
      .sigma_space = {1}, .sigma_range = {1}, .channel_axis = std::nullopt};
  Array<double, 2> out(context(), {1, 2});
  Array<double, 1> d_sigma(context(), {1});
  bilateral<double>(context(), image.view(), out.view(), options);
  bilateral_backward<double>(context(), first.view(), image.view(), {.sigma_space = d_sigma.view()},
                             options);
  const double share = 1 / (1 + std::numbers::e);
  expect_close(download(out), {share, 1 - share}, 1e-12);
  expect_close(download(d_sigma), {share * (1 - share)}, 1e-12);
}

TEST_P(BilateralTest, TilesAgreeWithDoublePrecision) {
  const Array<float, 4>::Indices shape = {4, 19, 37, 3};
  const auto pixels = normal(index_t{4} * 19 * 37 * 3, 1);
  const auto filter = [&]<Real T>(T /*precision*/) {
    Array<T, 4> out(context(), shape);
    bilateral<T>(context(), upload<T, 4>(pixels, shape).view(), out.view(),
                 {.sigma_space = {0.6, 1, 2}, .sigma_range = {1}, .spatial_ndim = 3});
    return download(out);
  };
  expect_close(filter(0.0F), filter(0.0), 1e-5);
}

TEST_P(BilateralTest, AGuideFillsAHole) {
  const auto image = upload<float, 1>({2, std::nan(""), 7}, {3});
  const auto guide = upload<float, 1>({0, 1, 90}, {3});
  const auto weights = upload<float, 1>({1, 0, 1}, {3});
  Array<float, 1> out(context(), {3});
  for (const double sigma : {1, 400}) {
    bilateral<float>(context(), image.view(), out.view(),
                     {.sigma_space = {sigma},
                      .sigma_range = {0.1},
                      .guide = guide.view(),
                      .channel_axis = std::nullopt,
                      .weights = weights.view()});
    expect_close(download(out), {2, 2, 7}, 1e-5);
  }
}

using ForegroundTest = DeviceTest;

TEST_P(ForegroundTest, TakesTheBackgroundOutOfAnEdge) {
  constexpr index_t kRows = 27;
  constexpr index_t kColumns = 50;
  std::vector<double> ramp(kRows * kColumns);
  for (index_t i = 0; i < kRows * kColumns; ++i) {
    ramp[i] = std::clamp(static_cast<double>(i % kColumns - 20) / 8, 0.0, 1.0);
  }
  // White on black is its own alpha.
  const auto alpha = upload<float, 2>(ramp, {kRows, kColumns});
  Array<float, 2> out(context(), {kRows, kColumns});
  foreground<float>(context(), alpha.view(), alpha.view(), out.view());
  std::vector<double> pasted = download(out);
  std::ranges::transform(pasted, ramp, pasted.begin(), std::multiplies());
  expect_close(pasted, ramp, 0.02);
}

ZONO_TEST_ON_ALL_DEVICES(BilateralTest);
ZONO_TEST_ON_ALL_DEVICES(ForegroundTest);

}  // namespace
}  // namespace zono::image
