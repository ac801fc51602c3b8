#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "device_test.hpp"

namespace zono {
namespace {

using Poses = DeviceTest;

constexpr double kPi = std::numbers::pi;

TEST_P(Poses, AnglesAndAMatrixOfOneTurnAgree) {
  const auto angles = upload<double, 1>({0, 90, 90}, {3});
  const auto matrix = upload<double, 2>({0, -1, 0, 0, 0, -1, 1, 0, 0}, {3, 3});
  Array<double, 1> p(context(), {4});
  Array<double, 1> q(context(), {4});
  Array<double, 1> between(context(), {4});
  so3::from_euler<double>(context(), angles.view(), p.view(), {.axes = "ZXZ", .degrees = true});
  so3::from_matrix<double>(context(), matrix.view(), q.view());
  so3::relative<double>(context(), p.view(), q.view(), between.view());
  EXPECT_NEAR(std::abs(download(p)[0]), 0.5, 1e-15);
  EXPECT_NEAR(std::abs(download(between)[3]), 1, 1e-15);
}

TEST_P(Poses, TheDistanceAddsShiftAndWeightedAngle) {
  const auto p = upload<double, 2>({3, 4, 0, 0, 0, 1, 1}, {1, 7});
  const auto q = upload<double, 2>({1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}, {4, 4});
  Array<double, 1> out(context(), {1});
  se3::distance<double>(context(), p.view(), q.view(), out.view(), {.weight = 2});
  expect_close(download(out), {5 + kPi}, 1e-14);
}

/// The `k` least of each of the table's rows.
std::vector<double> least_of(std::vector<double> table, index_t width, index_t k) {
  std::vector<double> least;
  for (auto row = table.begin(); row != table.end(); row += width) {
    std::sort(row, row + width);
    least.insert(least.end(), row, row + k);
  }
  return least;
}

TEST_P(Poses, AGrownIndexIsExact) {
  constexpr index_t kRows = 900;
  constexpr index_t kQueries = 40;
  const se3::Options options = {.weight = 3, .symmetry = so3::Symmetry("D2")};
  const auto rows = upload<float, 2>(normal(7 * kRows, 1), {kRows, 7});
  const auto q = upload<float, 3>(normal(7 * kQueries, 1), {kQueries, 1, 7});
  se3::Index<float> index(context(), View<const float, 2>(rows.data(), {800, 7}), options);
  index.add(context(), View<const float, 2>(rows.data() + 7 * index.size(), {90, 7}));
  index.add(context(), View<const float, 2>(rows.data() + 7 * index.size(), {10, 7}));

  Array<float, 2> table(context(), {kQueries, kRows});
  se3::distance<float>(context(), q.view(), rows.view(), table.view(), options);
  Array<float, 3> distances(context(), {kQueries, 1, 5});
  Array<index_t, 3> indices(context(), {kQueries, 1, 5});
  index.query(context(), q.view(), distances.view(), indices.view());
  const std::vector<double> all = download(table);
  expect_close(download(distances), least_of(all, kRows, 5), 1e-5);
  EXPECT_EQ(index.query_radius(context(), q.view(), 3).indices.size(),
            std::ranges::count_if(all, [](double distance) { return distance <= 3; }));
}

TEST_P(Poses, AnIndexWithTwoSidesIsExact) {
  constexpr index_t kRows = 900;
  constexpr index_t kQueries = 40;
  const so3::Convention sides = {.symmetry = so3::Symmetry("O"),
                                 .other_symmetry = so3::Symmetry("D3")};
  const auto rows = upload<float, 2>(normal(4 * kRows, 1), {kRows, 4});
  const auto q = upload<float, 2>(normal(4 * kQueries, 1), {kQueries, 4});
  Array<float, 2> table(context(), {kQueries, kRows});
  so3::cdist<float>(context(), q.view(), rows.view(), table.view(), {.convention = sides});
  Array<float, 2> distances(context(), {kQueries, 3});
  Array<index_t, 2> indices(context(), {kQueries, 3});
  const so3::Index<float> index(context(), rows.view(), sides);
  index.query(context(), q.view(), distances.view(), indices.view());
  expect_close(download(distances), least_of(download(table), kRows, 3), 2e-6);
}

ZONO_TEST_ON_ALL_DEVICES(Poses);

}  // namespace
}  // namespace zono
