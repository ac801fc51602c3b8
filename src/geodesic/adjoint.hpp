#pragma once

#include "geodesic/fronts.hpp"
#include "geodesic/ledger.hpp"

namespace zono::geodesic {

/// By problem, counted through the whole batch. Those that are wanted start as zeros.
struct Pullback {
  Reals grad;
  Check bad_grad;

  MediumGradients medium;
  double* d_source_values;
  double* d_at;
};

/// Takes the passes back, from the last. The results are those of `probes` unless that has no
/// positions.
template <class AnyBackend>
void pull_back(const AnyBackend& backend, const Setting& setting, const Fronts& fronts,
               const Probes& probes, const Pullback& pullback);

/// Hands each point's adjoint, by problem and slot, to what its equation or its seed was made of in
/// one of the passes.
template <class AnyBackend>
void pull_back_points(const AnyBackend& backend, const Setting& setting, const Fronts& fronts,
                      const Solved& solved, const Ledger& ledger, const double* adjoints);

}  // namespace zono::geodesic
