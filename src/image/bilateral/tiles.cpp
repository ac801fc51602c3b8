#include "image/bilateral/tiles.hpp"

#include <algorithm>

namespace zono::image {

std::optional<TileJob> plan_tiles(const lattice::exact::Filter<float>& filter,
                                  const lattice::exact::Window& window,
                                  std::span<const double> sigmas, float* out) {
  using lattice::exact::kExponent;
  constexpr index_t kLeastSide = 4;
  if (filter.weights || window.axes < 2 || window.axes > 3 ||
      std::min(window.extents[0], window.extents[1]) < kLeastSide ||
      std::ranges::max(window.radii) > TileJob::kMaxRadius ||
      std::max<index_t>(filter.dimension, filter.channels) > TileJob::kMaxChannels) {
    return std::nullopt;
  }
  TileJob job{};
  job.guide = filter.positions;
  job.image = filter.values;
  job.out = out;
  job.overflow = filter.overflow;
  job.guide_channels = filter.dimension;
  job.channels = static_cast<int>(filter.channels);
  job.guides_itself = filter.guides_itself;
  job.width = window.extents[0];
  job.height = window.extents[1];
  job.depth = window.axes == 3 ? window.extents[2] : 1;
  job.slices = window.items * job.depth;
  for (int channel = 0; channel < filter.dimension; ++channel) {
    job.scales[channel] = lattice::exact::scale_for<float>(sigmas[channel] / std::sqrt(-kExponent));
    job.limits[channel] = lattice::exact::limit_for<float>(sigmas[channel]);
  }
  const std::array profiles = {&job.across, &job.down, &job.deep};
  for (int axis = 0; axis < 3; ++axis) {
    const int radius = job.radii[axis] = static_cast<int>(window.radii[axis]);
    for (int offset = -radius; offset <= radius; ++offset) {
      const double exponent = kExponent * std::pow(offset * window.inverse_sigmas[axis], 2);
      (*profiles[axis])[offset + radius] =
          static_cast<float>(axis == 0 ? exponent : std::exp2(exponent));
    }
  }
  return job;
}

}  // namespace zono::image
