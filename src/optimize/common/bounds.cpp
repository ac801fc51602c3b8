// Checks bounds, and rounds them so that no point lies outside those that were given.

#include "optimize/bounds.hpp"

#include <cmath>
#include <limits>

#include "core/parallel/this_backend.hpp"

namespace zono::optimize {

template <class AnyBackend, Real T>
void round_bounds(const AnyBackend& backend, const GivenBounds& given, T* bounds) {
  const auto round_one = [=] ZONO_ANYWHERE(index_t i) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    constexpr double kMost = std::numeric_limits<T>::max();
    const double lower = given.lower.data == nullptr ? -kInfinity : given.lower.data[i];
    const double upper = given.upper.data == nullptr ? kInfinity : given.upper.data[i];
    if (!(lower <= kMost)) {
      given.lower.check.fail(i);
    } else if (!(upper >= -kMost)) {
      given.upper.check.fail(i);
    } else if (lower > upper) {
      given.ordered.fail(i);
    }
    const T nearest_lower = std::abs(lower) <= kMost ? static_cast<T>(lower) : -kInfinity;
    const T nearest_upper = std::abs(upper) <= kMost ? static_cast<T>(upper) : kInfinity;
    const bool is_below = nearest_lower < lower && lower >= -kMost;
    const bool is_above = nearest_upper > upper && upper <= kMost;
    const T inner_lower = is_below ? std::nextafter(nearest_lower, kInfinity) : nearest_lower;
    const T inner_upper = is_above ? std::nextafter(nearest_upper, -kInfinity) : nearest_upper;
    // A fixed variable may have no number of the type between its bounds.
    const bool is_empty = inner_lower > inner_upper;
    bounds[i] = is_empty ? nearest_lower : inner_lower;
    bounds[given.count + i] = is_empty ? nearest_lower : inner_upper;
  };
  for_each(backend, "optimize.bounds", given.count, round_one, 4);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(round_bounds);

}  // namespace zono::optimize
