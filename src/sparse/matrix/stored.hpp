#pragma once

// A matrix as the caller stores it.

#include <cstdint>
#include <optional>
#include <string>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "sparse/matrix/symmetric.hpp"
#include "zono/sparse.hpp"

namespace zono::sparse {

/// A `Pattern` whose arrays are contiguous.
struct Stored {
  Format format;
  index_t size;
  index_t entries;
  Integers outer;
  Integers inner;
  Triangle triangle;

  /// Whether `outer` runs over columns.
  ZONO_INLINE bool is_transposed() const { return format == Format::kCsc; }

  /// Whether the entry at these outer and inner indices lies in the triangle that is not read.
  ZONO_INLINE bool ignores(index_t at_outer, index_t at_inner) const {
    const bool is_below = (at_outer > at_inner) != is_transposed();
    return triangle != Triangle::kBoth && at_outer != at_inner &&
           is_below == (triangle == Triangle::kUpper);
  }
};

/// The outer and inner index of each stored entry.
struct Places {
  Array<std::int32_t, 1> outer;
  Array<std::int32_t, 1> inner;
  bool is_ascending = false;
};

/// Throws `std::invalid_argument` unless the arrays describe a matrix.
template <class AnyBackend>
Places locate(const AnyBackend& backend, const Stored& stored);

/// A matrix, and what is wrong with it that its user has to report.
struct Reading {
  Symmetric matrix;
  std::optional<index_t> bad_diagonal;
  std::optional<std::string> asymmetry;
};

/// Throws `std::invalid_argument` as `locate` does, or if a value is not finite.
template <class AnyBackend>
Reading read(const AnyBackend& backend, const Stored& stored, Reals values);

/// Whether all nonzeros lie inside `pattern`: throws `std::invalid_argument` if not.
template <class AnyBackend>
void require_inside(const AnyBackend& backend, const Symmetric& matrix, const Structure& pattern);

struct EntryGradients {
  /// Both (n, columns).
  Reals d_b;
  Reals x;
  index_t columns;
  RealOutput d_values;
  Check overflow;
};

template <class AnyBackend>
void pull_back(const AnyBackend& backend, const Stored& stored, const EntryGradients& gradients);

}  // namespace zono::sparse
