#pragma once

// Defines `GraphSteps`. Each back end includes this once, and instantiates it.

#include "lattice/steps.hpp"

namespace zono::lattice {

/// How many items ahead the host asks for a bucket.
constexpr index_t kLookAhead = 12;

template <class Words>
struct CollectVertex {
  Words words;
  Candidates candidates;
  KeyTable table;
  Sieve sieve;
  std::uint64_t* keys;

  ZONO_INLINE void operator()(index_t candidate) const {
    if (const index_t later = candidate + kLookAhead; kOnHost && later < candidates.count) {
      table.prefetch(hash_key(words, load_key(words, candidates.table.keys(), later)));
    }
    const std::uint32_t owner = candidates.owners[candidate];
    const std::uint32_t vertex = candidates.vertices[owner];
    if (owner != candidate) {
      candidates.vertices[candidate] = vertex;
      return;
    }
    const auto key = load_key(words, candidates.table.keys(), candidate);
    words.each([&](int word) { keys[(vertex - index_t{1}) * words() + word] = key[word]; });
    const std::uint64_t hash = hash_key(words, key);
    table.insert_new(hash, vertex - 1);
    if (sieve.is_used()) {
      sieve.add(hash);
    }
  }
};

/// Looks up only the neighbours ahead; each one found has this vertex behind it.
template <class Words>
struct LinkVertex {
  Words words;
  Geometry geometry;
  KeyTable table;
  Sieve sieve;
  index_t rows;
  std::uint32_t* ahead;
  std::uint32_t* behind;

  ZONO_INLINE Key<Words> step(Key<Words> key, int axis) const {
    words.each([&](int word) { key[word] += geometry.unit[word][axis]; });
    return key;
  }

  ZONO_INLINE unsigned all_axes() const { return (2U << geometry.dimension) - 1; }

  /// A mask of the axes along which there may be a neighbour.
  ZONO_INLINE unsigned sift(const Key<Words>& key) const {
    if (!sieve.is_used()) {
      return all_axes();
    }
    unsigned axes = 0;
    for (int axis = 0; axis <= geometry.dimension; ++axis) {
      axes |= (sieve.may_hold(hash_key(words, step(key, axis))) ? 1U : 0U) << axis;
    }
    return axes;
  }

  ZONO_INLINE void operator()(index_t vertex) const {
    const auto key = vertex == kAbsent ? Key<Words>{} : load_key(words, table.keys(), vertex - 1);
    const unsigned axes = vertex == kAbsent ? 0 : sift(key);
    if (axes != all_axes()) {
      for (int axis = 0; axis <= geometry.dimension; ++axis) {
        ahead[axis * rows + vertex] = kAbsent;
      }
    }
    for (unsigned rest = axes; rest != 0; rest &= rest - 1) {
      const int axis = lowest_bit(rest);
      const std::uint32_t neighbour = table.find(words, step(key, axis));
      ahead[axis * rows + vertex] = neighbour;
      if (neighbour != kAbsent) {
        behind[axis * rows + neighbour] = vertex;
      }
    }
  }
};

template <class Words>
struct FindVertex {
  Words words;
  KeyTable table;
  const std::uint64_t* keys;
  index_t count;
  std::uint32_t* vertices;

  ZONO_INLINE void operator()(index_t index) const {
    if (const index_t later = index + kLookAhead; kOnHost && later < count) {
      table.prefetch(hash_key(words, load_key(words, keys, later)));
    }
    vertices[index] = table.find(words, load_key(words, keys, index));
  }
};

template <class AnyBackend>
void GraphSteps<AnyBackend>::collect(const AnyBackend& backend, const Candidates& candidates, const Sieve& sieve, Graph& graph) {
  graph.keys = backend.template allocate<std::uint64_t>(graph.vertices * candidates.words);
  graph.buckets = zeros<KeyTable::Bucket>(backend, KeyTable::buckets_to_search(graph.vertices));
  graph.table = KeyTable(graph.buckets, graph.keys.data(), graph.vertices);
  with_words(candidates.words, [&]<class Words>(Words words) {
    for_each(backend, "lattice.collect", candidates.count,
             CollectVertex<Words>{words, candidates, graph.table, sieve, graph.keys.data()}, 4);
  });
}

template <class AnyBackend>
void GraphSteps<AnyBackend>::link(const AnyBackend& backend, const Sieve& sieve, Graph& graph) {
  const int axes = graph.geometry.dimension + 1;
  graph.ahead = backend.template allocate<std::uint32_t>(axes * graph.rows());
  graph.behind = zeros<std::uint32_t>(backend, axes * graph.rows());
  with_words(graph.geometry.words, [&]<class Words>(Words words) {
    const LinkVertex<Words> link{words,        graph.geometry, graph.table, sieve, graph.rows(), graph.ahead.data(), graph.behind.data()};
    for_each(backend, "lattice.link", graph.rows(), link, axes);
  });
}

template <class AnyBackend>
Array<std::uint32_t, 1> GraphSteps<AnyBackend>::find(const AnyBackend& backend, const Graph& graph,
                                                     const std::uint64_t* keys, index_t count) {
  auto vertices = backend.template allocate<std::uint32_t>(count);
  with_words(graph.geometry.words, [&]<class Words>(Words words) {
    for_each(backend, "lattice.find", count,
             FindVertex<Words>{words, graph.table, keys, count, vertices.data()}, 4);
  });
  return vertices;
}

}  // namespace zono::lattice
