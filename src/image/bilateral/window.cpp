#include "image/bilateral/window.hpp"

#include <algorithm>
#include <cmath>

#include "lattice/exact/filter.hpp"

namespace zono::image {
namespace {

using lattice::Method;

std::vector<double> radii_of(const std::vector<double>& sigmas,
                             const std::vector<index_t>& radius) {
  std::vector<double> radii(radius.begin(), radius.end());
  if (radius.empty()) {
    for (const double sigma : sigmas) {
      radii.push_back(std::floor(3 * sigma + 0.5));
    }
    return radii;
  }
  if (const index_t least = std::ranges::min(radius); least < 0) {
    throw_invalid("radius must be a whole number from 0, not ", least);
  }
  return one_for_each("radius", radii, std::ssize(sigmas), "spatial axes");
}

bool has_small_box(const std::vector<double>& radii, index_t dimension) {
  constexpr double kQuickPixels = 729;
  constexpr double kBearablePixels = 1e4;
  double pixels = 1;
  for (const double radius : radii) {
    pixels *= 2 * radius + 1;
  }
  return pixels <= (dimension > lattice::kMaxSmoothDimension ? kBearablePixels : kQuickPixels);
}

}  // namespace

Reach::Reach(int axes, index_t guide_channels, Method method,
             const std::vector<double>& sigma_space, const std::vector<index_t>& radius)
    : dimension_(axes + guide_channels),
      sigmas_(sigmas("sigma_space", sigma_space, axes, "spatial axes")),
      radii_(radii_of(sigmas_, radius)),
      is_exact_(
          method == Method::kExact ||
          (method == Method::kAuto && (!radius.empty() || has_small_box(radii_, dimension_)))) {
  if (method == Method::kLattice && !radius.empty()) {
    throw_invalid("radius belongs to the exact filter, and cannot go with method=\"lattice\"");
  }
}

std::vector<double> Reach::halo() const {
  std::vector<double> halo = radii_;
  if (!is_exact_) {
    // This also holds the box of a pixel that the lattice does not reach.
    const double reach = std::sqrt(6 * static_cast<double>(dimension_ + 1));
    std::ranges::transform(sigmas_, halo.begin(), [=](double sigma) { return reach * sigma + 1; });
  }
  return halo;
}

lattice::exact::Window Reach::window(const ImageAxes& image, double negligible) const {
  const auto axes = static_cast<int>(sigmas_.size());
  // Along an axis the terms sum to less than 1 + 3 sigma, and those beyond t sigmas to less than
  // exp(-t^2 / 2) times that.
  double surprise = std::log(axes) - std::log(negligible);
  for (const double sigma : sigmas_) {
    surprise += std::log(1 + 3 * sigma);
  }
  lattice::exact::Window window{axes, product(image.batch()), {}, {}, {}};
  for (int axis = 0; axis < axes; ++axis) {
    const int fastest_first = axes - 1 - axis;
    const index_t extent = image.spatial()[axis];
    const double radius =
        std::min({radii_[axis], std::ceil(std::sqrt(2 * surprise) * sigmas_[axis]),
                  static_cast<double>(std::max<index_t>(extent - 1, 0))});
    window.extents[fastest_first] = extent;
    window.radii[fastest_first] = static_cast<index_t>(radius);
    window.inverse_sigmas[fastest_first] = radius == 0 ? 0 : 1 / sigmas_[axis];
  }
  return window;
}

std::vector<double> bilateral_halo(int spatial_axes, index_t guide_channels,
                                   const BilateralOptions<double>& options) {
  return Reach(spatial_axes, guide_channels, options.method, options.sigma_space, options.radius)
      .halo();
}

}  // namespace zono::image
