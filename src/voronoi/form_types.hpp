#pragma once

#include <array>
#include <cstdint>

#include "voronoi/matrix.hpp"

namespace zono::voronoi {

template <int d>
using LatticeVector = std::array<std::int8_t, d>;

/// A change of the basis of offsets: row i holds the coordinates of the new vector i.
template <int d>
using Move = Matrix<std::int8_t, d>;

/// Minimal vectors of one form, a bit for each. A facet is known by the set that is off it.
using VectorSet = std::uint64_t;

/// One facet of a form's cone, for all that the form's symmetries turn it into.
template <int d>
struct FacetOrbit {
  int size;
  VectorSet facet;
  int neighbour;
  Move<d> move;  ///< To the basis in which the neighbour is the tabulated form.
};

/// A vertex of Ryskov's polyhedron, up to a change of basis. Specialisations have:
/// - `kVectors`: one of each pair of minimal vectors. The first d (d + 1) / 2 are the reference
///   vectors: their e e^T are a basis of the symmetric matrices.
/// - `weights(x)`: `kDenominator` times the weights on the reference vectors that sum to the packed
///   matrix x. `pull_back` is the transposed map.
/// - From four dimensions on, `kFacets`, and the `kSymmetries` that generate their orbits.
template <int d, int kNumber>
struct PerfectForm;

}  // namespace zono::voronoi
