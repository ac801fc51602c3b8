#pragma once

// Between the solvers' slots and the caller's arrays.

#include "geodesic/links.hpp"

namespace zono::geodesic {

/// The distances of the problems in progress.
struct Field {
  Medium medium;
  SourceList sources;

  /// By problem and slot. There are no labels if there is only one source, or none is wanted.
  const double* values;
  const Label* labels;

  double limit;

  ZONO_INLINE bool is_finite(double value) const { return value != kUnreached && value <= limit; }

  /// Of a point that is reached.
  ZONO_INLINE Label label(index_t row) const {
    return labels == nullptr ? label_of(0) : labels[row];
  }
};

/// The caller's positions, and the check on them.
struct Probes {
  const double* positions = nullptr;
  index_t count = 0;

  Strides strides{};
  Check outside{};

  /// Tells whether the position lies in the grid.
  ZONO_INLINE bool read(const Medium& medium, index_t problem, index_t i,
                        Position<>& position) const {
    const index_t row = strides(medium.first_problem + problem, i) / medium.grid.axes();
    return medium.grid.read(positions, row, outside, position);
  }
};

/// By problem, counted through the whole batch.
struct Results {
  RealOutput out;
  Check overflow;

  /// Null if it is not wanted.
  std::int64_t* nearest = nullptr;

  /// If not null, `out` gets its sign.
  Reals level{};
};

template <class AnyBackend>
Array<double, 1> unreached(const AnyBackend& backend, index_t count);

template <class AnyBackend>
void write_field(const AnyBackend& backend, const Field& field, index_t problems,
                 const Results& results);

template <class AnyBackend>
void write_probes(const AnyBackend& backend, const Field& field, index_t problems,
                  const Probes& probes, const Results& results);

/// Writes `carried`, by problem and slot, where the field is finite, and 0 elsewhere.
template <class AnyBackend>
void write_carried(const AnyBackend& backend, const Field& field, index_t problems,
                   const double* carried, RealOutput out);

}  // namespace zono::geodesic
