#include "image/diffusion/laplacian.hpp"

#include "core/greatest.hpp"
#include "image/diffusion/scatter.hpp"

namespace zono::image {
namespace {

template <int d>
struct WriteTerms {
  Medium medium;
  LaplacianView layout;
  LaplacianView::Term* terms;
  std::uint16_t* edges;
  std::uint32_t* reach;

  ZONO_INLINE void operator()(index_t pixel) const {
    // Far past every limit on the time, and still a float.
    constexpr double kGreatestConductance = 1e30;
    const Raster& raster = medium.raster;
    const Coordinates at = raster.pixel_at(pixel);
    const auto links = medium.links_at<d>(pixel);
    unsigned inside = 0;
    each<voronoi::kSlots<d>>([&](int k) {
      const Coordinates& offset = links[k].offset;
      const unsigned sides = raster.edges_inside(at, offset);
      LaplacianView::Term term{};
      if (sides != 0 && links[k].conductance > 0) {
        inside |= sides << 2 * k;
        term = {static_cast<float>(lesser(links[k].conductance, kGreatestConductance)),
                static_cast<std::int32_t>(raster.index_of(offset))};
        if constexpr (!kIsOnGpu) {
          each<2>(
              [&](int axis) { atomic_max<std::uint32_t>(reach[axis], std::abs(offset[axis])); });
        }
      }
      terms[layout.place_of(pixel, k)] = term;
    });
    edges[pixel] = static_cast<std::uint16_t>(inside);
  }
};

void sum_diagonal(const ThisBackend& backend, Laplacian& laplacian) {
  const LaplacianView view = laplacian.view();
  laplacian.diagonal = zeros<double>(backend, view.pixels);
  double* const diagonal = laplacian.diagonal.data();
  scatter(backend, "diffusion.diagonal", laplacian, 1, [=] ZONO_ANYWHERE(index_t, index_t pixel) {
    double own = 0;
    view.for_each_edge(pixel, [&](index_t other, double conductance) {
      deposit(diagonal[other], conductance);
      own += conductance;
    });
    deposit(diagonal[pixel], own);
  });
  const auto greatest = greatest_of(backend, "diffusion.stiffness", view.pixels,
                                    [=] ZONO_ANYWHERE(index_t pixel) { return diagonal[pixel]; });
  // The order of a GPU's deposits may change the last digit, which a float does not show.
  laplacian.stiffness = static_cast<float>(fetch(backend, greatest.data()));
}

}  // namespace

template <class AnyBackend>
Laplacian build_laplacian(const AnyBackend& backend, const Medium& medium) {
  const index_t pixels = medium.raster.pixels();
  const int terms = voronoi::num_weights(medium.raster.dimension);
  Laplacian laplacian{.raster = medium.raster,
                      .terms = backend.template allocate<LaplacianView::Term>(terms * pixels),
                      .edges = backend.template allocate<std::uint16_t>(pixels)};
  const auto write = [&]<int d>() {
    const WriteTerms<d> body{medium, laplacian.view(), laplacian.terms.data(),
                             laplacian.edges.data(), laplacian.reach.data()};
    for_each(backend, "diffusion.terms", pixels, body, 4 * d * d * d);
  };
  medium.raster.dimension == 2 ? write.template operator()<2>() : write.template operator()<3>();
  sum_diagonal(backend, laplacian);
  return laplacian;
}

ZONO_FOR_THIS_BACKEND(build_laplacian);

}  // namespace zono::image
