#pragma once

#include <array>

#include "voronoi/digits.hpp"
#include "voronoi/forms.hpp"

namespace zono::voronoi {

/// One step of fraction-free elimination (Bareiss, 1968), which keeps every number an integer.
struct Elimination {
  int pivot;  ///< Its size, which is the next determinant.
  int determinant;

  /// values[i] = (pivot * values[i] + factor(i) * along) / determinant, which has no remainder.
  template <class Value, std::size_t kSize, class Factor>
  ZONO_INLINE void apply(std::array<Value, kSize>& values, const Factor& factor,
                         const Value& along) const {
    if (pivot != 1) [[unlikely]] {
      each<kSize>([&](int i) { values[i] = plus_product(Value{}, pivot, values[i]); });
    }
    each<kSize>([&](int i) { values[i] = plus_product(values[i], factor(i), along); });
    if (determinant == 2) [[unlikely]] {
      each<kSize>([&](int i) { values[i] = divided(values[i], 2); });
    } else if (determinant == 3) [[unlikely]] {
      each<kSize>([&](int i) { values[i] = divided(values[i], 3); });
    }
  }
};

/// The simplex method's view of a form's minimal vectors: those of the rows are a basis, and entry
/// (i, j) over the determinant is the coordinate on e_i e_i^T of e_j e_j^T, for that of column j.
/// Entries are determinants of bases too, and none is larger than 3 (see docs/voronoi.md).
template <int d>
struct Tableau {
  static constexpr int kRows = kTriangle<d>;
  static constexpr int kColumns = kMostVectors<d> - kRows;
  using Row = Digits<kColumns>;
  using Rows = std::array<Row, kRows>;

  Rows rows{};  ///< A form with fewer vectors has columns of zeros.
  int determinant = 1;
  Labels<kRows> row_vectors{0};
  Labels<kColumns> column_vectors{kRows};

  ZONO_INLINE int operator()(int row, int column) const { return rows[row][column]; }

  /// The minimal vector in a slot of the result.
  ZONO_INLINE int vector(int slot) const { return row_vectors[slot]; }

  /// Swaps the vectors of a row and a column, and brings the rows' `weights` along.
  ZONO_INLINE Elimination exchange(int row, int column, std::array<Exact, kRows>& weights) {
    const Row pivot_row = pick(rows, row);
    const Exact pivot_weight = pick(weights, row);
    const int pivot = pivot_row[column];
    const int sign = pivot < 0 ? -1 : 1;
    // With these two corrections the pivot's own row and column obey the rule for all others.
    std::array<int, kRows> factors;
    each<kRows>([&](int i) { factors[i] = i == row ? pivot - determinant : (*this)(i, column); });
    const Row along = plus_product(Row::single(column, -sign * determinant), -sign, pivot_row);

    const Elimination step{.pivot = sign * pivot, .determinant = determinant};
    const auto factor = [&](int i) { return factors[i]; };
    step.apply(rows, factor, along);
    step.apply(weights, factor, -sign * pivot_weight);
    determinant = step.pivot;

    const int difference = column_vectors[column] - row_vectors[row];
    row_vectors.add(row, difference);
    column_vectors.add(column, -difference);
    return step;
  }

  /// From the gradient of the slots' weights to that of the reference vectors' weights.
  ZONO_INLINE std::array<double, kRows> pull_back(const std::array<double, kRows>& grad) const {
    std::array<double, kMostVectors<d>> by_vector{};
    each<kRows>([&](int i) { by_vector[row_vectors[i]] = grad[i]; });
    each<kColumns>([&](int j) {
      double sum = 0;
      each<kRows>([&](int i) { sum += (*this)(i, j) * grad[i]; });
      by_vector[column_vectors[j]] = sum / determinant;
    });
    std::array<double, kRows> result;
    each<kRows>([&](int i) { result[i] = by_vector[i]; });
    return result;
  }
};

}  // namespace zono::voronoi
