#pragma once

// A conditional random field, as mean-field inference sees it on either device.

#include <limits>
#include <vector>

#include "core/call/check.hpp"
#include "core/math/integers.hpp"
#include "lattice/field.hpp"
#include "lattice/structure.hpp"

namespace zono::image::crf {

using lattice::Field;

/// Labels are padded to whole packs of this many, in the logits and at the vertices.
constexpr int kPackSize = 4;

template <Real T>
using Labels = Pack<T, kPackSize>;

/// A number for each point.
template <Real T>
struct Factors {
  const T* each;  ///< All ones if null.
  T common = 1;

  ZONO_INLINE T operator[](index_t point) const {
    return each == nullptr ? common : common * each[point];
  }
};

/// A matrix that acts on the labels. It commutes with the filter, so it is applied at the vertices,
/// which are fewer than the points.
template <Real T>
struct Mixing {
  Array<T, 2> columns;  ///< Padded. None stand for the identity, and one for a diagonal.

  bool is_identity() const { return columns.size() == 0; }
};

/// A pairwise term adds `after * mix(K(before * P))` to the scores.
template <Real T>
struct Term {
  lattice::Structure<T> lattice;
  Mixing<T> mixing;
  Array<T, 1> norms;
  bool scales_input = false;
  bool scales_output = false;
  T gain = 1;

  Factors<T> before() const { return {scales_input ? norms.data() : nullptr}; }
  Factors<T> after() const { return {scales_output ? norms.data() : nullptr, gain}; }
};

/// The size of an array of probabilities.
struct Table {
  index_t points;
  index_t labels;

  ZONO_INLINE index_t size() const { return points * labels; }
  ZONO_INLINE index_t width() const { return round_up<index_t>(labels, kPackSize); }
};

template <Real T>
struct Model {
  Table table;
  const T* logits;  ///< (points, width): minus the unary energy, and -inf in the padding.
  std::vector<const Term<T>*> terms;
  Check overflow;
};

template <Real T>
constexpr T kForbidden = -std::numeric_limits<T>::infinity();

/// Lower probabilities are raised to this, so that no label is ruled out for good.
template <Real T>
constexpr T kLeastProbability = static_cast<T>(1e-5);

/// Resizing makes probabilities overshoot. Numbers further than this from [0, 1] are something
/// else, and so is an image whose white seems to be 1.
constexpr double kOvershoot = 0.5;

ZONO_INLINE bool is_about_unit_range(double value) {
  return value >= -kOvershoot && value <= 1 + kOvershoot;
}

}  // namespace zono::image::crf
