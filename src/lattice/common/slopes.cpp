// Where the signals meet the fields, on the way to the gradient to the positions.

#include "lattice/slopes.hpp"

#include "core/parallel/this_backend.hpp"

namespace zono::lattice {

template <class AnyBackend, Real T>
void measure_slopes(const AnyBackend& backend, const Role<T>& role,
                    const Normalization<T>& normalization, const Slopes<T>& slopes) {
  // Two packs fill a sector of the GPU's cache.
  const bool is_wide = slopes.heights != nullptr && role.field.width > 4;
  const int team_bits = kThisIsGpu && is_wide ? 1 : 0;
  with_corners(role.corners.per_point - 1, [&]<class Size>(Size size) {
    with_pack_size(role.field.width, [&]<int kPackSize>() {
      const auto measure = [&]<bool kHasMoments>() {
        const MeasureSlopes<Size, kPackSize, kHasMoments, T> body{size, role, normalization, slopes,
                                                                  team_bits};
        for_each(backend, "lattice.slopes", role.corners.tiling.slots() << team_bits, body,
                 size() * index_t{role.field.stride});
      };
      slopes.moments == nullptr ? measure.template operator()<false>()
                                : measure.template operator()<true>();
    });
  });
}

ZONO_FOR_THIS_BACKEND_AND_REALS(measure_slopes);

}  // namespace zono::lattice
