#include "image/diffusion/laplacian.hpp"

#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/reduce.hpp"
#include "image/diffusion/common/scatter.hpp"

namespace zono::image {
namespace {

template <int d>
struct WriteTerms {
  Medium medium;
  LaplacianView layout;
  LaplacianView::Term* terms;
  float* backward;
  std::uint16_t* edges;
  std::uint32_t* reach;

  ZONO_INLINE void operator()(index_t pixel) const {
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
        term = {narrowed(links[k].conductance), static_cast<std::int32_t>(raster.index_of(offset))};
        if (medium.holds_edges_back()) {
          const auto [ahead, behind] = medium.insulated<d>(pixel, links[k]);
          term.conductance = narrowed(ahead);
          backward[layout.place_of(pixel, k)] = narrowed(behind);
        }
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

/// The squared Frobenius norms of a tensor and of its inverse, which bound the greatest eigenvalue
/// and the inverse of the least. The second is infinite if the determinant leaves its type's range.
template <int d>
ZONO_INLINE Sums squared_norms(const TensorField& field, index_t pixel) {
  Symmetric<double, d> tensor;
  field.entries.visit([&](const auto* entries) {
    tensor =
        voronoi::symmetric_part<d>([&](int i, int j) { return entries[field.place(pixel, i, j)]; });
  });
  double squares = 0;
  double cofactor_squares = 0;
  double determinant = 0;
  each_in_triangle<d>([&](int i, int j) {
    const auto past = [&](int rows, int columns) {
      return tensor((i + rows) % d, (j + columns) % d);
    };
    const double sign = i == j ? 1 : -1;
    const double cofactor =
        d == 2 ? sign * past(1, 1) : past(1, 1) * past(2, 2) - past(1, 2) * past(2, 1);
    squares += (i == j ? 1 : 2) * tensor(i, j) * tensor(i, j);
    cofactor_squares += (i == j ? 1 : 2) * cofactor * cofactor;
    determinant += i == 0 || j == 0 ? tensor(i, j) * cofactor : 0;
  });
  const bool is_in_range = determinant > 1e-150 && determinant < 1e150;
  return {squares, is_in_range ? cofactor_squares / (determinant * determinant)
                               : std::numeric_limits<double>::infinity()};
}

}  // namespace

template <class AnyBackend>
Array<double, 1> in_pixels(const AnyBackend& backend, Reals tensors, index_t count, int dimension,
                           const Spacing& spacing) {
  auto scaled = backend.template allocate<double>(count * dimension * dimension);
  const auto scale = [=, out = scaled.data()] ZONO_ANYWHERE(index_t tensor) {
    each<3, 3>([&](int i, int j) {
      if (const index_t entry = (tensor * dimension + i) * dimension + j;
          i < dimension && j < dimension) {
        out[entry] = tensors[entry] * (spacing.shares[i] * spacing.shares[j]);
      }
    });
  };
  for_each(backend, "diffusion.spacing", count, scale, 9);
  return scaled;
}

template <class AnyBackend>
bool may_insulate(const AnyBackend& backend, const TensorField& field, const Raster& raster) {
  const auto norms = [=] ZONO_ANYWHERE(index_t pixel, int) {
    return raster.dimension == 2 ? squared_norms<2>(field, pixel) : squared_norms<3>(field, pixel);
  };
  auto squared_contrast = backend.template allocate<double>(1);
  const auto finish = [out = squared_contrast.data()]
      ZONO_ANYWHERE(int, const Sums& greatest) { *out = greatest[0] * greatest[1]; };
  ColumnSums table(backend, raster.pixels(), 1);
  sum_columns(backend, "diffusion.contrast", table, norms, finish, Greatest());
  return !(fetch(backend, squared_contrast.data()) <= kInsulatingContrast * kInsulatingContrast);
}

template <class AnyBackend>
Laplacian build_laplacian(const AnyBackend& backend, const Medium& medium) {
  const index_t pixels = medium.raster.pixels();
  const int terms = voronoi::num_weights(medium.raster.dimension);
  Laplacian laplacian{
      .raster = medium.raster,
      .terms = backend.template allocate<LaplacianView::Term>(terms * pixels),
      .backward = backend.template allocate<float>(medium.holds_edges_back() ? terms * pixels : 0),
      .edges = backend.template allocate<std::uint16_t>(pixels)};
  const auto write = [&]<int d>() {
    const WriteTerms<d> body{medium,
                             laplacian.view(),
                             laplacian.terms.data(),
                             laplacian.backward.data(),
                             laplacian.edges.data(),
                             laplacian.reach.data()};
    for_each(backend, "diffusion.terms", pixels, body, 4 * d * d * d);
  };
  medium.raster.dimension == 2 ? write.template operator()<2>() : write.template operator()<3>();
  sum_diagonal(backend, laplacian);
  return laplacian;
}

ZONO_FOR_THIS_BACKEND(in_pixels);
ZONO_FOR_THIS_BACKEND(may_insulate);
ZONO_FOR_THIS_BACKEND(build_laplacian);

}  // namespace zono::image
