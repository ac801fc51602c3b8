#pragma once

// The searches for a batch of queries.

#include "core/parallel/cpu_backend.hpp"
#include "so3/index/catalogue.hpp"
#include "so3/index/run.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {

struct Queries {
  Rotations rotations;
  index_t count;
};

/// `out` has k entries for each query.
template <class AnyBackend, Real T>
void query_nearest(const AnyBackend& backend, const Catalogue<T>& catalogue, const Queries& queries,
                   index_t k, const Run<T>& out);

template <class AnyBackend, Real T>
Neighbours<T> query_within(const AnyBackend& backend, const Catalogue<T>& catalogue,
                           const Queries& queries, double radius);

/// One query that has entered the zone, on the calling thread, for k below `kLongRun`.
template <Real T>
void query_nearest_here(const Catalogue<T>& catalogue, const Quaternion<T>& query, index_t k,
                        const Run<T>& out);

/// `query_nearest` for k = 1, in a catalogue that `is_one_grid`.
void query_side_by_side(const CpuBackend& cpu, const Catalogue<float>& catalogue,
                        const Queries& queries, const Run<float>& out);

}  // namespace zono::so3
