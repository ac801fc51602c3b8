#include "lattice/unreached.hpp"

#include <utility>

#include "core/parallel/this_backend.hpp"

namespace zono::lattice {

template <class AnyBackend, Real T>
void slice_column(const AnyBackend& backend, const Corners<T>& corners,
                  const FieldView<const T>& field, T* out) {
  const auto interpolate = [=, view = corners.view()] ZONO_ANYWHERE(index_t slot) {
    const index_t point = view.tiling.point(slot);
    if (point < 0) {
      return;
    }
    const std::uint32_t* vertices = view.vertices_of_tile(view.tiling.tile_of(slot));
    T sum = 0;
    for (int k = 0; k < view.per_point; ++k) {
      const index_t entry = view.entry(slot, k);
      sum = multiply_add(view.weights[entry], *field.row(vertices[view.locals[entry]]), sum);
    }
    out[point] = sum;
  };
  for_each(backend, "lattice.slice_column", corners.tiling.slots(), interpolate,
           4 * corners.per_point);
}

template <class AnyBackend, Real T>
Unreached find_unreached(const AnyBackend& backend, const Masses<T>& masses, index_t items,
                         index_t per_item) {
  const auto is_unreached = [=] ZONO_ANYWHERE(index_t i) {
    return inverse_or_zero(masses.data[i * masses.stride]) == 0 &&
           (masses.presence == nullptr || masses.presence[i] != 0);
  };
  auto ranks = lay_out(backend, "lattice.unreached", items * per_item, is_unreached);
  auto most = zeros<std::uint32_t>(backend, 1);
  const auto count = [=, rank = ranks.data(), out = most.data()] ZONO_ANYWHERE(index_t item) {
    atomic_raise(*out, rank[(item + 1) * per_item] - rank[item * per_item]);
  };
  for_each(backend, "lattice.count_unreached", items, count);
  const index_t most_in_item = fetch(backend, most.data());
  return most_in_item == 0 ? Unreached() : Unreached{std::move(ranks), most_in_item};
}

ZONO_FOR_THIS_BACKEND_AND_REALS(slice_column);
ZONO_FOR_THIS_BACKEND_AND_REALS(find_unreached);

}  // namespace zono::lattice
