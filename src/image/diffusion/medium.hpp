#pragma once

#include "core/math/scalars.hpp"
#include "image/diffusion/insulators.hpp"
#include "voronoi/solve.hpp"

namespace zono::image {

/// One term of a pixel x: it joins x to x + offset and to x - offset.
struct Link {
  /// Half the term's weight, times the time.
  double conductance;
  Coordinates offset;
};

/// The cap is far past every limit on the time.
ZONO_INLINE float narrowed(double conductance) {
  return static_cast<float>(lesser(conductance, 1e30));
}

/// The tensors of a diffusion, and how long it lasts.
struct Medium {
  Raster raster;
  double time;

  TensorField tensors;

  /// If false, no tensor holds back another's edges.
  bool has_insulators;

  Presence presence{};

  Check not_finite;
  Check not_symmetric;
  Check not_definite;
  Check out_of_range;

  /// Whether `insulated` may differ from a link's own conductance.
  ZONO_INLINE bool holds_edges_back() const { return has_insulators || presence.mask != nullptr; }

  template <int d>
  ZONO_INLINE std::array<Link, voronoi::kSlots<d>> links_at(index_t pixel) const {
    const auto place = [&](int i, int j) { return tensors.place(pixel, i, j); };
    Symmetric<double, d> matrix;
    double asymmetry = 0;
    tensors.entries.visit([&](const auto* entries) {
      const auto entry = [&](int i, int j) { return entries[place(i, j)]; };
      matrix = voronoi::symmetric_part<d>(entry);
      asymmetry = voronoi::asymmetry_of<d>(entry);
    });
    if (asymmetry != 0) {
      tensors.entries.visit([&](const auto* entries) {
        if (!voronoi::is_nearly_symmetric<d>([&](int i, int j) { return entries[place(i, j)]; })) {
          not_symmetric.fail(pixel);
        }
      });
    }
    const voronoi::Atlas<d> atlas;
    const voronoi::Solution<d> solution = voronoi::solve(atlas, matrix);
    const bool is_solved = solution.verdict == voronoi::Verdict::kSolved;
    if (!is_solved) [[unlikely]] {
      each<d, d>([&](int i, int j) {
        if (!std::isfinite(tensors.entries[place(i, j)])) {
          not_finite.fail(place(i, j));
        }
      });
      (solution.verdict == voronoi::Verdict::kOutOfRange ? out_of_range : not_definite).fail(pixel);
    }
    const auto offsets = stencil(atlas, solution);
    const bool conducts = is_solved && presence[pixel];
    std::array<Link, voronoi::kSlots<d>> links{};
    each<voronoi::kSlots<d>>([&](int k) {
      links[k].conductance = conducts ? time / 2 * solution.weights[k] : 0;
      each<d>([&](int axis) { links[k].offset[axis] = offsets[k * d + axis]; });
    });
    return links;
  }

  /// What insulators and absent ends leave of a link's conductance, forward and backward.
  template <int d>
  ZONO_INLINE std::array<double, 2> insulated(index_t pixel, const Link& link) const {
    const Coordinates at = raster.pixel_at(pixel);
    std::array<double, 2> sides = {link.conductance, link.conductance};
    each<2>([&](int side) {
      Coordinates offset{};
      each<d>([&](int axis) { offset[axis] = side == 0 ? link.offset[axis] : -link.offset[axis]; });
      if (!(link.conductance > 0) || !raster.contains(at, offset, 1)) {
        return;
      }
      if (!presence[pixel + raster.index_of(offset)]) {
        sides[side] = 0;
      } else if (has_insulators) {
        sides[side] =
            lesser(sides[side], time / 2 * greatest_weight<d>(tensors, raster, at, offset));
      }
    });
    return sides;
  }
};

}  // namespace zono::image
