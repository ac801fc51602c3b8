#include "image/extremes.hpp"

#include <cmath>

#include "core/this_backend.hpp"

namespace zono::image {

template <class AnyBackend>
Extremes find_extremes(const AnyBackend& backend, Reals values, index_t count) {
  if (count == 0) {
    return {};
  }
  // Sums start from zero, so they take how far each value lies from the first. Halves never
  // overflow.
  const auto half = [=]
      ZONO_ANYWHERE(index_t i) { return std::isfinite(values[i]) ? values[i] / 2 : 0; };
  const auto spread = [=]
      ZONO_ANYWHERE(index_t i, int) { return Sums{half(0) - half(i), half(i) - half(0)}; };
  auto found = backend.template allocate<Extremes>(1);
  const auto finish = [=, out = found.data()] ZONO_ANYWHERE(int, const Sums& greatest) {
    *out = {2 * (half(0) - greatest[0]), 2 * (half(0) + greatest[1])};
  };
  ColumnSums table(backend, count, 1);
  sum_columns(backend, "image.extremes", table, spread, finish, Greatest());
  return fetch(backend, found.data());
}

ZONO_FOR_THIS_BACKEND(find_extremes);

}  // namespace zono::image
