#pragma once

// The steps that each back end schedules in its own way, under cpu/ and cuda/.

#include <cstdint>

#include "core/cpu_backend.hpp"
#include "core/cuda_backend.hpp"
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
  KeyTable table;  ///< Empty, over the candidates' keys.
  index_t count;
  int words;
  std::uint32_t* owners;    ///< For each candidate.
  std::uint32_t* vertices;  ///< Set for owners only, in roughly ascending order.
};

/// Finds the owners and numbers their vertices. Returns how many there are.
index_t number_vertices(const CpuBackend& cpu, const Candidates& candidates);
index_t number_vertices(const CudaBackend& gpu, const Candidates& candidates);

/// Readies corners, whose vertices are known, for `splat`.
template <Real T>
void prepare_splat(const CpuBackend& cpu, const Graph& graph, Corners<T>& corners);
template <Real T>
void prepare_splat(const CudaBackend& /*gpu*/, const Graph& /*graph*/, Corners<T>& /*corners*/) {}

/// Sets each of the `rows` of `field` to its sum of `weights` (one an entry) times the signal.
/// Long sums are taken in double precision, so that crowded vertices lose nothing.
template <Real T>
void splat(const CpuBackend& cpu, const Corners<T>& corners, const T* weights,
           const Signal<T>& signal, const FieldView<T>& field, index_t rows);
template <Real T>
void splat(const CudaBackend& gpu, const Corners<T>& corners, const T* weights,
           const Signal<T>& signal, const FieldView<T>& field, index_t rows);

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

/// Steps on the graph that are the same on both back ends; defined in graph_steps.hpp.
template <class AnyBackend>
struct GraphSteps {
  /// Gives every candidate its owner's vertex, and fills the graph's keys and table.
  static void collect(const AnyBackend& backend, const Candidates& candidates, Graph& graph);

  /// Fills in the graph's neighbours.
  static void link(const AnyBackend& backend, Graph& graph);

  /// The vertex of each of `count` keys, or `kAbsent`.
  static Array<std::uint32_t, 1> find(const AnyBackend& backend, const Graph& graph,
                                      const std::uint64_t* keys, index_t count);
};

/// One of the two parts that points play in g . K v: their corners meet a field, and `signal` is
/// what they weigh it with. Queries meet the blurred values with g; sources, the reverse.
template <Real T>
struct Role {
  CornersView<T> corners;
  FieldView<const T> field;
  Signal<T> signal;
};

/// Where the gradient of the stored coordinates goes.
template <Real T>
struct PositionOutput {
  T* data;
  bool accumulate;
  T scale;
  Check overflow;
};

/// Steps of the gradient that are the same on both back ends; defined in gradient_steps.hpp.
template <class AnyBackend, Real T>
struct GradientSteps {
  /// (d, entries): each weight times the step from its corner to its point.
  static Array<T, 1> moment_weights(const AnyBackend& backend, const Geometry& geometry,
                                    const Points<T>& points, const Corners<T>& corners);

  /// (planes, entries): the signal's plain rows, dotted with the field at each corner.
  static Array<T, 1> corner_dots(const AnyBackend& backend, const Role<T>& role);

  /// Takes the gradient back through the division by column `ones` of the field: for each point,
  /// `factors` = 1 / K1 and, if `dots` are given, `extras` = -g . out / K1.
  static void undo_normalization(const AnyBackend& backend, const Role<T>& role, index_t ones,
                                 const T* dots, T* factors, T* extras);

  /// The Gaussian gradient if the field has moments, and else the exact one.
  static void position_gradient(const AnyBackend& backend, const Geometry& geometry,
                                const Points<T>& points, const Role<T>& role, const T* dots,
                                const PositionOutput<T>& output);
};

}  // namespace zono::lattice
