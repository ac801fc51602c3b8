#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "device_test.hpp"

namespace zono {
namespace {

double angle_between(const double* p, const double* q) {
  double dot = 0;
  double p_square = 0;
  double q_square = 0;
  for (int i = 0; i < 4; ++i) {
    dot += p[i] * q[i];
    p_square += p[i] * p[i];
    q_square += q[i] * q[i];
  }
  return 2 * std::acos(std::min(std::abs(dot) / std::sqrt(p_square * q_square), 1.0));
}

class So3 : public DeviceTest {
 protected:
  static constexpr index_t kQueries = 70;

  /// Each query's distances to the rows, ascending.
  std::vector<double> sorted_table(const Array<float, 2>& q, const Array<float, 2>& rows,
                                   const so3::Convention& convention) const {
    Array<float, 2> table(context(), {kQueries, rows.extent(0)});
    so3::cdist<float>(context(), q.view(), rows.view(), table.view(), {.convention = convention});
    std::vector<double> sorted = download(table);
    for (auto line = sorted.begin(); line != sorted.end(); line += rows.extent(0)) {
      std::sort(line, line + rows.extent(0));
    }
    return sorted;
  }

  /// Adds the rows in three steps, which leave two parts and a tail.
  void expect_exact(const std::vector<double>& numbers, const so3::Convention& convention) {
    const index_t count = std::ssize(numbers) / 4;
    const auto rows = upload<float, 2>(numbers, {count, 4});
    const auto q = upload<float, 2>(normal(4 * kQueries, 1), {kQueries, 4});
    so3::Index<float> index(context(), {rows.data(), {count - 110, 4}}, convention);
    index.add(context(), {rows.data() + 4 * (count - 110), {100, 4}});
    index.add(context(), {rows.data() + 4 * (count - 10), {10, 4}});
    const std::vector<double> table = sorted_table(q, rows, convention);

    for (const index_t k : {index_t{1}, index_t{5}, index_t{40}, count}) {
      Array<float, 2> distances(context(), {kQueries, k});
      Array<index_t, 2> indices(context(), {kQueries, k});
      index.query(context(), q.view(), distances.view(), indices.view());
      const std::vector<double> found = download(distances);
      for (index_t i = 0; i < kQueries * k; ++i) {
        ASSERT_NEAR(found[i], table[i / k * count + i % k], 2e-6) << "k = " << k;
      }
    }
    for (const double radius : {0.3, 4.0}) {
      std::vector<double> within = table;
      std::erase_if(within, [&](double angle) { return angle > radius; });
      expect_close(download(index.query_radius(context(), q.view(), radius).distances), within,
                   2e-6);
    }
  }
};

TEST_P(So3, DistancesBroadcastAndPullBack) {
  const std::vector<double> p = normal(4 * 33, 1);
  const std::vector<double> q = normal(4, 1);
  const auto many = upload<double, 2>(p, {33, 4});
  const auto one = upload<double, 1>(q, {4});
  Array<double, 1> angles(context(), {33});
  so3::distance<double>(context(), many.view(), one.view(), angles.view());
  Array<double, 2> table(context(), {1, 33});
  so3::cdist<double>(context(), {one.data(), {1, 4}}, many.view(), table.view());
  Array<double, 1> gradient(context(), {4});
  so3::distance_backward<double>(context(), upload<double, 1>(std::vector(33, 1.0), {33}).view(),
                                 many.view(), one.view(), std::nullopt, gradient.view());

  std::vector<double> expected;
  std::vector<double> slopes(4);
  for (int row = 0; row < 33; ++row) {
    expected.push_back(angle_between(&p[4 * row], q.data()));
    for (int axis = 0; axis < 4; ++axis) {
      std::vector<double> moved = q;
      moved[axis] += 1e-7;
      slopes[axis] += (angle_between(&p[4 * row], moved.data()) - expected.back()) / 1e-7;
    }
  }
  expect_close(download(angles), expected, 1e-13);
  expect_close(download(table), expected, 1e-13);
  expect_close(download(gradient), slopes, 1e-4);
}

TEST_P(So3, BoxesAndTheirChildren) {
  const auto q = upload<float, 1>({0, 0, 0, 1}, {4});
  const auto lower = upload<float, 1>({0.6, 0, 0, 0}, {4});
  const auto upper = upload<float, 1>({1, 0.2, 0.2, 1}, {4});
  Array<float, 1> out(context(), {17});
  so3::box_distance<float>(context(), q.view(), lower.view(), upper.view(), {out.data(), {}});
  so3::child_distances<float>(context(), q.view(), lower.view(), upper.view(),
                              {out.data() + 1, {16}});
  const std::vector<double> found = download(out);
  EXPECT_NEAR(found[0], 2 * std::asin(0.6), 1e-5);
  EXPECT_EQ(found[1], std::numeric_limits<double>::infinity());
  EXPECT_NEAR(found[1 + 9], 2 * std::asin(0.8), 1e-5);
}

TEST_P(So3, TheIndexIsExactOnEvenRows) { expect_exact(normal(4 * 1500, 1), {}); }

TEST_P(So3, TheIndexIsExactWithSymmetry) {
  expect_exact(normal(4 * 1500, 1), {so3::Symmetry("D3"), so3::Side::kLeft});
}

TEST_P(So3, TheIndexIsExactOnClusters) {
  std::vector<double> rows = normal(4 * 1500, 0.01F);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = (i % 40 < 4 ? 0 : rows[i]) + static_cast<double>(i % 3);
  }
  expect_exact(rows, {});
}

TEST(So3OnTheHost, RowsAddedOneByOneAreFoundAndSaved) {
  constexpr index_t kCount = 3000;
  const Context host;
  std::mt19937 random(1);
  std::vector<float> rows(4 * kCount);
  std::ranges::generate(rows, [&] { return std::normal_distribution<float>()(random); });
  so3::Index<float> index(host);
  for (index_t i = 0; i < kCount; ++i) {
    index.add(host, {&rows[4 * i], {4}});
    float distance = 1;
    index_t found = -1;
    index.query(host, {&rows[4 * (i / 2)], {4}}, {&distance, {1}}, {&found, {1}});
    ASSERT_EQ(found, i / 2);
    ASSERT_EQ(distance, 0);
  }
  const so3::Index<float> fresh(host, {rows.data(), {kCount, 4}});
  EXPECT_TRUE(std::ranges::equal(index.save(host).span(), fresh.save(host).span()));
}

TEST_P(So3, ARefusedAddChangesNothing) {
  so3::Index<double> index(context());
  const auto rows = upload<double, 2>({0, 0, 0, 1, 0, 0, 0, 0}, {2, 4});
  EXPECT_EQ(refusal_of([&] { index.add(context(), rows.view()); }),
            "rotations[1, 0] is 0, but a quaternion must be finite and not all zero");
  EXPECT_EQ(index.size(), 0);
  index.add(context(), {rows.data(), {4}});
  expect_close(download(index.save(context())), {0, 0, 0, 1}, 0);
}

TEST_P(So3, RefusesPoseMatricesOfAnyStrides) {
  std::vector<double> numbers = normal(5 * 16, 1);
  const std::vector<double> pose = {0, -1, 0, 7, 1, 0, 0, 8, 0, 0, 1, 9, 0, 0, 0, 1};
  std::ranges::copy_backward(pose, numbers.end());
  const auto poses = upload<float, 3>(numbers, {5, 4, 4});
  const View<const float, 3> transposed(poses.data(), {5, 4, 4}, {16, 1, 4});
  const View<const float, 3> others(poses.data(), {4, 4, 4});
  Array<float, 2> angles(context(), {5, 4});
  const auto measure = [&] {
    so3::distance<float>(context(), transposed, transposed, angles.view());
  };
  EXPECT_TRUE(refusal_of(measure).starts_with("p of shape (5, 4, 4) holds pose matrices"));
  EXPECT_NO_THROW(
      so3::distance<float>(context(), others, others, View<float, 2>(angles.data(), {4, 4})));
}

ZONO_TEST_ON_ALL_DEVICES(So3);

}  // namespace
}  // namespace zono
