#include <limits>
#include <numeric>
#include <thread>

#include "device_test.hpp"
#include "reference_lattice.hpp"

namespace zono::lattice {
namespace {

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

class LatticeTest : public DeviceTest {
 protected:
  static constexpr index_t kPoints = 300;
  static constexpr index_t kQueries = 70;

  template <Real T>
  void check_filter(index_t dimension, index_t channels, float deviation, double tolerance) {
    SCOPED_TRACE(testing::Message() << "d = " << dimension << ", c = " << channels);
    const auto values = normal(kPoints * channels, 1);
    const auto positions = normal(kPoints * dimension, deviation);
    const auto queries = normal(kQueries * dimension, 2 * deviation);
    const auto on_device = upload<T, 2>(values, {kPoints, channels});
    const auto points = upload<T, 2>(positions, {kPoints, dimension});
    const auto readers = upload<T, 2>(queries, {kQueries, dimension});

    Array<T, 2> out(context(), {kPoints, channels});
    gaussian_filter<T>(context(), on_device.view(), points.view(), out.view(),
                       {.method = Method::kLattice});
    expect_close(download(out), reference::filter(values, positions, positions, dimension),
                 tolerance);

    Array<T, 2> read(context(), {kQueries, channels});
    const Lattice<T> lattice(context(), points.view());
    lattice.filter(context(), on_device.view(), read.view(), {.queries = readers.view()});
    expect_close(download(read), reference::filter(values, positions, queries, dimension),
                 tolerance);
  }
};

TEST_P(LatticeTest, MatchesItsDefinition) {
  for (const index_t dimension : {1, 2, 5, 7, 8, 16}) {
    for (const index_t channels : {1, 3, 37}) {
      const float deviation = 2.0F / static_cast<float>(dimension);
      check_filter<float>(dimension, channels, deviation, 1e-5);
      check_filter<double>(dimension, channels, deviation, 1e-10);
    }
  }
}

TEST_P(LatticeTest, MatchesItsDefinitionWithWideKeys) {
  check_filter<float>(16, 1, 4, 1e-5);
  check_filter<double>(5, 2, 1e5, 1e-10);
  check_filter<double>(16, 2, 1e6, 1e-10);
}

TEST_P(LatticeTest, FewPointsAreSummedExactly) {
  const auto values = upload<float, 2>({1, 3}, {2, 1});
  const auto positions = upload<float, 2>({0, 0, 1, 0}, {2, 2});
  Array<float, 2> out(context(), {2, 1});
  Array<float, 2> d_positions(context(), {2, 2});
  gaussian_filter<float>(context(), values.view(), positions.view(), out.view(),
                         {.normalize = false});
  gaussian_filter_backward<float>(context(), values.view(), values.view(), positions.view(),
                                  {.positions = d_positions.view()}, {.normalize = false});
  const double kernel = std::exp(-0.5);
  expect_close(download(out), {1 + 3 * kernel, 3 + kernel}, 1e-6);
  expect_close(download(d_positions), {6 * kernel, 0, -6 * kernel, 0}, 1e-5);
}

TEST_P(LatticeTest, SupportAddsVertices) {
  const auto point = upload<float, 2>({0.3, -1.2}, {1, 2});
  const auto support = upload<float, 2>({0.3, -1.2, 40, 40}, {2, 2});
  EXPECT_EQ(Lattice<float>(context(), point.view()).num_vertices(), 3);
  EXPECT_EQ(Lattice<float>(context(), point.view(), support.view()).num_vertices(), 6);
}

TEST_P(LatticeTest, GradientsMatchFiniteDifferences) {
  const auto values = upload<double, 2>(normal(2 * kPoints, 1), {kPoints, 2});
  const auto positions = normal(3 * kPoints, 1);
  const auto grad = normal(2 * kPoints, 1);
  const auto points = upload<double, 2>(positions, {kPoints, 3});
  const auto grad_on_device = upload<double, 2>(grad, {kPoints, 2});
  Array<double, 2> out(context(), {kPoints, 2});
  Array<double, 2> d_values(context(), {kPoints, 2});
  Array<double, 2> d_positions(context(), {kPoints, 3});
  const Options<double> options{.method = Method::kLattice};
  Tape<double> tape;
  gaussian_filter<double>(context(), values.view(), points.view(), out.view(), options, &tape);
  gaussian_filter_backward<double>(context(), grad_on_device.view(), values.view(), points.view(),
                                   {.values = d_values.view(), .positions = d_positions.view()},
                                   options, tape);
  EXPECT_NEAR(dot(download(d_values), download(values)), dot(grad, download(out)), 1e-10);

  const auto step = normal(3 * kPoints, 1e-8F);
  auto moved = positions;
  std::ranges::transform(positions, step, moved.begin(), std::plus());
  const double change =
      dot(grad, reference::filter(download(values), moved, moved, 3)) - dot(grad, download(out));
  EXPECT_NEAR(dot(download(d_positions), step), change, 1e-4 * std::fabs(change));

  EXPECT_EQ(refusal_of([&] {
              gaussian_filter_backward<double>(
                  context(), grad_on_device.view(), values.view(), points.view(), {},
                  {.normalize = false, .method = Method::kLattice}, tape);
            }),
            "tape was recorded with other arguments");
}

TEST_P(LatticeTest, TheGaussianGradientIsTheIdealKernels) {
  // With one source of value 1 at p, the kernel's gradient at a query q is (p - q) K(q).
  const auto one = upload<float, 2>({1}, {1, 1});
  const auto source = upload<float, 2>({0.25, 0.5}, {1, 2});
  const auto query = upload<float, 2>({0.5, -0.25}, {1, 2});
  const Options<float> options{.normalize = false,
                               .queries = query.view(),
                               .position_gradient = PositionGradient::kGaussian,
                               .method = Method::kLattice};
  Array<float, 2> out(context(), {1, 1});
  Array<float, 2> d_source(context(), {1, 2});
  Array<float, 2> d_query(context(), {1, 2});
  gaussian_filter<float>(context(), one.view(), source.view(), out.view(), options);
  gaussian_filter_backward<float>(context(), one.view(), one.view(), source.view(),
                                  {.positions = d_source.view(), .queries = d_query.view()},
                                  options);
  const double kernel = download(out)[0];
  ASSERT_GT(kernel, 0.1);
  expect_close(download(d_query), {-0.25 * kernel, 0.75 * kernel}, 1e-6);
  expect_close(download(d_source), {0.25 * kernel, -0.75 * kernel}, 1e-6);
}

TEST_P(LatticeTest, TakesAndFillsStridedViews) {
  const auto table = normal(kPoints * 3, 1);  // Three columns, each contiguous: v, x, y.
  const auto columns = upload<double, 2>(table, {3, kPoints});
  const View<const double, 2> values(columns.data(), {kPoints, 1});
  const View<const double, 2> positions(columns.data() + kPoints, {kPoints, 2}, {1, kPoints});
  Array<double, 1> backwards(context(), {kPoints});
  gaussian_filter<double>(context(), values, positions,
                          View<double, 2>(backwards.data() + kPoints - 1, {kPoints, 1}, {-1, 1}),
                          {.method = Method::kLattice});

  std::vector<double> rows;
  for (index_t i = 0; i < kPoints; ++i) {
    rows.insert(rows.end(), {table[kPoints + i], table[2 * kPoints + i]});
  }
  auto expected = reference::filter(std::span(table).first(kPoints), rows, rows, 2);
  std::ranges::reverse(expected);
  expect_close(download(backwards), expected, 1e-10);
}

TEST_P(LatticeTest, NamesTheFirstBadElementAndGoesOn) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const auto good = upload<float, 2>({1, 2, 3, 4}, {2, 2});
  const auto bad = upload<float, 2>({1, 2, kNan, 1e30}, {2, 2});
  Array<float, 2> out(context(), {2, 2});
  const auto filter = [&](const Array<float, 2>& values, const Array<float, 2>& positions,
                          const Array<float, 2>& queries) {
    return refusal_of([&] {
      gaussian_filter<float>(context(), values.view(), positions.view(), out.view(),
                             {.queries = queries.view()});
    });
  };
  EXPECT_EQ(filter(bad, good, good), "values[1, 0] is nan, but must be finite");
  EXPECT_TRUE(filter(good, bad, good).starts_with("positions[1, 0] is nan"));
  EXPECT_TRUE(filter(good, good, bad).starts_with("queries[1, 0] is nan"));
  EXPECT_EQ(filter(good, good, good), "nothing was thrown");
}

// With a stream each: compute-sanitizer's racecheck loses track of any program whose threads launch
// into one stream at once. The Python tests do that.
TEST_P(LatticeTest, ThreadsShareALattice) {
  const auto values = normal(kPoints, 1);
  const auto positions = normal(2 * kPoints, 3);
  const auto on_device = upload<double, 2>(values, {kPoints, 1});
  const Lattice<double> lattice(context(), upload<double, 2>(positions, {kPoints, 2}).view());
  const auto expected = reference::filter(values, positions, positions, 2);
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const OwnContext own(context().device);
      Array<double, 2> out(own.get(), {kPoints, 1});
      lattice.filter(own.get(), on_device.view(), out.view());
      expect_close(download(out), expected, 1e-10);
    });
  }
}

ZONO_TEST_ON_ALL_DEVICES(LatticeTest);

}  // namespace
}  // namespace zono::lattice
