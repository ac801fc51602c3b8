#pragma once

// A matrix as the caller stores it.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "sparse/matrix/symmetric.hpp"
#include "zono/sparse.hpp"

namespace zono::sparse {

/// All of a `Pattern` but its arrays.
struct Convention {
  Format format;
  index_t size;
  index_t entries;
  Triangle triangle;

  bool operator==(const Convention&) const = default;

  /// Whether the outer index runs over columns.
  ZONO_INLINE bool is_transposed() const { return format == Format::kCsc; }

  /// Whether the entry at these outer and inner indices lies in the triangle that is not read.
  ZONO_INLINE bool ignores(index_t at_outer, index_t at_inner) const {
    const bool is_below = (at_outer > at_inner) != is_transposed();
    return triangle != Triangle::kBoth && at_outer != at_inner &&
           is_below == (triangle == Triangle::kUpper);
  }
};

/// A `Pattern` whose arrays are contiguous.
struct Stored : Convention {
  Integers outer;
  Integers inner;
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

/// How the stored entries of one pattern make a symmetric matrix.
struct Form {
  Convention convention;
  std::shared_ptr<const Structure> structure;

  /// For each of the structure's entries, that of its mirror image.
  Array<std::uint32_t, 1> mirrors;

  /// For each row its entry on the diagonal, or `kNothing`.
  Array<std::uint32_t, 1> diagonal;

  /// Whether the stored entries are the structure's own. The next four are then empty.
  bool is_direct = true;
  Places places{};

  /// Entry i of the structure sums `sources` from `heads[i]` on. Each is twice a stored entry, plus
  /// 1 for its mirror image.
  Array<std::uint32_t, 1> heads{};
  Array<std::uint32_t, 1> sources{};

  /// The ignored entries whose mirror places are not stored.
  Array<std::uint32_t, 1> unmatched{};

  /// Of a compressed format.
  Array<std::int32_t, 1> pointers{};

  const std::int32_t* outer() const { return (is_direct ? structure->rows : places.outer).data(); }
  const std::int32_t* inner() const {
    return (is_direct ? structure->columns : places.inner).data();
  }
};

/// Throws as `locate` does.
template <class AnyBackend>
std::shared_ptr<const Form> form_of(const AnyBackend& backend, const Stored& stored);

/// Whether the arrays are those that the form was made of. Waits to tell.
template <class AnyBackend>
bool has_form(const AnyBackend& backend, const Stored& stored, const Form& form);

/// A matrix, and what is wrong with it that its user has to report.
struct Reading {
  struct Fault {
    index_t member;
    std::string message;
  };

  std::shared_ptr<const Form> form;
  std::shared_ptr<const Symmetric> matrix;

  /// On the diagonal, counted through all members.
  std::optional<index_t> first_not_positive{};
  std::optional<index_t> first_zero{};

  std::optional<Fault> asymmetry{};
};

/// `values` are (*batch, stored entries). Throws `InvalidMatrixError` if one is not finite.
template <class AnyBackend>
Reading read(const AnyBackend& backend, std::shared_ptr<const Form> form, Reals values,
             const Shape& batch);

/// The same matrix on another structure. Throws `InvalidMatrixError` if a nonzero lies outside it.
template <class AnyBackend>
Symmetric moved_to(const AnyBackend& backend, const Symmetric& matrix,
                   std::shared_ptr<const Structure> structure);

template <class AnyBackend>
Entries lower_triangle(const AnyBackend& backend, const Symmetric& matrix);

/// Where the gradients of the stored entries go: (members, entries).
struct EntryGradients {
  index_t members;

  /// If not null, the members that get zeros.
  const bool* failed;
  RealOutput d_values;
  Check overflow;
};

/// From a solution and the gradient of its right-hand side, both (members, n, columns).
template <class AnyBackend>
void pull_back_solution(const AnyBackend& backend, const Convention& stored, const Places& places,
                        Reals d_b, Reals x, index_t columns, const EntryGradients& gradients);

/// From the gradients of the members' log determinants, and their inverses at the same places.
template <class AnyBackend>
void pull_back_logdet(const AnyBackend& backend, const Convention& stored, const Places& places,
                      Reals grad, const double* inverse, const EntryGradients& gradients);

}  // namespace zono::sparse
