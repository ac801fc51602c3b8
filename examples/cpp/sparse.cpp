// Cools a rod by implicit Euler steps, on the GPU if there is one: one factor, many solves.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <numbers>
#include <utility>
#include <vector>
#include <zono/zono.hpp>

namespace {

template <class T>
zono::Array<T, 1> uploaded(const zono::Context& context, const std::vector<T>& items) {
  zono::Array<T, 1> array(context, {std::ssize(items)});
  array.upload(context, items.data());
  return array;
}

}  // namespace

int main() try {
  constexpr int kPoints = 999;
  constexpr int kSteps = 20;
  constexpr double kTimeStep = 5000;
  constexpr double kAngle = std::numbers::pi / (kPoints + 1);

  // The lower triangle of I - time step * (second differences), by rows.
  std::vector<std::int32_t> starts = {0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;
  std::vector<double> heat;
  for (int i = 0; i < kPoints; ++i) {
    if (i > 0) {
      columns.push_back(i - 1);
      values.push_back(-kTimeStep);
    }
    columns.push_back(i);
    values.push_back(1 + 2 * kTimeStep);
    starts.push_back(static_cast<std::int32_t>(columns.size()));
    heat.push_back(std::sin((i + 1) * kAngle));
  }

  using namespace zono::sparse;
  const zono::Context context{.device = zono::devices().back()};
  const auto outer = uploaded(context, starts);
  const auto inner = uploaded(context, columns);
  const auto entries = uploaded(context, values);
  const Pattern<std::int32_t> pattern{Format::kCsr, kPoints, outer.view(), inner.view(),
                                      Triangle::kLower};
  const Factor factor(context, Matrix(context, pattern, entries.view()));

  auto now = uploaded(context, heat);
  zono::Array<double, 1> next(context, {kPoints});
  for (int step = 0; step < kSteps; ++step) {
    factor.solve<double>(context, now.view(), next.view());
    std::swap(now, next);
  }
  now.download(context, heat.data());

  const double middle = heat[kPoints / 2];
  const double exact = std::pow(1 + 2 * kTimeStep * (1 - std::cos(kAngle)), -kSteps);
  std::cout << "On " << context.device.name() << ", the middle cooled to " << middle
            << "; it should be " << exact << ".\n";
  return std::abs(middle - exact) < 1e-9 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
