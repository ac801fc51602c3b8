#pragma once

// From a structure tensor to the diffusion tensor with the same eigenvectors.

#include <cmath>

#include "core/math/eigen.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "zono/diffusion.hpp"

namespace zono::image {

template <Real T, int d>
struct ReplaceEigenvalues {
  index_t pixels;
  T* tensors;
  const double* greatest_trace;
  Enhancement kind;
  T contrast;
  T alpha;
  std::array<T, d> shares;

  ZONO_INLINE T& entry(index_t pixel, int i, int j) const {
    return tensors[Symmetric<T, d>::place(i, j) * pixels + pixel];
  }

  ZONO_INLINE T trace(index_t pixel) const {
    T sum = 0;
    each<d>([&](int i) { sum += entry(pixel, i, i); });
    return sum;
  }

  ZONO_INLINE T gate(T gap) const {
    const T ratio = quick_quotient(contrast, gap);
    return gap >= std::numeric_limits<T>::min() ? std::exp(-ratio * ratio) : 0;
  }

  ZONO_INLINE T scale() const {
    const auto greatest = static_cast<T>(*greatest_trace);
    return greatest > std::numeric_limits<T>::min() ? quick_quotient(T{1}, greatest) : 0;
  }

  ZONO_INLINE void operator()(index_t pixel) const {
    const T factor = scale();
    Symmetric<T, d> structure;
    each_in_triangle<d>([&](int i, int j) { structure(i, j) = factor * entry(pixel, i, j); });
    const Eigenpairs<T, d> eigen = eigenpairs(structure);
    T least = eigen.values[0];
    T most = least;
    each<d>([&](int k) {
      least = lesser(least, eigen.values[k]);
      most = greater(most, eigen.values[k]);
    });
    // The identity is added last, so that where nothing stands out it is exact.
    std::array<T, d> excess;
    each<d>([&](int k) {
      excess[k] = kind == Enhancement::kCoherence ? gate(most - eigen.values[k])
                                                  : -gate(eigen.values[k] - least);
    });
    const T base = kind == Enhancement::kCoherence ? alpha : 1;
    each_in_triangle<d>([&](int i, int j) {
      T sum = 0;
      each<d>([&](int k) { sum += excess[k] * eigen.vectors(k, i) * eigen.vectors(k, j); });
      entry(pixel, i, j) = ((1 - alpha) * sum + (i == j ? base : 0)) * (shares[i] * shares[j]);
    });
  }
};

/// Does the same for all pixels.
template <Real T, int d>
void replace_in_vectors(const CpuBackend& cpu, const ReplaceEigenvalues<T, d>& replace);

}  // namespace zono::image
