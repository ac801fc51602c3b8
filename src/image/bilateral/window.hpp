#pragma once

// Which method a bilateral filter takes, and the exact one's window.

#include <vector>

#include "image/pixels.hpp"
#include "lattice/exact/sweep.hpp"
#include "zono/image.hpp"

namespace zono::image {

/// The options that decide it, checked, and with a number for each spatial axis in array order.
class Reach {
 public:
  Reach(int axes, index_t guide_channels, lattice::Method method,
        const std::vector<double>& sigma_space, const std::vector<index_t>& radius);

  bool is_exact() const { return is_exact_; }

  std::vector<double> halo() const;

  /// Leaves out the pixels whose terms sum to less than `negligible` times the centre's.
  lattice::exact::Window window(const ImageAxes& image, double negligible) const;

 private:
  index_t dimension_;
  std::vector<double> sigmas_;
  std::vector<double> radii_;
  bool is_exact_;
};

}  // namespace zono::image
