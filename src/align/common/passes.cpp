#include "align/passes.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel/reduce.hpp"

namespace zono::align {

template <class AnyBackend>
double magnitude(const AnyBackend& backend, const Cloud& cloud, Check check) {
  const auto term = [=] ZONO_ANYWHERE(index_t i) {
    if (!std::isfinite(cloud.coordinates[i])) {
      check.fail(i);
    }
    return std::abs(cloud.coordinates[i]);
  };
  return fetch(backend, greatest_of(backend, "align.magnitude", 3 * cloud.size, term).data());
}

template <class AnyBackend>
double score(const AnyBackend& backend, const Cloud& source, const TreeView& target,
             const Pose& pose, double sigma) {
  // Beyond 10 sigmas a point adds less than 1e-21, so the search ends there.
  const double bound = 100 * sigma * sigma;
  const double exponent = -0.5 / (sigma * sigma);
  // In batches, between which a long call can be interrupted.
  constexpr index_t kBatch = 1 << 20;
  auto terms = backend.template allocate<double>(std::min(source.size, kBatch));
  auto sum = backend.template allocate<double>(1);
  double total = 0;
  for (index_t first = 0; first < source.size; first += kBatch) {
    const index_t count = std::min(source.size - first, kBatch);
    const auto search = [=, out = terms.data()] ZONO_ANYWHERE(index_t i) {
      double least = bound;
      target.search(pose * source[first + i], bound,
                    [&](index_t, double distance) { return least = distance; });
      out[i] = least < bound ? std::exp(exponent * least) : 0;
    };
    for_each(backend, "align.score", count, search, 256);
    ColumnSums table(backend, count, 1);
    sum_columns(
        backend, "align.sum", table,
        [all = terms.data()] ZONO_ANYWHERE(index_t i, int) { return Sums{all[i], 0}; },
        [out = sum.data()] ZONO_ANYWHERE(int, const Sums& sums) { *out = sums[0]; });
    total += fetch(backend, sum.data());
  }
  return total / static_cast<double>(source.size);
}

ZONO_FOR_THIS_BACKEND(magnitude);
ZONO_FOR_THIS_BACKEND(score);

}  // namespace zono::align
