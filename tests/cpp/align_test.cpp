#include <cmath>

#include "device_test.hpp"

namespace zono::align {
namespace {

using AlignTest = DeviceTest;

TEST_P(AlignTest, FindsAQuarterTurnOfAWavySheet) {
  constexpr index_t kCount = 200;
  const auto xs = normal(kCount, 1);
  const auto ys = normal(kCount, 0.7F);
  std::vector<double> source;
  std::vector<double> target;
  for (index_t i = 0; i < kCount; ++i) {
    const double z = std::sin(2 * xs[i]) * std::cos(ys[i] + 0.5) + 0.3 * ys[i] * ys[i];
    source.insert(source.end(), {xs[i], ys[i], z});
    target.insert(target.end(), {5 - ys[i], xs[i], z - 2});
  }
  Array<double, 2> transform(context(), {4, 4});
  const double score =
      rigid<double>(context(), upload<double, 2>(source, {kCount, 3}).view(),
                    upload<double, 2>(target, {kCount, 3}).view(), transform.view());
  expect_close(download(transform), {0, -1, 0, 5, 1, 0, 0, 0, 0, 0, 1, -2, 0, 0, 0, 1}, 1e-6);
  EXPECT_NEAR(score, 1, 1e-9);
}

ZONO_TEST_ON_ALL_DEVICES(AlignTest);

}  // namespace
}  // namespace zono::align
