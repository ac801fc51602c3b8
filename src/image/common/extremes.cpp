#include "image/extremes.hpp"

#include "image/common/channel_sums.hpp"

namespace zono::image {

template <class AnyBackend>
Extremes find_extremes(const AnyBackend& backend, Reals values, index_t count) {
  if (count == 0) {
    return {};
  }
  auto found = backend.template allocate<Extremes>(1);
  find_ranges(backend, count, 1, values,
              [out = found.data()] ZONO_ANYWHERE(index_t, double half_least, double half_greatest) {
                *out = {2 * half_least, 2 * half_greatest};
              });
  return fetch(backend, found.data());
}

ZONO_FOR_THIS_BACKEND(find_extremes);

}  // namespace zono::image
