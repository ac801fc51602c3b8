// From keys to the numbers of their vertices.

#include "core/parallel/this_backend.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

template <class Words>
struct CollectVertex {
  Words words;
  Candidates candidates;
  KeyTable table;
  BloomFilter bloom;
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
    if (bloom.is_used()) {
      bloom.add(hash);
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

}  // namespace

template <class AnyBackend>
void collect_vertices(const AnyBackend& backend, const Candidates& candidates,
                      const BloomFilter& bloom, Graph& graph) {
  graph.keys = backend.template allocate<std::uint64_t>(graph.vertices * candidates.words);
  graph.buckets = zeros<KeyTable::Bucket>(backend, KeyTable::buckets_to_search(graph.vertices));
  graph.table = KeyTable(graph.buckets.span(), graph.keys.data(), graph.vertices);
  with_words(candidates.words, [&]<class Words>(Words words) {
    for_each(backend, "lattice.collect", candidates.count,
             CollectVertex<Words>{words, candidates, graph.table, bloom, graph.keys.data()}, 4);
  });
}

template <class AnyBackend>
Array<std::uint32_t, 1> find_vertices(const AnyBackend& backend, const Graph& graph,
                                      const std::uint64_t* keys, index_t count) {
  auto vertices = backend.template allocate<std::uint32_t>(count);
  with_words(graph.geometry.words, [&]<class Words>(Words words) {
    for_each(backend, "lattice.find", count,
             FindVertex<Words>{words, graph.table, keys, count, vertices.data()}, 4);
  });
  return vertices;
}

ZONO_FOR_THIS_BACKEND(collect_vertices);
ZONO_FOR_THIS_BACKEND(find_vertices);

}  // namespace zono::lattice
