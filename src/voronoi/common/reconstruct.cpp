#include "voronoi/reconstruct.hpp"

#include <cmath>

#include "core/parallel/this_backend.hpp"

namespace zono::voronoi {
namespace {

template <class Offset>
ZONO_INLINE double coordinate(const Input<Offset>& offsets, index_t index) {
  const double value = offsets.data[index];
  if (Real<Offset> && (std::abs(value) >= 0x1p31 || value != std::trunc(value))) {
    offsets.check.fail(index);
    return kNan<double>;
  }
  return value;
}

}  // namespace

template <class AnyBackend, Real T, class Offset>
void sum_terms(const AnyBackend& backend, const Terms<T, Offset>& terms, T* matrices,
               Check overflow) {
  const int d = terms.dimension;
  const auto sum_entry = [=] ZONO_ANYWHERE(index_t entry) {
    const index_t matrix = entry / (d * d);
    const auto place = static_cast<int>(entry - matrix * d * d);
    double sum = 0;
    for (index_t term = matrix * terms.per_matrix; term < (matrix + 1) * terms.per_matrix; ++term) {
      const T weight = terms.weights.data[term];
      if (!std::isfinite(weight)) {
        terms.weights.check.fail(term);
      }
      sum += weight * (coordinate(terms.offsets, term * d + place / d) *
                       coordinate(terms.offsets, term * d + place % d));
    }
    matrices[entry] = static_cast<T>(sum);
    if (!std::isfinite(matrices[entry])) {
      overflow.fail(matrix);
    }
  };
  for_each(backend, "voronoi.reconstruct", terms.count * d * d, sum_entry, 3 * terms.per_matrix);
}

ZONO_FOR_THIS_BACKEND_AND(sum_terms, float, std::int32_t);
ZONO_FOR_THIS_BACKEND_AND(sum_terms, double, std::int32_t);
ZONO_FOR_THIS_BACKEND_AND(sum_terms, float, double);
ZONO_FOR_THIS_BACKEND_AND(sum_terms, double, double);

}  // namespace zono::voronoi
