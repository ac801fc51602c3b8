#pragma once

// How a lattice is stored, on either device.

#include <cstdint>

#include "core/parallel/backend.hpp"
#include "lattice/geometry.hpp"
#include "lattice/key_table.hpp"
#include "lattice/tiling.hpp"
#include "zono/array.hpp"

namespace zono::lattice {

/// Vertices are numbered from 1. This one stands for all that are absent, and its values stay 0.
constexpr std::uint32_t kAbsent = 0;

/// The vertices and their neighbours.
struct Graph {
  Geometry geometry;
  index_t vertices = 0;
  Array<std::uint64_t, 1> keys;  ///< (vertices, words)
  Array<KeyTable::Bucket, 1> buckets;
  KeyTable table;

  /// (d + 1, rows): the vertex one step up, and one step down, each axis of the embedding.
  Array<std::uint32_t, 1> ahead;
  Array<std::uint32_t, 1> behind;

  index_t rows() const { return vertices + 1; }
};

/// A tile's *candidates* are the distinct corners of its points. Only they go to the lattice's
/// table, and a splat sums within the tile first.
struct TileRange {
  index_t first;
  int count;
};

/// The corners of a set of points, for kernels. An *entry* is one corner of one slot.
template <Real T>
struct CornersView {
  Tiling tiling;
  int per_point;
  const TileRange* ranges;        ///< For each tile.
  const T* weights;               ///< For each entry; 0 beyond the edge.
  const std::uint16_t* locals;    ///< For each entry, its candidate within the tile.
  const std::uint32_t* vertices;  ///< For each candidate.

  /// The entries of a group of slots lie together, corner by corner, so that warps and vectors
  /// read them contiguously.
  ZONO_INLINE index_t entry(index_t slot, int k) const {
    const index_t lane = slot & (kGroup - 1);
    return (slot - lane) * per_point + k * kGroup + lane;
  }

  ZONO_INLINE const std::uint32_t* vertices_of_tile(index_t tile) const {
    return vertices + ranges[tile].first;
  }
};

template <Real T>
struct Corners {
  Tiling tiling;
  int per_point = 0;
  index_t candidates = 0;
  Array<TileRange, 1> ranges;
  Array<T, 1> weights;
  Array<std::uint16_t, 1> locals;
  Array<std::uint32_t, 1> vertices;

  /// On a GPU, whether a vertex may have so many candidates that adding them in float32 would lose
  /// digits.
  bool may_be_crowded = true;

  /// On the host, the candidates of each vertex in ascending order, as compressed rows: it gathers
  /// where a GPU adds atomically.
  Array<std::uint32_t, 1> member_starts;
  Array<std::uint32_t, 1> members;

  Corners() = default;

  /// Allocates what `locate` fills.
  Corners(const Backend& backend, const Tiling& tiling, const Geometry& geometry)
      : tiling(tiling),
        per_point(geometry.dimension + 1),
        ranges(backend.allocate<TileRange>(tiling.tiles())),
        weights(backend.allocate<T>(entries())),
        locals(backend.allocate<std::uint16_t>(entries())) {}

  index_t entries() const { return tiling.slots() * per_point; }

  CornersView<T> view() const {
    return {tiling, per_point, ranges.data(), weights.data(), locals.data(), vertices.data()};
  }
};

/// Points that have found their simplices, but not yet their vertices.
template <Real T>
struct Located {
  Corners<T> corners;
  Array<std::uint64_t, 1> keys;  ///< (key_count, words), perhaps with room to spare.
  index_t key_count = 0;
  bool has_strays = false;  ///< Whether a point was outside the geometry's bounds.
};

template <Real T>
struct Structure {
  Graph graph;
  Corners<T> sources;
  index_t points = 0;
};

}  // namespace zono::lattice
