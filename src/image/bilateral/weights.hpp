#pragma once

// Weights on the lattice: it filters the channels (w v, w), and the result is their quotient.

#include "core/call/check.hpp"
#include "lattice/exact/filter.hpp"
#include "lattice/points.hpp"
#include "zono/array.hpp"

namespace zono::image {

template <Real T>
struct Weighted {
  Input<T> image;
  Input<T> weights;
  index_t pixels;
  index_t channels;
};

/// (pixels, channels + 1). It checks the weights, and the pixels whose weights are positive.
template <class AnyBackend, Real T>
Array<T, 1> multiply_by_weights(const AnyBackend& backend, const Weighted<T>& weighted);

/// The features, with the pixels of weight 0 so far from the others that their vertices never meet.
template <class AnyBackend, Real T>
Array<T, 1> set_holes_apart(const AnyBackend& backend, const lattice::Points<T>& points,
                            const T* weights);

/// A pixel without a mass keeps its value.
template <class AnyBackend, Real T>
void divide_by_masses(const AnyBackend& backend, const Weighted<T>& weighted, const T* sums, T* out,
                      Check overflow);

/// The gradient of the sums.
template <class AnyBackend, Real T>
Array<T, 1> through_division(const AnyBackend& backend, const Weighted<T>& weighted, const T* sums,
                             Input<T> grad);

template <Real T>
struct WeightedPullback {
  const T* sums;
  const T* grad;
  const T* d_products;
  lattice::exact::Selection served_exactly;
  T* d_image;  ///< Added to.
  T* d_weights;
  Check overflow;
};

template <class AnyBackend, Real T>
void through_multiplication(const AnyBackend& backend, const Weighted<T>& weighted,
                            const WeightedPullback<T>& pullback);

}  // namespace zono::image
