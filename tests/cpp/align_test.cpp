#include <cmath>
#include <optional>

#include "device_test.hpp"

namespace zono::align {
namespace {

class AlignTest : public DeviceTest {
 protected:
  static constexpr index_t kCount = 600;

  /// A sheet with waves of that height, and the same after a quarter turn and a shift.
  std::array<Array<double, 2>, 2> sheets(double height) {
    const auto xs = normal(kCount, 1);
    const auto ys = normal(kCount, 0.7F);
    std::vector<double> source;
    std::vector<double> target;
    for (index_t i = 0; i < kCount; ++i) {
      const double z = height * (std::sin(2 * xs[i]) * std::cos(ys[i] + 0.5) + 0.3 * ys[i] * ys[i]);
      source.insert(source.end(), {xs[i], ys[i], z});
      target.insert(target.end(), {5 - ys[i], xs[i], z - 2});
    }
    return {upload<double, 2>(source, {kCount, 3}), upload<double, 2>(target, {kCount, 3})};
  }

  static std::vector<double> truth() { return {0, -1, 0, 5, 1, 0, 0, 0, 0, 0, 1, -2, 0, 0, 0, 1}; }
};

TEST_P(AlignTest, FindsAQuarterTurnOfAWavySheet) {
  const auto [source, target] = sheets(1);
  Array<double, 2> transform(context(), {4, 4});
  const Alignment found = rigid<double>(context(), source.view(), target.view(), transform.view());
  expect_close(download(transform), truth(), 1e-6);
  EXPECT_TRUE(found.success);
  EXPECT_NEAR(found.score, 1, 1e-9);
}

TEST_P(AlignTest, RefinesAGuessOnACloud) {
  const auto [source, target] = sheets(1);
  std::vector<double> numbers = truth();
  numbers[3] += 0.1;
  const auto guess = upload<double, 2>(numbers, {4, 4});
  Array<double, 2> transform(context(), {4, 4});
  const Cloud cloud(context(), target.view());
  const Alignment found =
      refine<double>(context(), source.view(), cloud, guess.view(), transform.view());
  expect_close(download(transform), truth(), 1e-6);
  EXPECT_EQ(found.overlap, 1);
}

TEST_P(AlignTest, RefusesAPlaneUnlessUnchecked) {
  const auto clouds = sheets(0);
  const auto plane = clouds[0].view();
  Array<double, 2> transform(context(), {4, 4});
  EXPECT_THROW(rigid<double>(context(), plane, plane, transform.view()), AlignmentError);
  const Alignment found =
      refine<double>(context(), plane, plane, std::nullopt, transform.view(), {.check = false});
  EXPECT_EQ(found.reason, Reason::kSliding);
}

ZONO_TEST_ON_ALL_DEVICES(AlignTest);

}  // namespace
}  // namespace zono::align
