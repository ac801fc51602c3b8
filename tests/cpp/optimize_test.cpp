#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "device_test.hpp"

namespace zono {
namespace {

/// A valley with its lowest point where all variables equal the data, and a kink there.
const optimize::Objective kValley = {R"(
  real objective(const real* x, int n, GLOBAL const real* data) {
    real sum = fabs(x[0] - data[0]);
    for (int i = 1; i < n; ++i) sum += i * (x[i] - x[i - 1]) * (x[i] - x[i - 1]);
    return sum;
  })"};

class Optimize : public DeviceTest {
 protected:
  static constexpr index_t kCount = 19;

  /// Problem i has the data i, and all start at 0.5.
  struct Batch {
    Array<double, 1> start;
    Array<double, 2> data;
    Array<double, 2> x;
    Array<double, 1> fun;
    Array<index_t, 1> counts;

    optimize::Problems<double> problems() const { return {start.view(), data.view()}; }

    optimize::Result<double> result() {
      const auto part = [&](int i) {
        return View<index_t, 1>(counts.data() + i * kCount, {kCount});
      };
      return {x.view(), fun.view(), part(0), part(1), part(2)};
    }
  };

  Batch make_batch(index_t n) const {
    std::vector<double> data(kCount);
    std::iota(data.begin(), data.end(), 0);
    return {upload<double, 1>(std::vector(n, 0.5), {n}),
            upload<double, 2>(data, {kCount, 1}),
            {context(), {kCount, n}},
            {context(), {kCount}},
            {context(), {3 * kCount}}};
  }

  void expect_at_data(const Batch& batch, double tolerance) const {
    const std::vector<double> x = download(batch.x);
    for (index_t i = 0; i < std::ssize(x); ++i) {
      const index_t problem = i / batch.x.extent(1);
      ASSERT_NEAR(x[i], problem, tolerance) << "at " << i;
    }
  }
};

TEST_P(Optimize, EveryWayToShareAProblem) {
  using enum optimize::Method;
  for (const auto& [n, method] :
       {std::pair(2, kChazanMiranker), {3, kAuto}, {5, kAuto}, {17, kAuto}}) {
    Batch batch = make_batch(n);
    optimize::minimize<double>(context(), kValley, batch.problems(), batch.result(),
                               {.method = method, .target = 1e-6});
    expect_at_data(batch, 0.01);
  }
}

TEST_P(Optimize, HistoryAndCallbackWithinBounds) {
  Batch batch = make_batch(3);
  optimize::Problems<double> problems = batch.problems();
  const auto upper = upload<double, 1>({4}, {1});
  problems.upper = upper.view();
  int calls = 0;
  const optimize::History<double> history = optimize::minimize<double>(
      context(), kValley, problems, batch.result(), {.method = optimize::Method::kChazanMiranker},
      {.history = true, .callback = [&] { return ++calls == 7; }});
  ASSERT_EQ(history.fun.extent(1), 8);
  const std::vector<double> values = download(history.fun);
  const std::vector<double> last = download(batch.fun);
  for (index_t i = 0; i < kCount; ++i) {
    EXPECT_EQ(values[8 * i], std::abs(0.5 - static_cast<double>(i)));
    EXPECT_EQ(values[8 * i + 7], last[i]);
  }
  EXPECT_LE(std::ranges::max(download(history.x)), 4);
}

TEST_P(Optimize, ACallableInABracket) {
  Batch batch = make_batch(1);
  const auto bracket = upload<double, 1>({30, -1}, {2});
  optimize::Result<double> result = batch.result();
  result.x = {batch.x.data(), {kCount}};
  const auto parabola = [&](View<const double, 2> x, View<const double, 2> data,
                            View<double, 1> values) {
    std::vector<double> points(x.extent(0));
    std::vector<double> centres(x.extent(0));
    const std::size_t bytes = points.size() * sizeof(double);
    transfer(context(), x.data(), points.data(), bytes);
    transfer(context(), data.data(), centres.data(), bytes);
    std::ranges::transform(points, centres, points.begin(),
                           [](double point, double centre) { return std::cosh(point - centre); });
    transfer(context(), points.data(), values.data(), bytes);
  };
  optimize::minimize_scalar<double>(context(), parabola, {bracket.view(), batch.data.view()},
                                    result);
  expect_at_data(batch, 1e-6);
}

TEST_P(Optimize, ErrorsReachTheCaller) {
  Batch batch = make_batch(2);
  EXPECT_THROW(optimize::minimize<double>(context(), optimize::Objective{"no C"}, batch.problems(),
                                          batch.result()),
               CompileError);
  const auto failing = [](auto /*x*/, auto /*data*/, auto /*values*/) {
    throw std::range_error("");
  };
  EXPECT_THROW(optimize::minimize<double>(context(), failing, batch.problems(), batch.result()),
               std::range_error);
}

ZONO_TEST_ON_ALL_DEVICES(Optimize);

}  // namespace
}  // namespace zono
