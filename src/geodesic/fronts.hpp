#pragma once

// The passes that lead from seeds to distances, for as many problems of a batch as fit at once.

#include <memory>

#include "core/call/call.hpp"
#include "geodesic/correction.hpp"
#include "geodesic/field.hpp"
#include "geodesic/level.hpp"
#include "geodesic/links.hpp"

namespace zono::geodesic {

/// What a call asks for. Its medium says with which problem the work in progress begins.
struct Setting {
  Medium medium{};
  SourceList sources{};
  int order = 2;
  double limit = kUnreached;
  bool is_wide = false;
  bool has_probes = false;
  bool wants_labels = false;
  bool wants_gradients = false;

  /// Second order reads two terms beyond a limit. Against a current, a point leans on higher ones,
  /// which lean on higher ones still.
  int hops_beyond_limit() const { return medium.drift == nullptr ? 3 : 24; }

  bool has_edge_seeds() const { return order == 2 && sources.count > 0 && !medium.is_diagonal(); }

  /// How many problems to take at once.
  index_t problems_at_once(bool is_on_gpu) const;
};

/// What the passes leave. It borrows nothing of the call, and so can serve a later one. Its arrays
/// are by problem and slot, and empty where they are not needed.
struct Fronts {
  index_t problems = 0;
  index_t tile_count = 0;

  /// Those within a limit.
  std::optional<Array<std::uint32_t, 1>> tiles;

  /// The limit of the passes.
  double cap = kUnreached;

  std::shared_ptr<const Graph> graph;
  std::shared_ptr<const Graph> step_graph;

  Array<Label, 1> owners;
  Array<Label, 1> cones;

  /// Of a signed distance.
  Array<bool, 1> is_free;
  Array<bool, 1> is_inside;

  /// The first pass's values, and the second's raises.
  Array<double, 1> rough;
  RealArray raises;

  Array<double, 1> values;
  Array<bool, 1> is_stepped;
  Array<Label, 1> labels;

  /// What the next problems can use again.
  Fronts lasting(const Setting& setting) const;

  Region region() const;
  Seeds seeds(const Setting& setting, bool has_cones) const;
  Correction correction(const Setting& setting, bool is_second) const;

  /// With `own_raises`, or if those are null the graph's.
  Equations equations(const Setting& setting, Reals own_raises) const;

  /// The pass that gave `values`.
  Solved solved(const Setting& setting) const;

  Field field(const Setting& setting) const;
};

/// `last` is what has lasted of the problems before. Raises the call's errors.
template <class AnyBackend>
Fronts spread_from_sources(const Call<AnyBackend>& call, const Setting& setting, index_t problems,
                           const Fronts& last);

/// Leaves in `carried` the extension, if there is anything to extend.
template <class AnyBackend>
Fronts spread_from_zero_set(const Call<AnyBackend>& call, const Setting& setting, index_t problems,
                            const Fronts& last, const LevelSet& set, Array<double, 1>& carried);

}  // namespace zono::geodesic
