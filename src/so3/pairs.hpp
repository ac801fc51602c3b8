#pragma once

// The steps behind the distances of pairs and boxes.

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "so3/rotations.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {

/// Row i of `p` with row i of `q`.
struct Pairs {
  Rotations p;
  Rotations q;
  index_t count;
  Symmetries<double> symmetries;
  Metric metric;
};

template <class AnyBackend, Real T>
void measure_pairs(const AnyBackend& backend, const Pairs& pairs, T* out);

/// `d_p` or `d_q` may be null.
template <class AnyBackend, Real T>
void pull_back(const AnyBackend& backend, const Pairs& pairs, const Input<T>& grad, T* d_p, T* d_q);

template <Real T>
struct Boxes {
  Rotations q;
  Input<T> lower;
  Input<T> upper;

  /// Fails at an element of `lower` that exceeds its `upper`.
  Check ordered;

  index_t count;
  Metric metric;

  /// Whether each box gives the distances to its 16 children.
  bool is_split;
};

template <class AnyBackend, Real T>
void measure_boxes(const AnyBackend& backend, const Boxes<T>& boxes, T* out);

template <class AnyBackend, Real T>
void normalise(const AnyBackend& backend, const Rotations& rotations, index_t count,
               Quaternion<T>* units);

/// Fills the line of each bad rotation with NaN. Searches take such a row for the identity, which
/// only a deferred call would show.
template <class AnyBackend, Real T>
void spoil_lines(const AnyBackend& backend, const Rotations& rotations, const View<T, 2>& lines);

/// Every row of `p` with every row of `q`, all of unit length.
template <Real T>
struct AllPairs {
  const Quaternion<T>* p;
  index_t rows;
  const Quaternion<T>* q;
  index_t columns;
  Symmetries<T> symmetries;
  Metric metric;
};

template <Real T>
void measure_all_pairs(const CpuBackend& cpu, const AllPairs<T>& pairs, T* out);
template <Real T>
void measure_all_pairs(const CudaBackend& gpu, const AllPairs<T>& pairs, T* out);

}  // namespace zono::so3
