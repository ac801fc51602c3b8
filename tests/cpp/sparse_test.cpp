#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "device_test.hpp"

namespace zono::sparse {
namespace {

/// Coordinates and values on the host.
struct Triplets {
  int size = 0;
  std::vector<std::int32_t> rows{};
  std::vector<std::int32_t> columns{};
  std::vector<double> values{};

  void add(int row, int column, double value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  }

  std::vector<double> times(const std::vector<double>& x) const {
    const std::size_t width = x.size() / size;
    std::vector<double> product(x.size());
    for (std::size_t entry = 0; entry < values.size(); ++entry) {
      for (std::size_t c = 0; c < width; ++c) {
        product[rows[entry] * width + c] += values[entry] * x[columns[entry] * width + c];
      }
    }
    return product;
  }
};

/// The Dirichlet Laplacian on a cube, with point i in the row i times `shuffle`.
Triplets cube(int side, int shuffle = 1) {
  Triplets matrix{.size = side * side * side};
  const auto row = [&](int point) { return point * shuffle % matrix.size; };
  for (int point = 0; point < matrix.size; ++point) {
    matrix.add(row(point), row(point), 6);
    for (int stride = 1; stride < matrix.size; stride *= side) {
      if (point / stride % side + 1 < side) {
        matrix.add(row(point), row(point + stride), -1);
        matrix.add(row(point + stride), row(point), -1);
      }
    }
  }
  return matrix;
}

template <class Term>
double over_cube_spectrum(int side, const Term& term) {
  const auto eigenvalue = [&](int k) {
    return 2 - 2 * std::cos((k + 1) * std::numbers::pi / (side + 1));
  };
  double sum = 0;
  for (int i = 0; i < side * side * side; ++i) {
    sum += term(eigenvalue(i % side) + eigenvalue(i / side % side) + eigenvalue(i / side / side));
  }
  return sum;
}

class SparseTest : public DeviceTest {
 protected:
  Array<std::int32_t, 1> upload_indices(const std::vector<std::int32_t>& indices) const {
    Array<std::int32_t, 1> array(context(), {std::ssize(indices)});
    array.upload(context(), indices.data());
    return array;
  }

  Matrix read(const Triplets& matrix, Format format = Format::kCoo,
              Triangle triangle = Triangle::kBoth) const {
    const auto outer = upload_indices(matrix.rows);
    const auto inner = upload_indices(matrix.columns);
    const auto values = upload<double, 1>(matrix.values, {std::ssize(matrix.values)});
    return {context(),
            Pattern<std::int32_t>{format, matrix.size, outer.view(), inner.view(), triangle},
            values.view()};
  }

  /// `solver(b, x)` must find a random solution again.
  template <class Solver>
  void expect_solves(const Triplets& matrix, index_t columns, double tolerance,
                     const Solver& solver) {
    const auto expected = normal(matrix.size * columns, 1);
    const auto b = upload<double, 2>(matrix.times(expected), {matrix.size, columns});
    Array<double, 2> x(context(), {matrix.size, columns});
    solver(b.view(), x.view());
    expect_close(download(x), expected, tolerance);
  }

