#pragma once

// The time times L, as each pixel's own links. A product scatters along them, so that no matrix
// has to be assembled.

#include "image/diffusion/medium.hpp"

namespace zono::image {

struct LaplacianView {
  struct alignas(8) Term {
    float conductance;

    /// The difference of indices.
    std::int32_t step;
  };

  index_t pixels;
  int terms_per_pixel;

  const Term* terms;

  /// In the places of the terms: their conductances backward. Null if those are the same.
  const float* backward;

  /// For each pixel, two bits a term: whether its edges forward and backward are in the image.
  const std::uint16_t* edges;

  /// A GPU wants the pixels of one term together, and the host the terms of one pixel.
  ZONO_INLINE index_t place_of(index_t pixel, int term) const {
    return kIsOnGpu ? term * pixels + pixel : pixel * terms_per_pixel + term;
  }

  /// Calls `body(other, conductance)` for each edge that the pixel adds.
  template <class Body>
  ZONO_INLINE void for_each_edge(index_t pixel, const Body& body) const {
    const Term* term = terms + place_of(pixel, 0);
    for (unsigned left = edges[pixel]; left != 0; left >>= 2, term += place_of(0, 1)) {
      const Term link = *term;
      if ((left & 1) != 0) {
        body(pixel + link.step, link.conductance);
      }
      if ((left & 2) != 0) {
        body(pixel - link.step, backward == nullptr ? link.conductance : backward[term - terms]);
      }
    }
  }
};

struct Laplacian {
  Raster raster;
  Array<LaplacianView::Term, 1> terms;
  Array<float, 1> backward;
  Array<std::uint16_t, 1> edges;

  /// The longest offsets along the first two axes. Only the host needs them.
  std::array<std::uint32_t, 2> reach{};

  Array<double, 1> diagonal{};

  /// The greatest entry of the diagonal.
  double stiffness = 0;

  LaplacianView view() const {
    return {raster.pixels(), voronoi::num_weights(raster.dimension), terms.data(),
            backward.size() > 0 ? backward.data() : nullptr, edges.data()};
  }
};

template <class AnyBackend>
Laplacian build_laplacian(const AnyBackend& backend, const Medium& medium);

/// Multiplies the planes by exp(-time L).
template <class AnyBackend, Real T>
void evolve(const AnyBackend& backend, const Laplacian& laplacian, Planes<T>& planes);

/// Multiplies the planes by the inverse of I + time L.
template <class AnyBackend, Real T>
void step_implicitly(const AnyBackend& backend, const Laplacian& laplacian, Planes<T>& planes);

}  // namespace zono::image
