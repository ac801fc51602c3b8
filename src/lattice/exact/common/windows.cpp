#include <vector>

#include "core/parallel/this_backend.hpp"
#include "lattice/exact/planes.hpp"

namespace zono::lattice::exact {
namespace {

Placement place_pixels(const ThisBackend& backend, const Window& window) {
  auto placement = backend.allocate<index_t>(window.place(window.items, 0, 0));
  const auto place = [=, rows = window.rows(), stride = window.item_stride(),
                      out = placement.data()] ZONO_ANYWHERE(index_t i) {
    const index_t after_margin = i - window.radii[0];
    const index_t item = after_margin / stride;
    const index_t row = (after_margin - item * stride) / window.pitch();
    const index_t column = after_margin - item * stride - row * window.pitch();
    const bool is_pixel = after_margin >= 0 && row < rows && column < window.extents[0];
    out[i] = is_pixel ? (item * rows + row) * window.extents[0] + column : -1;
  };
  for_each(backend, "exact.place_pixels", placement.size(), place, 4);
  return placement;
}

}  // namespace

template <class AnyBackend, Real T>
void filter_windows(const AnyBackend& backend, const Filter<T>& filter, const Window& window,
                    std::span<const double> sigmas, const Goal<T>& goal) {
  if (window.pixels() == 0) {
    return;
  }
  std::vector<T> numbers(2 * sigmas.size());
  std::ranges::transform(sigmas, numbers.begin(), scale_for<T>);
  std::ranges::transform(sigmas, numbers.begin() + sigmas.size(), limit_for<T>);
  const Array<T, 1> scales_and_limits = to_device(backend, numbers);
  const T* scales = scales_and_limits.data();

  const Placement placement = place_pixels(backend, window);
  Sides<T> sides = arrange(backend, filter, placement, placement, scales + sigmas.size());
  const auto run_sweep = [&](Sweep<T> sweep) {
    auto results = zeros<double>(backend, sweep.outputs() * sweep.own.stride);
    sweep.out = results.data();
    run(backend, sweep, window, scales);
    return results;
  };
  reach(backend, goal, filter, sides, Neighbourhood<T>{run_sweep, scales, window.axes});
}

ZONO_FOR_THIS_BACKEND_AND_REALS(filter_windows);

}  // namespace zono::lattice::exact
