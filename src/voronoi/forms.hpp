#pragma once

#include <utility>

#include "voronoi/form_tables.hpp"

namespace zono::voronoi {

template <int d>
constexpr int kForms = std::array{1, 1, 1, 2, 3, 7}[d - 1];

/// The most minimal vectors that a form has, up to sign.
template <int d>
constexpr int kMostVectors = std::array{1, 3, 6, 12, 20, 36}[d - 1];

/// The number of the form A_d, whose minimal vectors are the e_i and the e_i - e_j.
template <int d>
constexpr int kFormA = d == 4 || d == 5 ? 1 : 0;

/// Calls `body(PerfectForm<d, number>{})`, so that its tables are constants in the body.
template <int d, int kFirst = 0, class Body>
ZONO_INLINE auto with_form(int number, const Body& body) {
  if constexpr (kFirst + 1 < kForms<d>) {
    if (number != kFirst) {
      return with_form<d, kFirst + 1>(number, body);
    }
  }
  return body(PerfectForm<d, kFirst>{});
}

template <int d>
ZONO_INLINE int denominator_of(int number) {
  return with_form<d>(number, []<class Form>(Form) { return Form::kDenominator; });
}

/// The weights of a form's reference vectors, times the form's denominator.
template <class N, int d>
ZONO_INLINE std::array<N, kTriangle<d>> reference_weights(int number, const Symmetric<N, d>& gram) {
  return with_form<d>(number, [&]<class Form>(Form) { return Form::weights(gram.entries); });
}

}  // namespace zono::voronoi
