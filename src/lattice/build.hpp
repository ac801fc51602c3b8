#pragma once

// From points to a lattice, on either back end.

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "core/call.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {

template <class AnyBackend, Real T>
Box bound(const Call<AnyBackend>& call, const Points<T>& points) {
  Box box = survey(call.backend(), points);
  if (box.has_bad_point != 0) {
    call.raise_failure();
  }
  for (int axis = 0; axis < points.grid_axes && points.count > 0; ++axis) {
    const double last = static_cast<double>(points.grid[axis] - 1) + points.origin[axis];
    box.include(axis, points.in_sigmas(axis, points.origin[axis]), points.in_sigmas(axis, last));
  }
  return box;
}

inline void require_few_candidates(index_t count) {
  if (count >= std::numeric_limits<std::uint32_t>::max()) {
    throw_invalid("positions have ", count,
                  " distinct corners in their tiles; the limit is 2^32 - 2");
  }
}

/// Makes the graph of `count` candidates, and returns the vertex of each.
template <class AnyBackend>
Array<std::uint32_t, 1> build_graph(const AnyBackend& backend, Array<std::uint64_t, 1> keys,
                                    index_t count, Graph& graph) {
  require_few_candidates(count);
  auto vertices = backend.template allocate<std::uint32_t>(count);
  {
    auto buckets = zeros<KeyTable::Bucket>(backend, KeyTable::buckets_for(count));
    auto owners = backend.template allocate<std::uint32_t>(count);
    const Candidates candidates{.table = KeyTable(buckets.data(), keys.data(), count),
                                .count = count,
                                .words = graph.geometry.words,
                                .owners = owners.data(),
                                .vertices = vertices.data()};
    graph.vertices = number_vertices(backend, candidates);
    if (graph.vertices > std::numeric_limits<std::int32_t>::max()) {
      throw_invalid("positions make ", graph.vertices, " lattice vertices; the limit is 2^31 - 1");
    }
    GraphSteps<AnyBackend>::collect(backend, candidates, graph);
  }
  keys = {};
  GraphSteps<AnyBackend>::link(backend, graph);
  return vertices;
}

template <class AnyBackend, Real T>
Structure<T> build(const Call<AnyBackend>& call, const Points<T>& sources,
                   const std::optional<Points<T>>& support = {}) {
  const AnyBackend& backend = call.backend();
  Box box = bound(call, sources);
  index_t items = sources.count == 0 ? 0 : sources.count / sources.per_item;
  if (support && support->count > 0) {
    const Box support_box = bound(call, *support);
    for (int axis = 0; axis < sources.dimension; ++axis) {
      box.include(axis, support_box);
    }
    items = support->count / support->per_item;
  }

  Structure<T> lattice;
  const Geometry& geometry = lattice.graph.geometry = Geometry(sources.dimension, box, items);
  Located<T> located = locate(backend, geometry, sources);
  index_t count = located.corners.candidates;
  if (support) {
    // The support's candidates follow the sources', and no tile refers to them.
    const Located<T> extra = locate(backend, geometry, *support);
    const index_t own_words = count * geometry.words;
    const index_t extra_words = extra.corners.candidates * geometry.words;
    auto keys = backend.template allocate<std::uint64_t>(own_words + extra_words);
    backend.copy(located.keys.data(), keys.data(), own_words * sizeof(std::uint64_t));
    backend.copy(extra.keys.data(), keys.data() + own_words, extra_words * sizeof(std::uint64_t));
    located.keys = std::move(keys);
    count += extra.corners.candidates;
  }
  lattice.sources = std::move(located.corners);
  lattice.sources.vertices = build_graph(backend, std::move(located.keys), count, lattice.graph);
  prepare_splat(backend, lattice.graph, lattice.sources);
  return lattice;
}

/// The corners of points that only read the lattice. Call `prepare_splat` before splatting from
/// them.
template <class AnyBackend, Real T>
Corners<T> find_corners(const AnyBackend& backend, const Graph& graph, const Points<T>& queries) {
  Located<T> located = locate(backend, graph.geometry, queries);
  require_few_candidates(located.corners.candidates);
  located.corners.vertices =
      GraphSteps<AnyBackend>::find(backend, graph, located.keys.data(), located.corners.candidates);
  return std::move(located.corners);
}

}  // namespace zono::lattice
