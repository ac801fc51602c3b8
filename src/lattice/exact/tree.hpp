#pragma once

// What lets a sweep over all pairs skip those that are out of reach.

#include "lattice/exact/planes.hpp"
#include "lattice/exact/sketch.hpp"

namespace zono::lattice::exact {

struct Ordering {
  Array<Sketch, 1> columns;
  Projection projection;
  MortonCurve curve;
};

/// Waits for a sample of the positions.
template <class AnyBackend, Real T>
Ordering plan_ordering(const AnyBackend& backend, const Filter<T>& filter, const Counts& counts);

/// Sorts each item's places along the curve, with the empty ones last. Returns their keys.
template <class AnyBackend, Real T>
Array<std::uint64_t, 1> sort_places(const AnyBackend& backend, const Ordering& ordering,
                                    const T* points, index_t items, Placement& placement);

/// See `Pairs::seeds`.
template <class AnyBackend, Real T>
Array<std::uint32_t, 1> find_seeds(const AnyBackend& backend, index_t items,
                                   const Array<std::uint64_t, 1>& reader_keys,
                                   const Array<std::uint64_t, 1>& source_keys);

/// (kSketchAxes, stride)
template <class AnyBackend, Real T>
Array<T, 1> sketch_planes(const AnyBackend& backend, const Projection& projection,
                          const Planes<T>& planes);

/// Sets `pairs.tree` to one of the other side, and returns its memory.
template <class AnyBackend, Real T>
Array<Node<T>, 1> build_tree(const AnyBackend& backend, const Side<T>& other, const T* sketches,
                             Pairs<T>& pairs);

}  // namespace zono::lattice::exact
