#pragma once

// In five and six dimensions, the simplex method over one form's minimal vectors tells whether a
// matrix lies in the form's cone, and chooses among the optimal weights. Its arithmetic is exact.

#include <limits>

#include "voronoi/atlas.hpp"
#include "voronoi/solution.hpp"

namespace zono::voronoi {

constexpr int kNone = -1;

/// The first i with the least `key(i)`, if that is negative.
template <int kCount, class Key>
ZONO_INLINE int most_negative(const Key& key) {
  int found = kNone;
  decltype(key(0)) least = 0;
  each<kCount>([&](int i) {
    const auto candidate = key(i);
    found = candidate < least ? i : found;
    least = candidate < least ? candidate : least;
  });
  return found;
}

/// Bland's rule: of the eligible places, the one with the lowest label.
template <int kCount, class Predicate>
ZONO_INLINE int lowest_label(const Labels<kCount>& labels, const Predicate& is_eligible) {
  return most_negative<kCount>([&](int i) { return is_eligible(i) ? labels[i] - 256 : 0; });
}

template <int d>
class Simplex {
 public:
  /// Pivots until no weight is negative, and returns the empty set; or until a row shows that the
  /// matrix is outside the cone, and returns the facet that it lies beyond.
  ZONO_INLINE VectorSet violated_facet(const Atlas<d>& atlas, int form,
                                       const Symmetric<Exact, d>& gram) {
    tableau_ = {.rows = atlas.first_rows(form)};
    weights_ = reference_weights(form, gram);
    for (int pivots = 0;; ++pivots) {
      const bool is_greedy = pivots < kGreedyPivots;
      const int row =
          is_greedy ? most_negative<kRows>([&](int i) { return weights_[i]; })
                    : lowest_label(tableau_.row_vectors, [&](int i) { return weights_[i] < 0; });
      if (row == kNone) {
        return 0;
      }
      const RowNumber entries = pick(tableau_.rows, row);
      const auto raises_row = [&](int j) { return Row::get(entries, j) < 0; };
      const int column =
          is_greedy ? most_helpful(raises_row) : lowest_label(tableau_.column_vectors, raises_row);
      if (column == kNone) {
        return facet_of(row, entries);
      }
      tableau_.exchange(row, column, weights_);
    }
  }

  /// From weights that are not negative, pivots to those with the greatest sum of weight times
  /// height, and writes them.
  ZONO_INLINE void choose(const Atlas<d>& atlas, Solution<d>& solution) {
    Losses losses = price(atlas, solution);
    for (int pivots = 0;; ++pivots) {
      const int column =
          pivots < kGreedyPivots
              ? most_negative<kColumns>([&](int j) { return losses[j]; })
              : lowest_label(tableau_.column_vectors, [&](int j) { return losses[j] < 0; });
      if (column == kNone) {
        break;
      }
      const int row = first_to_vanish(column);
      const RowNumber entries = pick(tableau_.rows, row);
      const Elimination step = tableau_.exchange(row, column, weights_);
      const auto factor = [&](int j) {
        return Row::get(entries, j) + (j == column ? step.determinant : 0);
      };
      step.apply(losses, factor, pick(losses, column));
    }
    const double scale = kGridStep / (tableau_.determinant * denominator_of<d>(solution.form));
    each<kRows>([&](int i) { solution.weights[i] = static_cast<double>(weights_[i]) * scale; });
    solution.choice = tableau_;
  }

 private:
  static constexpr int kRows = Tableau<d>::kRows;
  static constexpr int kColumns = Tableau<d>::kColumns;
  using Row = typename Tableau<d>::Row;
  using RowNumber = typename Row::Number;

  /// For each column, what the sum of heights loses for a unit of weight on its vector.
  using Losses = std::array<std::int64_t, kColumns>;

  /// Greedy choices are quick but may cycle. After so many, Bland's rule takes over, which cannot.
  static constexpr int kGreedyPivots = 24;

  /// Of the eligible columns, the one that most raises the sum of the negative weights. A digit of
  /// the sum that overflows makes the choice worse, not wrong.
  template <class Predicate>
  ZONO_INLINE int most_helpful(const Predicate& is_eligible) const {
    RowNumber sum = 0;
    each<kRows>([&](int i) { sum += weights_[i] < 0 ? tableau_.rows[i] : 0; });
    return most_negative<kColumns>(
        [&](int j) { return is_eligible(j) ? Row::get(sum, j) - 8 : 0; });
  }

  /// A row without a negative entry is a linear function that is zero on a facet of the cone.
  ZONO_INLINE VectorSet facet_of(int row, RowNumber entries) const {
    VectorSet facet = VectorSet{1} << tableau_.row_vectors[row];
    each<kColumns>([&](int j) {
      facet |= Row::get(entries, j) > 0 ? VectorSet{1} << tableau_.column_vectors[j] : 0;
    });
    return facet;
  }

  /// The ratio test, with ties broken as Bland's rule needs.
  ZONO_INLINE int first_to_vanish(int column) const {
    int found = kNone;
    int label = 0;
    Exact weight = 1;  // Over an entry of 0, this is more than any ratio.
    int entry = 0;
    each<kRows>([&](int i) {
      const int own_entry = tableau_(i, column);
      const Exact excess = weights_[i] * entry - weight * own_entry;
      if (own_entry > 0 && excess < (tableau_.row_vectors[i] < label ? 1 : 0)) {
        found = i;
        label = tableau_.row_vectors[i];
        weight = weights_[i];
        entry = own_entry;
      }
    });
    return found;
  }

  ZONO_INLINE Losses price(const Atlas<d>& atlas, const Solution<d>& solution) const {
    std::array<unsigned, d> parities{};
    each<d, d>([&](int i, int k) { parities[i] |= (solution.offsets(i, k) & 1U) << k; });
    const auto height = [&](int number) {
      const Vector<d>& vector = atlas.vector(solution.form, number);
      unsigned sum = 0;
      each<d>([&](int i) { sum ^= (vector[i] & 1U) * parities[i]; });
      return atlas.height(sum);
    };

    Losses losses;
    each<kColumns>(
        [&](int j) { losses[j] = -tableau_.determinant * height(tableau_.column_vectors[j]); });
    each<kRows>([&](int i) {
      const std::int64_t own = height(tableau_.row_vectors[i]);
      each<kColumns>([&](int j) { losses[j] += tableau_(i, j) * own; });
    });
    return losses;
  }

  Tableau<d> tableau_;
  std::array<Exact, kRows> weights_;  ///< Times the determinant and the form's denominator.
};

}  // namespace zono::voronoi
