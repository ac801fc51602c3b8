#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "device_test.hpp"

namespace zono {
namespace {

using GridTest = DeviceTest;

/// A cosine wave along the rows, which a constant tensor's diffusion only damps.
std::vector<double> wave(index_t rows, index_t columns, double height) {
  std::vector<double> pixels;
  for (index_t i = 0; i < rows * columns; ++i) {
    const index_t row = i / columns;
    pixels.push_back(height * std::cos(3 * std::numbers::pi * (row + 0.5) / rows));
  }
  return pixels;
}

TEST_P(GridTest, DiffusionDampsAWave) {
  constexpr index_t kRows = 70;
  constexpr index_t kColumns = 67;
  constexpr double kTime = 20;
  const double rate = 2 * (2 - 2 * std::cos(3 * std::numbers::pi / kRows));
  const auto pixels = upload<float, 2>(wave(kRows, kColumns, 1), {kRows, kColumns});
  const auto tensor = upload<float, 2>({2, 0, 0, 1}, {2, 2});
  Array<float, 2> out(context(), {kRows, kColumns});

  image::diffuse<float>(context(), pixels.view(), tensor.view(), kTime, out.view());
  expect_close(download(out), wave(kRows, kColumns, std::exp(-kTime * rate)), 1e-4);
  image::diffuse<float>(context(), pixels.view(), tensor.view(), kTime, out.view(),
                        image::Scheme::kImplicit);
  expect_close(download(out), wave(kRows, kColumns, 1 / (1 + kTime * rate)), 1e-4);
}

TEST_P(GridTest, BothPrecisionsEnhanceAVolumeAlike) {
  const Array<float, 3>::Indices shape = {11, 19, 34};
  const auto pixels = normal(shape[0] * shape[1] * shape[2], 1);
  const image::EnhanceOptions options{.time = 2, .updates = 1, .rho = 1, .alpha = 0.003};
  Array<float, 3> narrow(context(), shape);
  Array<double, 3> wide(context(), shape);
  image::enhance<float>(context(), upload<float, 3>(pixels, shape).view(), narrow.view(), options);
  image::enhance<double>(context(), upload<double, 3>(pixels, shape).view(), wide.view(), options);
  expect_close(download(narrow), download(wide), 1e-3);
  const auto energy = [](const std::vector<double>& values) {
    return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  };
  EXPECT_LT(energy(download(wide)), energy(pixels) / 2);
}

TEST_P(GridTest, AbsentPixelsLeaveTheOthersConstant) {
  constexpr index_t kSide = 24;
  std::vector<double> pixels(kSide * kSide, 200);
  std::array<bool, kSide * kSide> present{};
  for (std::size_t i = 0; i < present.size(); ++i) {
    present[i] = i % 7 != 0 && i > 3 * kSide;
    pixels[i] = present[i] ? pixels[i] : -9999;
  }
  Array<bool, 2> mask(context(), {kSide, kSide});
  mask.upload(context(), present.data());
  Array<float, 2> out(context(), {kSide, kSide});
  image::enhance<float>(context(), upload<float, 2>(pixels, {kSide, kSide}).view(), out.view(),
                        {.kind = image::Enhancement::kEdge, .present = mask.view()});
  EXPECT_EQ(download(out), pixels);
}

TEST_P(GridTest, DistancesAndPathsFollowAConstantMetric) {
  constexpr index_t kSide = 41;
  // Its inverse is the sum of e e^T over (1, 0), (0, 1) and (1, 1).
  const auto matrix = upload<float, 1>({2 / 3.0, -1 / 3.0, -1 / 3.0, 2 / 3.0}, {4});
  const View<const float, 4> metric(matrix.data(), {kSide, kSide, 2, 2}, {0, 0, 2, 1});
  Array<std::int64_t, 2> sources(context(), {1, 2});
  sources.upload(context(), std::vector<std::int64_t>{0, 0}.data());
  Array<float, 2> distance(context(), {kSide, kSide});
  geodesic::distance<float>(context(), metric, sources.view(), distance.view(), {.spacing = {0.5}});
  EXPECT_NEAR(download(distance).back(), 20 * std::sqrt(2 / 3.0), 0.5);  // Within a spacing.

  const auto tips = upload<double, 2>({40, 40, 0, 0}, {2, 2});
  const auto found = geodesic::paths<float>(context(), distance.view(), metric, tips.view(), {0.5});
  ASSERT_EQ(found.starts.size(), 3);
  EXPECT_EQ(found.starts[2] - found.starts[1], 1);
  const auto points = download(found.points);
  for (index_t i = 0; i < found.starts[1]; ++i) {
    EXPECT_NEAR(points[2 * i], points[2 * i + 1], 0.01);
  }
  EXPECT_EQ(points[2 * found.starts[1] - 1], 0);
}

TEST_P(GridTest, ATimeAlongARowHasTheGradientOfItsSteps) {
  const auto cost = upload<double, 2>({1, 2, 3, 4}, {1, 4});
  const auto source = upload<double, 2>({0, 0}, {1, 2});
  const auto at = upload<double, 2>({0, 2}, {1, 2});
  const auto grad = upload<double, 1>({1}, {1});
  const geodesic::Options options{.spacing = {0.5}, .order = 1, .at = at.view()};
  Array<double, 1> time(context(), {1});
  geodesic::Tape tape;
  geodesic::distance<double>(context(), cost.view(), source.view(), time.view(), options, &tape);
  EXPECT_NEAR(download(time)[0], 2.5, 1e-9);
  for (const geodesic::Tape& kept : {tape, geodesic::Tape()}) {
    Array<double, 2> d_cost(context(), {1, 4});
    geodesic::distance_backward<double>(context(), grad.view(), cost.view(), source.view(),
                                        {.metric = d_cost.view()}, options, kept);
    const auto found = download(d_cost);
    for (int i = 0; i < 4; ++i) {
      EXPECT_NEAR(found[i], i == 1 || i == 2 ? 0.5 : 0, 1e-9);
    }
  }
}

TEST_P(GridTest, ALimitKeepsTheDistancesOfARoomBehindASlit) {
  // The room's wall is too thick, and its slit too narrow, for the offsets of a current.
  constexpr index_t kSide = 400;
  constexpr index_t kMiddle = kSide / 2;
  constexpr double kLimit = 30;
  std::vector<double> costs(kSide * kSide);
  std::vector<double> currents;
  for (index_t i = 0; i < kSide * kSide; ++i) {
    const index_t ring = std::max(std::abs(i / kSide - kMiddle), std::abs(i % kSide - kMiddle));
    const bool is_wall = ring >= 6 && ring <= 8 && i % kSide != kMiddle;
    const double open = i % 97 == 0 ? 0.01 : 1;  // Cheap points hide how slow the front is.
    costs[i] = is_wall ? std::numeric_limits<double>::infinity() : open;
    currents.insert(currents.end(), {0.82, 0.41});
  }
  const auto cost = upload<double, 2>(costs, {kSide, kSide});
  const auto drift = upload<double, 3>(currents, {kSide, kSide, 2});
  const auto source = upload<double, 2>({kMiddle, kMiddle}, {1, 2});
  const auto solve = [&](geodesic::Options options, double limit) {
    Array<double, 2> distance(context(), {kSide, kSide});
    options.limit = limit;
    geodesic::distance<double>(context(), cost.view(), source.view(), distance.view(), options);
    return download(distance);
  };
  for (const geodesic::Options& options :
       {geodesic::Options{}, geodesic::Options{.order = 1, .drift = drift.view()}}) {
    const std::vector<double> wide = solve(options, 2 * kLimit);
    const std::vector<double> narrow = solve(options, kLimit);
    EXPECT_LT(narrow[(kMiddle + 10) * kSide + kMiddle], kLimit);
    for (index_t i = 0; i < kSide * kSide; ++i) {
      ASSERT_NEAR(std::min(narrow[i], kLimit), std::min(wide[i], kLimit), 1e-9);
    }
  }
}

TEST_P(GridTest, ASignedDistanceCarriesValuesFromItsZeroSet) {
  const auto level = upload<float, 2>({-3, -1, 1, 3}, {1, 4});
  const auto values = upload<float, 2>({0, 2, 4, 9}, {1, 4});
  const auto cost = upload<float, 1>({2}, {1});
  Array<float, 2> distance(context(), {1, 4});
  Array<float, 2> carried(context(), {1, 4});
  geodesic::signed_distance<float>(context(), level.view(), {cost.data(), {}}, distance.view(), {},
                                   {{values.view(), carried.view()}});
  EXPECT_EQ(download(distance), (std::vector<double>{-3, -1, 1, 3}));
  EXPECT_EQ(download(carried), (std::vector<double>{3, 3, 3, 3}));
}

TEST_P(GridTest, AWallCutsAFiveDimensionalGridInTwo) {
  const Array<double, 5>::Indices shape = {5, 3, 4, 3, 3};
  constexpr index_t kSlice = 108;
  std::vector<double> identity(25);
  for (int i = 0; i < 5; ++i) {
    identity[6 * i] = 1;
  }
  const auto matrix = upload<double, 1>(identity, {25});
  const View<const double, 7> metric(matrix.data(), {5, 3, 4, 3, 3, 5, 5}, {0, 0, 0, 0, 0, 5, 1});
  Array<bool, 1> slices(context(), {5});
  slices.upload(context(), std::array{false, false, true, false, false}.data());
  Array<std::int64_t, 2> sources(context(), {1, 5});
  sources.upload(context(), std::vector<std::int64_t>(5).data());
  Array<double, 5> distance(context(), shape);
  geodesic::distance<double>(context(), metric, sources.view(), distance.view(),
                             {.walls = View<const bool, 5>(slices.data(), shape, {1, 0, 0, 0, 0})});
  const auto values = download(distance);
  EXPECT_NEAR(values[kSlice], 1, 1e-9);
  for (index_t i = 0; i < std::ssize(values); ++i) {
    EXPECT_EQ(std::isfinite(values[i]), i < 2 * kSlice);
  }
}

ZONO_TEST_ON_ALL_DEVICES(GridTest);

}  // namespace
}  // namespace zono
