#pragma once

#include "core/parallel/cpu_backend.hpp"
#include "lattice/field.hpp"
#include "lattice/structure.hpp"

namespace zono::lattice {

/// The host splats this many channels at a time, which bounds the memory of its partial sums.
constexpr index_t kBandWidth = 32;

/// The splat of one band of channels: tiles write a partial sum for each candidate, and then each
/// vertex adds up its own. Nothing is atomic, so the result is the same on every run.
template <Real T>
struct SplatBand {
  CornersView<T> corners;
  const T* weights;
  Signal<T> signal;
  index_t first_channel;
  index_t width;
  T* partials;  ///< (candidates, width)
};

/// Sets each vertex's row of `field` to the sum of its candidates' rows of `partials`.
template <Real T>
void sum_candidates(const CpuBackend& cpu, const Corners<T>& corners,
                    const FieldView<const T>& partials, const FieldView<T>& field);

}  // namespace zono::lattice
