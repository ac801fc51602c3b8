#pragma once

// From points to a lattice, on either back end.

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "core/call/call.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {

template <Real T>
void include_grid(const Points<T>& points, Box& box) {
  for (int axis = 0; axis < points.grid_axes && points.count > 0; ++axis) {
    const double last = static_cast<double>(points.grid[axis] - 1) + points.origin[axis];
    box.include(axis, points.in_sigmas(axis, points.origin[axis]), points.in_sigmas(axis, last));
  }
}

template <class AnyBackend, Real T>
Box bound(const Call<AnyBackend>& call, const Points<T>& points) {
  Box box = survey(call.backend(), points);
  if (box.has_bad_point != 0) {
    call.raise_failure();
  }
  include_grid(points, box);
  return box;
}

/// Sets `geometry` to one that holds the points. Most sets fit a guess, which spares the pass that
/// bounds them.
template <class AnyBackend, Real T>
Located<T> fit_and_locate(const Call<AnyBackend>& call, const Points<T>& points,
                          Geometry& geometry) {
  Box grid{};
  include_grid(points, grid);
  if (const auto guess = guess_box(grid, points.grid_axes, points.dimension, points.items())) {
    geometry = Geometry(points.dimension, *guess, points.items());
    Located<T> located = locate(call.backend(), geometry.confined_to(*guess), points);
    if (!located.has_strays) {
      return located;
    }
  }
  geometry = Geometry(points.dimension, bound(call, points), points.items());
  return locate(call.backend(), geometry, points);
}

/// The support's candidates follow the sources', and no tile refers to them.
template <class AnyBackend, Real T>
Located<T> fit_and_locate(const Call<AnyBackend>& call, const Points<T>& sources,
                          const Points<T>& support, Geometry& geometry) {
  const AnyBackend& backend = call.backend();
  Box box = bound(call, sources);
  const Box support_box = bound(call, support);
  for (int axis = 0; axis < sources.dimension; ++axis) {
    box.include(axis, support_box);
  }
  geometry = Geometry(sources.dimension, box, std::max(sources.items(), support.items()));

  Located<T> located = locate(backend, geometry, sources);
  const Located<T> extra = locate(backend, geometry, support);
  const index_t own_words = located.key_count * geometry.words;
  const index_t extra_words = extra.key_count * geometry.words;
  auto keys = backend.template allocate<std::uint64_t>(own_words + extra_words);
  backend.copy(located.keys.data(), keys.data(), own_words * sizeof(std::uint64_t));
  backend.copy(extra.keys.data(), keys.data() + own_words, extra_words * sizeof(std::uint64_t));
  located.keys = std::move(keys);
  located.key_count += extra.key_count;
  return located;
}

inline void require_few_candidates(index_t count) {
  if (count >= std::numeric_limits<std::uint32_t>::max()) {
    throw_invalid("positions have ", count,
                  " distinct corners in their tiles; the limit is 2^32 - 2");
  }
}

template <class AnyBackend>
void link_graph(const AnyBackend& backend, const BloomFilter& bloom, Graph& graph) {
  const int axes = graph.geometry.dimension + 1;
  graph.ahead = backend.template allocate<std::uint32_t>(axes * graph.rows());
  graph.behind = zeros<std::uint32_t>(backend, axes * graph.rows());
  link(backend, Linking{graph.table, bloom, graph.geometry.words, axes, graph.geometry.unit,
                        graph.rows(), graph.ahead.data(), graph.behind.data()});
}

/// Makes a vertex of each distinct key, and tells the corners theirs.
template <class AnyBackend, Real T>
Corners<T> build_graph(const AnyBackend& backend, Located<T> located, Graph& graph) {
  const index_t count = located.key_count;
  require_few_candidates(count);
  Corners<T>& corners = located.corners;
  corners.vertices = backend.template allocate<std::uint32_t>(count);
  auto owners = backend.template allocate<std::uint32_t>(count);
  const Candidates candidates{.keys = located.keys.data(),
                              .count = count,
                              .words = graph.geometry.words,
                              .owners = owners.data(),
                              .vertices = corners.vertices.data()};
  const Numbering numbering = number_vertices(backend, candidates);
  graph.vertices = numbering.vertices;
  corners.may_be_crowded = numbering.may_be_crowded != 0;
  if (graph.vertices > std::numeric_limits<std::int32_t>::max()) {
    throw_invalid("positions make ", graph.vertices, " lattice vertices; the limit is 2^31 - 1");
  }

  auto bloom_words = zeros<std::uint32_t>(
      backend, BloomFilter::words_for(graph.vertices, graph.geometry.dimension));
  const BloomFilter bloom(bloom_words.data(), bloom_words.size());
  collect_vertices(backend, candidates, bloom, graph);
  // Freed first, so that the links can take their place.
  located.keys = {};
  owners = {};
  link_graph(backend, bloom, graph);
  prepare_splat(backend, graph, corners);
  return std::move(corners);
}

template <class AnyBackend, Real T>
Structure<T> build(const Call<AnyBackend>& call, const Points<T>& sources,
                   const std::optional<Points<T>>& support = {}) {
  Structure<T> lattice;
  Geometry& geometry = lattice.graph.geometry;
  Located<T> located = support ? fit_and_locate(call, sources, *support, geometry)
                               : fit_and_locate(call, sources, geometry);
  lattice.sources = build_graph(call.backend(), std::move(located), lattice.graph);
  lattice.points = sources.count;
  return lattice;
}

/// The corners of points that only read the lattice. A splat needs `prepare_splat` first.
template <class AnyBackend, Real T>
Corners<T> find_corners(const AnyBackend& backend, const Graph& graph, const Points<T>& queries) {
  Located<T> located = locate(backend, graph.geometry, queries);
  require_few_candidates(located.corners.candidates);
  located.corners.vertices =
      find_vertices(backend, graph, located.keys.data(), located.corners.candidates);
  return std::move(located.corners);
}

}  // namespace zono::lattice
