#include <cstdint>
#include <numeric>

#include "device_test.hpp"

namespace zono::voronoi {
namespace {

class VoronoiTest : public DeviceTest {
 protected:
  static constexpr index_t kCount = 403;  // More than a block, and not whole warps.

  /// B B^T + 0.1 I. Every third has axes of very different scales, which takes the other reduction.
  std::vector<double> random_matrices(int d) {
    const auto factors = normal(kCount * d * d, 1);
    std::vector<double> matrices;
    for (index_t n = 0; n < kCount; ++n) {
      const double* factor = &factors[n * d * d];
      for (int i = 0; i < d; ++i) {
        for (int j = 0; j < d; ++j) {
          const double* row = factor + i * d;
          const double entry = std::inner_product(row, row + d, factor + j * d, i == j ? 0.1 : 0);
          matrices.push_back(n % 3 == 0 ? std::ldexp(entry, -i - j) : entry);
        }
      }
    }
    return matrices;
  }

  template <Real T>
  void expect_round_trip(int d, double tolerance) {
    const auto given = random_matrices(d);
    Array<T, 2> weights(context(), {kCount, num_weights(d)});
    Array<std::int32_t, 3> offsets(context(), {kCount, num_weights(d), d});
    Array<T, 3> sums(context(), {kCount, d, d});
    decompose<T>(context(), upload<T, 3>(given, {kCount, d, d}).view(), weights.view(),
                 offsets.view());
    reconstruct<T>(context(), weights.view(), offsets.view(), sums.view());
    EXPECT_GE(std::ranges::min(download(weights)), 0);
    expect_close(download(sums), given, tolerance);
  }
};

TEST_P(VoronoiTest, TheStencilsSumToTheMatrices) {
  for (int d = 1; d <= kMaxDimension; ++d) {
    expect_round_trip<float>(d, 1e-5);
    expect_round_trip<double>(d, 1e-13);
  }
}

TEST_P(VoronoiTest, TheGradientOfTheSumOfWeightsGivesTheObjective) {
  for (int d = 1; d <= kMaxDimension; ++d) {
    const auto given = random_matrices(d);
    const auto matrices = upload<double, 3>(given, {kCount, d, d});
    Array<std::int32_t, 3> basis(context(), {kCount, d, d});
    Array<std::int64_t, 1> vertex(context(), {kCount});
    Array<double, 1> objective(context(), {kCount});
    reduce<double>(context(), matrices.view(), {basis.view(), vertex.view(), objective.view()});

    const auto two = upload<double, 1>({2}, {1});
    Array<double, 3> forms(context(), {kCount, d, d});
    decompose_backward<double>(context(),
                               View<const double, 2>(two.data(), {kCount, num_weights(d)}, {0, 0}),
                               matrices.view(), forms.view());
    const auto entries = download(forms);
    std::vector<double> traces(kCount);
    for (std::size_t i = 0; i < given.size(); ++i) {
      traces[i / d / d] += given[i] * entries[i];
    }
    expect_close(download(objective), traces, 1e-10);
  }
}

TEST_P(VoronoiTest, WritesIntoPartsOfArrays) {
  const auto given = random_matrices(3);
  const auto matrices = upload<float, 3>(given, {kCount, 3, 3});
  Array<float, 1> memory(context(), {kCount * 6 + 1});
  const View<float, 2> unaligned(memory.data() + 1, {kCount, 6});
  Array<std::int32_t, 3> geometry_first(context(), {3, 6, kCount});
  const View<std::int32_t, 3> offsets(geometry_first.data(), {kCount, 6, 3},
                                      {1, kCount, 6 * kCount});
  decompose<float>(context(), matrices.view(), unaligned, offsets);

  Array<float, 3> sums(context(), {kCount, 3, 3});
  reconstruct<float>(context(), unaligned, offsets, sums.view());
  expect_close(download(sums), given, 1e-5);
}

TEST_P(VoronoiTest, NamesTheFirstBadMatrix) {
  for (int d = 1; d <= kMaxDimension; ++d) {
    auto given = random_matrices(d);
    Array<double, 2> weights(context(), {kCount, num_weights(d)});
    Array<std::int32_t, 3> offsets(context(), {kCount, num_weights(d), d});
    const auto call = [&] {
      decompose<double>(context(), upload<double, 3>(given, {kCount, d, d}).view(), weights.view(),
                        offsets.view());
    };
    given[300 * d * d] = given[400 * d * d] = -1;
    try {
      call();
      ADD_FAILURE() << "nothing was thrown";
    } catch (const NotPositiveDefiniteError& error) {
      EXPECT_EQ(error.index(), 300);
    }
    if (d > 1) {
      given[40 * d * d + 1] += 99;
      given[90 * d * d + d] += 99;
      EXPECT_TRUE(refusal_of(call).starts_with("matrices[40] is not symmetric"));
    }
    given[7 * d * d] = NAN;
    EXPECT_EQ(refusal_of(call), "matrices[7, 0, 0] is nan, but must be finite");
  }
}

ZONO_TEST_ON_ALL_DEVICES(VoronoiTest);

}  // namespace
}  // namespace zono::voronoi