  void expect_factors(const Triplets& matrix, const Factor& factor, index_t columns) {
    expect_solves(matrix, columns, 1e-12,
                  [&](auto b, auto x) { factor.solve<double>(context(), b, x); });
  }
};

TEST_P(SparseTest, FactorsAGridAndAnyGraph) {
  constexpr int kSide = 13;  // Its separators fill more than two tiles.
  for (const int shuffle : {1, 101}) {
    const Triplets matrix = cube(kSide, shuffle);
    const Factor factor(context(), read(matrix));
    EXPECT_NEAR(factor.logdet(),
                over_cube_spectrum(kSide, [](double value) { return std::log(value); }), 1e-9);
    expect_factors(matrix, factor, 11);
  }
}

TEST_P(SparseTest, FactorsABatchAndInvertsIt) {
  for (const int shuffle : {1, 101}) {
    const Triplets matrix = cube(9, shuffle);
    std::vector<double> values;
    for (const double scale : {1.0, -1.0, 4.0}) {
      std::ranges::transform(matrix.values, std::back_inserter(values),
                             [=](double value) { return scale * value; });
    }
    const Analysis analysis(context(), read(matrix));
    const auto batch = upload<double, 2>(values, {3, std::ssize(matrix.values)});
    const Matrix members(context(), analysis, AnyView<const double>(batch.view()));
    try {
      const Factor refused(context(), analysis, members);
      FAIL();
    } catch (const NotPositiveDefiniteError& error) {
      EXPECT_EQ(error.member(), Shape{1});
    }
    const Factor factor(context(), analysis, members, {.check = false});
    Array<double, 2> diagonals(context(), {3, matrix.size});
    factor.inverse_diagonal<double>(context(), diagonals.view());
    const std::vector<double> found = download(diagonals);
    const auto trace = [&](index_t member) {
      return std::reduce(&found[member * matrix.size], found.data() + (member + 1) * matrix.size);
    };
    const double expected = over_cube_spectrum(9, [](double value) { return 1 / value; });
    EXPECT_NEAR(trace(0), expected, 1e-10);
    EXPECT_TRUE(std::isnan(trace(1)));
    EXPECT_NEAR(trace(2), expected / 4, 1e-10);
  }
}

TEST_P(SparseTest, FactorsAQuasiDefiniteMatrixWithAHub) {
  Triplets matrix = cube(11, 101);
  const int hub = matrix.size++;
  matrix.add(hub, hub, -2);
  for (int leaf = 0; leaf < 2500; ++leaf) {
    matrix.add(matrix.size, matrix.size, leaf % 2 == 0 ? 3 : -3);
    for (const int other : {hub, leaf % hub}) {
      matrix.add(matrix.size, other, 0.01);
      matrix.add(other, matrix.size, 0.01);
    }
    ++matrix.size;
  }
  for (const Ordering ordering : {Ordering::kAuto, Ordering::kNatural}) {
    const AnalysisOptions options{.ordering = ordering};
    EXPECT_GT(Analysis(context(), read(matrix), options).num_entries(), matrix.size);
  }
  expect_factors(matrix, Factor(context(), read(matrix), {}, {Decomposition::kLdl}), 3);
}

TEST_P(SparseTest, TurnsToMultigridOnALongChain) {
  Triplets chain{.size = 3000};
  for (int row = 0; row < chain.size; ++row) {
    chain.add(row, row, 2);
    if (row > 0) {
      chain.add(row, row - 1, -1);
      chain.add(row - 1, row, -1);
    }
  }
  expect_solves(chain, 2, 1e-6, [&](auto b, auto x) {
    solve<double>(context(), read(chain), b, x, {.method = Method::kCg, .rtol = 1e-13});
  });
}

TEST_P(SparseTest, IteratesToTheTolerance) {
  const Triplets matrix = cube(7);
  expect_solves(matrix, 3, 1e-9, [&](auto b, auto x) {
    EXPECT_FALSE(
        solve<double>(context(), read(matrix), b, x, {.method = Method::kCg, .rtol = 1e-12}));
    EXPECT_THROW(
        solve<double>(context(), read(matrix), b, x, {.method = Method::kCg, .rtol = 1e-20}),
        ConvergenceError);
    EXPECT_TRUE(solve<double>(context(), read(matrix), b, x, {.rtol = 1e-20}));
  });
}

TEST_P(SparseTest, ReadsOneTriangleOfCompressedRowsOrColumns) {
  const Triplets upper_by_rows{2, {0, 2, 3}, {0, 1, 1}, {2, 1, 2}};
  EXPECT_NEAR(Factor(context(), read(upper_by_rows, Format::kCsr, Triangle::kUpper)).logdet(),
              std::log(3), 1e-15);
  EXPECT_NEAR(Factor(context(), read(upper_by_rows, Format::kCsc, Triangle::kLower)).logdet(),
              std::log(3), 1e-15);
  EXPECT_TRUE(refusal_of([&] {
                Factor(context(), read(upper_by_rows, Format::kCsc, Triangle::kUpper));
              }).starts_with("A[1, 0] is 1 and A[0, 1] is not stored"));
  EXPECT_TRUE(refusal_of([&] {
                Factor(context(), read(upper_by_rows, Format::kCsc));
              }).starts_with("A is not symmetric: A[1, 0] is 1, but A[0, 1] is 0"));
}

TEST_P(SparseTest, StaysInBoundsOnMalformedArrays) {
  for (const std::vector<std::int32_t>& starts :
       {std::vector{1, 2, 3}, {0, 9999999, 3}, {0, -9999999, 3}, {0, 1, 2}, {0, 3}}) {
    EXPECT_THROW(read({2, starts, {0, 1, 1}, {2, 1, 2}}, Format::kCsr), std::invalid_argument);
  }
  EXPECT_THROW(read({2, {0, 9999999}, {0, 1}, {1, 1}}), std::invalid_argument);
  EXPECT_THROW(read({2, {0, 1}, {0, -9999999}, {1, 1}}), std::invalid_argument);
}

TEST_P(SparseTest, RecoversFromAFailedRefactor) {
  const Triplets matrix = cube(6);
  Factor factor(context(), read(matrix), {6, 6, 6});
  Triplets indefinite = matrix;
  indefinite.add(100, 100, -5.9);
  EXPECT_THROW(factor.refactor(context(), read(indefinite)), NotPositiveDefiniteError);
  EXPECT_THROW(factor.logdet(), NotPositiveDefiniteError);
  factor.refactor(context(), read(matrix));
  expect_factors(matrix, factor, 1);
}

TEST_P(SparseTest, PullsGradientsBackToTheEntries) {
  const auto rows = upload_indices({0, 1, 1, 0});
  const auto columns = upload_indices({0, 0, 1, 1});
  Array<float, 1> d_values(context(), {4});
  solve_backward<std::int32_t, float>(
      context(), {Format::kCoo, 2, rows.view(), columns.view(), Triangle::kLower},
      upload<float, 1>({1, 2}, {2}).view(), upload<float, 1>({3, 5}, {2}).view(), d_values.view());
  expect_close(download(d_values), {-3, -11, -10, 0}, 0);
}

TEST_P(SparseTest, SmoothsAndMattesWhatTheGuideExplains) {
  // The Laplacian is nearly zero on any affine function of the guide.
  constexpr index_t kHeight = 21;
  constexpr index_t kWidth = 37;
  std::vector<double> ramp = normal(kHeight * kWidth, 0.3F);
  std::vector<double> trimap;
  for (double& value : ramp) {
    value = std::clamp(value + 0.5, 0.0, 1.0);
    trimap.push_back(value == 0 || value == 1 ? value : 0.5);
  }
  const auto guide = upload<double, 2>(ramp, {kHeight, kWidth});
  Array<double, 2> out(context(), {kHeight, kWidth});
  image::photo_smooth<double>(context(), guide.view(), guide.view(), out.view(), {.lam = 0.1});
  expect_close(download(out), ramp, 1e-4);
  image::matte<double>(context(), guide.view(), upload<double, 2>(trimap, {kHeight, kWidth}).view(),
                       out.view());
  expect_close(download(out), ramp, 1e-4);
}

ZONO_TEST_ON_ALL_DEVICES(SparseTest);

}  // namespace
}  // namespace zono::sparse
