#include "optimize/restarts.hpp"

#include <cmath>

#include "core/parallel/this_backend.hpp"

namespace zono::optimize {
namespace {

ZONO_INLINE bool is_finite_range(double lower, double upper) {
  return lower < upper && std::isfinite(lower) && std::isfinite(upper);
}

}  // namespace

template <class AnyBackend, Real T>
void find_finite_range(const AnyBackend& backend, const Boxes<T>& boxes, std::uint64_t* found) {
  const auto look = [=] ZONO_ANYWHERE(index_t i) {
    if (is_finite_range(boxes.lower[i], boxes.upper[i])) {
      atomic_max(*found, std::uint64_t{1});
    }
  };
  const index_t rows = boxes.bounds_stride == 0 ? 1 : boxes.count;
  for_each(backend, "optimize.find_range", rows * boxes.n, look, 2);
}

template <class AnyBackend, Real T>
void spread_starts(const AnyBackend& backend, const Boxes<T>& boxes, const double* shares,
                   T* points) {
  const auto spread = [=] ZONO_ANYWHERE(index_t i) {
    const index_t problem = i / boxes.n;
    const index_t j = i % boxes.n;
    const double lower = boxes.lower[problem * boxes.bounds_stride + j];
    const double upper = boxes.upper[problem * boxes.bounds_stride + j];
    const double share = shares[j];
    double point = boxes.starts[problem * boxes.start_stride + j];
    if (is_finite_range(lower, upper)) {
      const bool is_wide = (lower > 0 && upper > 100 * lower) || (upper < 0 && lower < 100 * upper);
      const double size = std::pow(std::abs(lower), 1 - share) * std::pow(std::abs(upper), share);
      point = is_wide ? std::copysign(size, lower) : (1 - share) * lower + share * upper;
    }
    points[i] = static_cast<T>(point);
  };
  for_each(backend, "optimize.spread_starts", boxes.count * boxes.n, spread, 32);
}

template <class AnyBackend, Real T>
void keep_better(const AnyBackend& backend, const Boxes<T>& boxes, const Fields<T>& other,
                 const Fields<T>& best) {
  const auto keep = [=, n = boxes.n] ZONO_ANYWHERE(index_t problem) {
    const auto copy = [&](const auto* from, auto* to, index_t width) {
      for (index_t i = problem * width; to != nullptr && i < (problem + 1) * width; ++i) {
        to[i] = from[i];
      }
    };
    best.nfev[problem] += other.nfev[problem];
    const T fun = other.fun[problem];
    if (fun < best.fun[problem] || (std::isnan(best.fun[problem]) && std::isfinite(fun))) {
      copy(other.x, best.x, n);
      copy(other.fun, best.fun, 1);
      copy(other.nit, best.nit, 1);
      copy(other.status, best.status, 1);
      copy(other.cov, best.cov, n * n);
      copy(other.standard_errors, best.standard_errors, n);
    }
  };
  for_each(backend, "optimize.keep_better", boxes.count, keep, 8 * boxes.n);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(find_finite_range);
ZONO_FOR_THIS_BACKEND_AND_REALS(spread_starts);
ZONO_FOR_THIS_BACKEND_AND_REALS(keep_better);

}  // namespace zono::optimize
