#pragma once

// Defines `GraphSteps`. Each back end includes this once, and instantiates it.

#include "lattice/steps.hpp"

namespace zono::lattice {

/// A CPU has few loads in flight unless told what comes; a GPU has other threads.
template <class Words>
ZONO_INLINE void prefetch_ahead([[maybe_unused]] Words words,
                                [[maybe_unused]] const KeyTable& table,
                                [[maybe_unused]] const std::uint64_t* keys,
                                [[maybe_unused]] index_t index, [[maybe_unused]] index_t count) {
#ifndef __CUDA_ARCH__
  if (const index_t later = index + 24; later < count) {
    __builtin_prefetch(table.address(hash_key(words, load_key(words, keys, later))));
  }
#endif
}

template <class Words>
struct CollectVertex {
  Words words;
  Candidates candidates;
  KeyTable table;
  Sieve sieve;
  std::uint64_t* keys;

  ZONO_INLINE void operator()(index_t candidate) const {
    prefetch_ahead(words, table, candidates.keys, candidate, candidates.count);
    const std::uint32_t owner = candidates.owners[candidate];
    const std::uint32_t vertex = candidates.vertices[owner];
    if (owner != candidate) {
      candidates.vertices[candidate] = vertex;
      return;
    }
    const auto key = load_key(words, candidates.keys, candidate);
    words.each([&](int word) { keys[(vertex - index_t{1}) * words() + word] = key[word]; });
    const std::uint64_t hash = hash_key(words, key);
    table.insert_new(hash, vertex - 1);
    if (sieve.is_used()) {
      sieve.add(hash);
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
    prefetch_ahead(words, table, keys, index, count);
    const auto key = load_key(words, keys, index);
    vertices[index] = table.find(words, key, hash_key(words, key));
  }
};

template <class AnyBackend>
void GraphSteps<AnyBackend>::collect(const AnyBackend& backend, const Candidates& candidates,
                                     const Sieve& sieve, Graph& graph) {
  graph.keys = backend.template allocate<std::uint64_t>(graph.vertices * candidates.words);
  graph.buckets = zeros<KeyTable::Bucket>(backend, KeyTable::buckets_to_search(graph.vertices));
  graph.table = KeyTable(graph.buckets.span(), graph.keys.data(), graph.vertices);
  with_words(candidates.words, [&]<class Words>(Words words) {
    for_each(backend, "lattice.collect", candidates.count,
             CollectVertex<Words>{words, candidates, graph.table, sieve, graph.keys.data()}, 4);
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
