#pragma once

// The steps of the lattice. Those with two overloads lie in cpu/ and cuda/, the others in common/.

#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "lattice/bloom_filter.hpp"
#include "lattice/field.hpp"
#include "lattice/structure.hpp"

namespace zono::lattice {

/// Checks the stored coordinates and bounds them.
template <Real T>
Box survey(const CpuBackend& cpu, const Points<T>& points);
template <Real T>
Box survey(const CudaBackend& gpu, const Points<T>& points);

/// Finds each point's weights and each tile's candidates.
template <Real T>
Located<T> locate(const CpuBackend& cpu, const Geometry& geometry, const Points<T>& points);
template <Real T>
Located<T> locate(const CudaBackend& gpu, const Geometry& geometry, const Points<T>& points);

/// Candidates on their way to becoming vertices. Of those with one key, the first to reach the
/// table *owns* the vertex.
struct Candidates {
  const std::uint64_t* keys;
  index_t count;
  int words;
  std::uint32_t* owners;    ///< For each candidate.
  std::uint32_t* vertices;  ///< Set for owners only, in roughly ascending order.
};

struct Numbering {
  std::uint32_t vertices;
  std::uint32_t may_be_crowded;  ///< See `Corners`.
};

/// Finds the owners and numbers their vertices.
Numbering number_vertices(const CpuBackend& cpu, const Candidates& candidates);
Numbering number_vertices(const CudaBackend& gpu, const Candidates& candidates);

/// The search for neighbours. Only those ahead are looked up, which tells them who is behind.
struct Linking {
  KeyTable table;
  BloomFilter bloom;
  int words;
  int axes;
  decltype(Geometry::unit) unit;
  index_t rows;
  std::uint32_t* ahead;
  std::uint32_t* behind;  ///< Zeroed.

  template <class Words>
  ZONO_INLINE Key<Words> key_ahead(Words words, index_t vertex, int axis) const {
    auto key = load_key(words, table.keys(), vertex - 1);
    words.each([&](int word) { key[word] += unit[word][axis]; });
    return key;
  }

  ZONO_INLINE void connect(index_t vertex, int axis, std::uint32_t neighbour) const {
    ahead[axis * rows + vertex] = neighbour;
    if (neighbour != kAbsent) {
      behind[axis * rows + neighbour] = vertex;
    }
  }
};

void link(const CpuBackend& cpu, const Linking& linking);
void link(const CudaBackend& gpu, const Linking& linking);

/// Readies corners, whose vertices are known, for `splat`.
template <Real T>
void prepare_splat(const CpuBackend& cpu, const Graph& graph, Corners<T>& corners);
template <Real T>
void prepare_splat(const CudaBackend& /*gpu*/, const Graph& /*graph*/, Corners<T>& /*corners*/) {}

/// Sets the field's first plane to the weighted sums of the signal, and any others likewise with
/// `moment_weights`. Long sums are taken in double precision, so crowded vertices lose nothing.
template <Real T>
void splat(const CpuBackend& cpu, const Corners<T>& corners, const Signal<T>& signal,
           const T* moment_weights, Field<T>& field);
template <Real T>
void splat(const CudaBackend& gpu, const Corners<T>& corners, const Signal<T>& signal,
           const T* moment_weights, Field<T>& field);

template <Real T>
void blur(const CpuBackend& cpu, const BlurPass<T>& pass);
template <Real T>
void blur(const CudaBackend& gpu, const BlurPass<T>& pass);

/// Interpolates the field's first plane at the points.
template <Real T>
void slice(const CpuBackend& cpu, const Corners<T>& corners, const FieldView<const T>& field,
           const Readout<T>& readout);
template <Real T>
void slice(const CudaBackend& gpu, const Corners<T>& corners, const FieldView<const T>& field,
           const Readout<T>& readout);

/// Gives every candidate its owner's vertex, and fills the graph's keys, its table and the filter.
template <class AnyBackend>
void collect_vertices(const AnyBackend& backend, const Candidates& candidates,
                      const BloomFilter& bloom, Graph& graph);

/// The vertex of each of `count` keys, or `kAbsent`.
template <class AnyBackend>
Array<std::uint32_t, 1> find_vertices(const AnyBackend& backend, const Graph& graph,
                                      const std::uint64_t* keys, index_t count);

/// One of the two parts that points play in g . K v: their corners meet a field, and `signal` is
/// what they weigh it with. Queries meet the blurred values with g; sources, the reverse.
template <Real T>
struct Role {
  CornersView<T> corners;
  FieldView<const T> field;
  Signal<T> signal;  ///< Its plain channels only.
  int extra_column;  ///< Of the field, or -1 without normalising.
};

/// The gradient taken back through normalising, for each query: it is multiplied by 1 / K1, and
/// gains the extra channel -g . out / K1.
template <Real T>
struct Normalization {
  T* factors = nullptr;
  T* extras = nullptr;
};

/// How the loss changes as a point moves, indexed like entries.
template <Real T>
struct Slopes {
  T* heights = nullptr;  ///< The signal dotted with the field, at each corner.
  T* moments = nullptr;  ///< For the Gaussian gradient: with each moment, interpolated.
  bool accumulate = false;
};

/// Where the gradient of the stored coordinates goes.
template <Real T>
struct PositionOutput {
  T* data;
  bool accumulate;
  T scale;
  Check overflow;

  /// If not null, gets (points, d) instead: the shares of the gradient of each axis's log sigma.
  T* stretches = nullptr;
};

/// (d, entries): each weight times the step from its corner to its point.
template <class AnyBackend, Real T>
Array<T, 1> weigh_moments(const AnyBackend& backend, const Geometry& geometry,
                          const Points<T>& points, const Corners<T>& corners);

/// Fills those of `normalization` and `slopes` that are not null.
template <class AnyBackend, Real T>
void measure_slopes(const AnyBackend& backend, const Role<T>& role,
                    const Normalization<T>& normalization, const Slopes<T>& slopes);

/// The Gaussian gradient if the slopes have moments, and else the exact one.
template <class AnyBackend, Real T>
void position_gradient(const AnyBackend& backend, const Geometry& geometry, const Points<T>& points,
                       const Corners<T>& corners, const Slopes<T>& slopes,
                       const PositionOutput<T>& output);

/// Adds the Gaussian gradient, pulled back to the logarithm of each axis's sigma, times `scale`.
template <class AnyBackend, Real T>
void add_sigma_gradient(const AnyBackend& backend, const Geometry& geometry,
                        const Points<T>& points, const Corners<T>& corners, const Slopes<T>& slopes,
                        T scale, double* d_log_sigmas);

}  // namespace zono::lattice
