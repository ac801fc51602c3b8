#include <cmath>
#include <numeric>
#include <vector>

#include "device_test.hpp"

namespace zono {
namespace {

using optimize::Model;
using optimize::Symbol;
using optimize::Symbols;

class Fitting : public DeviceTest {
 protected:
  /// One curve of two parameters, with x = 0, 1, 2, ...
  template <Real T>
  struct Problem {
    Array<T, 1> x;
    Array<T, 1> y;
    Array<T, 1> start;
    Array<T, 1> reals;
    Array<index_t, 1> counts;

    optimize::Curves<T> curves() const { return {y.view(), start.view(), x.view()}; }

    optimize::Fit<T> fit() {
      T* at = reals.data();
      index_t* count = counts.data();
      return {{{at, {2}}, {at + 2, {}}, {count, {}}, {count + 1, {}}, {count + 2, {}}},
              {at + 5, {2, 2}},
              {at + 3, {2}}};
    }
  };

  template <Real T>
  Problem<T> problem_of(const std::vector<double>& y) const {
    std::vector<double> x(y.size());
    std::iota(x.begin(), x.end(), 0);
    return {upload<T, 1>(x, {std::ssize(x)}),
            upload<T, 1>(y, {std::ssize(y)}),
            upload<T, 1>({1, 1}, {2}),
            {context(), {9}},
            {context(), {3}}};
  }
};

const Model kLine(2, [](const Symbol& x, const Symbols& p) { return p[0] + p[1] * x; });

TEST_P(Fitting, ALineHasTheErrorsAndGradientsOfRegression) {
  auto problem = problem_of<double>({1, 4, 4});
  const optimize::Fit<double> fit = problem.fit();
  optimize::curve_fit(context(), kLine, problem.curves(), fit);
  expect_close(download(problem.reals),
               {1.5, 1.5, 1.5, std::sqrt(1.25), std::sqrt(0.75), 1.25, -0.75, -0.75, 0.75}, 1e-12);

  const auto seeds = upload<double, 1>({0, 1, 10}, {3});
  Array<double, 1> d_y(context(), {3});
  optimize::curve_fit_backward<double>(
      context(), kLine, problem.curves(),
      {fit.x, fit.status, {seeds.data(), {2}}, {seeds.data() + 2, {}}}, d_y.view());
  expect_close(download(d_y), {-0.5 - 10, 20, 0.5 - 10}, 1e-10);
}

TEST_P(Fitting, CurvesOfAllLengthsGiveBackTheirParameters) {
  for (const int samples : {9, 100, 3000, 5000, 40000}) {
    const Model decay(
        2, [&](const Symbol& x, const Symbols& p) { return p[0] * exp(-x / samples / p[1]); });
    std::vector<double> y(samples);
    for (int i = 0; i < samples; ++i) {
      y[i] = i == 1 ? NAN : 3 * std::exp(-2.0 * i / samples);
    }
    auto problem = problem_of<float>(y);
    optimize::curve_fit(context(), decay, problem.curves(), problem.fit());
    const std::vector<double> found = download(problem.reals);
    expect_close({found[0], found[1]}, {3, 0.5}, 1e-5);
  }
}

TEST_P(Fitting, AModelMayConvolveAndSum) {
  const Model model(2, [](const Symbol& x, const Symbols& p) {
    const Symbol line = p[0] + p[1] * x;
    return cumsum(slice(convolve(line, Symbol(std::vector{1.0, -1.0})), 0, 40)) + sum(line) / 40;
  });
  std::vector<double> y(40);
  for (int i = 0; i < 40; ++i) {
    y[i] = 4 + 3 * (i + 19.5);
  }
  auto problem = problem_of<double>(y);
  optimize::curve_fit(context(), model, problem.curves(), problem.fit());
  const std::vector<double> found = download(problem.reals);
  expect_close({found[0], found[1]}, {2, 3}, 1e-10);
}

TEST_P(Fitting, AModelThatReadsBeyondItsInputsIsRefused) {
  auto problem = problem_of<double>({1, 2, 3});
  const auto refusal = [&](const Model& model) {
    return refusal_of(
        [&] { optimize::curve_fit(context(), model, problem.curves(), problem.fit()); });
  };
  EXPECT_EQ(refusal({3, [](const Symbol&, const Symbols& p) { return p[2]; }}),
            "the model reads parameter 2, but there are 2");
  EXPECT_EQ(refusal({2, [](const Symbol& x, const Symbols&) { return slice(x, 1, 3); }}),
            "the model's step \"view 0 : 1 3 1\" does not suit its operands");
}

ZONO_TEST_ON_ALL_DEVICES(Fitting);

}  // namespace
}  // namespace zono
