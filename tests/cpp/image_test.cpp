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
                   {.sigma_space = {2, 3}, .sigma_range = {0.7}, .channel_axis = std::nullopt});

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
  const BilateralOptions<double> options{.sigma_space = {2.1}, .sigma_range = {1.3}};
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

ZONO_TEST_ON_ALL_DEVICES(BilateralTest);

}  // namespace
}  // namespace zono::image
