#include "image/option_gradient.hpp"

#include <cmath>

#include "core/parallel/this_backend.hpp"

namespace zono::image {

template <class AnyBackend, Real T>
void gather_shares(const AnyBackend& backend, Shares shares, const std::vector<double>& factors,
                   T* out, Check overflow) {
  const Array<double, 1> on_device = to_device(backend, factors);
  const index_t in_each = factors.size() == 1 ? shares.count : 1;
  const auto gather = [=, factor = on_device.data()] ZONO_ANYWHERE(index_t i) {
    double sum = 0;
    for (index_t axis = i; axis < i + in_each; ++axis) {
      sum += shares.data[shares.is_reversed ? shares.count - 1 - axis : axis];
    }
    out[i] = static_cast<T>(factor[i] * sum);
    if (!std::isfinite(out[i])) {
      overflow.fail(0);
    }
  };
  for_each(backend, "image.gather_shares", on_device.size(), gather, in_each);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(gather_shares);

}  // namespace zono::image
