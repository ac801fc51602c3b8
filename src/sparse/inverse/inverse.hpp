#pragma once

#include <cstdint>

#include "core/call/any_width.hpp"
#include "sparse/factor/cholesky.hpp"

namespace zono::sparse {

/// The inverses of the members on the pattern of the factor, laid out as its panels are.
template <class AnyBackend>
Array<double, 1> invert_on_pattern(const AnyBackend& backend, const Cholesky& factor);

/// Places in a matrix. Null indices stand for the diagonal.
struct Pairs {
  index_t count;
  Integers rows;
  Integers columns;
  Check bad_row{};
  Check bad_column{};
};

/// Writes (members, pairs). Those outside the factor's pattern cost a solve for each distinct
/// column.
template <class AnyBackend>
void inverse_at(const AnyBackend& backend, const Cholesky& factor, const Pairs& pairs,
                RealOutput out, Check overflow);

}  // namespace zono::sparse
