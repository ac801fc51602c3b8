#pragma once

// In five and six dimensions, the simplex method over one form's minimal vectors tells whether a
// matrix lies in the form's cone, and chooses among the optimal weights. Its arithmetic is exact.

#include <algorithm>

#include "voronoi/atlas.hpp"
#include "voronoi/solution.hpp"

namespace zono::voronoi {

constexpr int kNone = -1;

/// The i with the least `key(i)`, if any is negative. Keys are multiples of `kKeyStep`, so that one
/// comparison serves for both.
constexpr int kKeyStep = 32;

template <int kCount, class Key>
ZONO_INLINE int least_negative(const Key& key) {
  int least = 0;
  each<kCount>([&](int i) { least = std::min(least, key(i) + i); });
  return least < 0 ? least & (kKeyStep - 1) : kNone;
}

/// The sign is exact. Among values that agree in their leading bits it takes the first.
template <std::size_t kCount>
ZONO_INLINE int most_negative(const std::array<Exact, kCount>& values) {
  return least_negative<kCount>(
      [&](int i) { return static_cast<int>(values[i] >> 32) & -kKeyStep; });
}

/// Bland's rule: of the eligible places, the one with the lowest label.
template <int kCount, class Predicate>
ZONO_INLINE int lowest_label(const Labels<kCount>& labels, const Predicate& is_eligible) {
  return least_negative<kCount>(
      [&](int i) { return is_eligible(i) ? (labels[i] - 256) * kKeyStep : 0; });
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
    int row = kNone;
    for (int pivots = 0;; ++pivots) {
      const bool is_greedy = pivots < kGreedyPivots;
      row = is_greedy ? most_negative(weights_)
                      : lowest_label(tableau_.row_vectors, [&](int i) { return weights_[i] < 0; });
      const Row entries = row == kNone ? Row() : pick(tableau_.rows, row);
      const int column =
          is_greedy ? most_helpful(entries)
                    : lowest_label(tableau_.column_vectors, [&](int j) { return entries[j] < 0; });
      if (column == kNone) {
        break;
      }
      tableau_.exchange(row, column, weights_);
    }
    return row == kNone ? 0 : facet_of(row);
  }

  /// From weights that are not negative, pivots to those with the greatest sum of weight times
  /// height, and writes them. An integer counts `unit`s.
  ZONO_INLINE void choose(const Atlas<d>& atlas, double unit, Solution<d>& solution) {
    Losses losses = price(atlas, solution);
    for (int pivots = 0;; ++pivots) {
      const int column =
          pivots < kGreedyPivots
              ? most_negative(losses)
              : lowest_label(tableau_.column_vectors, [&](int j) { return losses[j] < 0; });
      if (column == kNone) {
        break;
      }
      const int row = first_to_vanish(column);
      const Row entries = pick(tableau_.rows, row);
      const Elimination step = tableau_.exchange(row, column, weights_);
      const auto factor = [&](int j) { return entries[j] + (j == column ? step.determinant : 0); };
      step.apply(losses, factor, -pick(losses, column));
    }
    const double scale = unit / (tableau_.determinant * denominator_of<d>(solution.form));
    each<kRows>([&](int i) { solution.weights[i] = static_cast<double>(weights_[i]) * scale; });
    solution.choice = tableau_;
  }

 private:
  static constexpr int kRows = Tableau<d>::kRows;
  static constexpr int kColumns = Tableau<d>::kColumns;
  using Row = typename Tableau<d>::Row;

  /// For each column, what the sum of heights loses for a unit of weight on its vector.
  using Losses = std::array<Exact, kColumns>;

  /// Greedy choices are quick but may cycle. After so many, Bland's rule takes over, which cannot.
  static constexpr int kGreedyPivots = 24;

  /// Of the columns that raise a row, the one that most raises the sum of the negative weights;
  /// pivots of size 1 first, as they cost least. A digit of the sum that overflows does no harm.
  ZONO_INLINE int most_helpful(const Row& entries) const {
    Row sum;
    each<kRows>([&](int i) { sum = plus_product(sum, weights_[i] < 0 ? 1 : 0, tableau_.rows[i]); });
    return least_negative<kColumns>(
        [&](int j) { return entries[j] < 0 ? (sum[j] - 16 * entries[j] - 64) * kKeyStep : 0; });
  }

  /// A row without a negative entry is a linear function that is zero on a facet of the cone.
  ZONO_INLINE VectorSet facet_of(int row) const {
    const Row entries = pick(tableau_.rows, row);
    VectorSet facet = VectorSet{1} << tableau_.row_vectors[row];
    each<kColumns>(
        [&](int j) { facet |= entries[j] > 0 ? VectorSet{1} << tableau_.column_vectors[j] : 0; });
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
    // These loops stay loops: unrolled, they would push the pivots out of a GPU's instruction
    // cache.
    std::array<Exact, kMostVectors<d>> heights;
    ZONO_NO_UNROLL
    for (int number = 0; number < kMostVectors<d>; ++number) {
      const LatticeVector<d>& vector = atlas.vector(solution.form, number);
      unsigned sum = 0;
      each<d>([&](int i) { sum ^= (vector[i] & 1U) * parities[i]; });
      heights[number] = atlas.height(sum);
    }
    Losses losses;
    ZONO_NO_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      Exact loss = -tableau_.determinant * heights[tableau_.column_vectors[j]];
      each<kRows>([&](int i) { loss += tableau_(i, j) * heights[tableau_.row_vectors[i]]; });
      losses[j] = loss;
    }
    return losses;
  }

  Tableau<d> tableau_;
  std::array<Exact, kRows> weights_;  ///< Times the determinant and the form's denominator.
};

}  // namespace zono::voronoi
