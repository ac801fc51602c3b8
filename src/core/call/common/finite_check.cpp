#include "core/call/finite_check.hpp"

#include <array>
#include <cmath>

#include "core/math/integers.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono {
namespace {

template <Real T>
struct FiniteCheck {
  static constexpr int kLoads = 8;

  Input<T> input;
  index_t count;

  ZONO_INLINE index_t threads() const { return ceil_div<index_t>(count, kLoads); }

  ZONO_INLINE void operator()(index_t thread) const {
    std::array<T, kLoads> values;
    ZONO_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const index_t index = thread + i * threads();
      values[i] = index < count ? input.data[index] : 0;
    }
    ZONO_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (!std::isfinite(values[i])) {
        input.check.fail(thread + i * threads());
      }
    }
  }
};

}  // namespace

template <class AnyBackend, Real T>
void check_finite(const AnyBackend& backend, const Input<T>& input, index_t count) {
  const FiniteCheck<T> check{input, count};
  for_each(backend, "check", check.threads(), check);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(check_finite);

}  // namespace zono
