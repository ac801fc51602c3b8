#include "geodesic/fronts.hpp"

#include <algorithm>

#include "zono/voronoi.hpp"

namespace zono::geodesic {

index_t Setting::problems_at_once(bool is_on_gpu) const {
  const int d = medium.grid.axes();
  const index_t terms = medium.grid.slots() * (medium.is_diagonal() ? d : voronoi::num_weights(d));
  return std::max<index_t>((index_t{1} << (is_on_gpu ? 24 : 22)) / terms, 1);
}

Fronts Fronts::lasting(const Setting& setting) const {
  Fronts kept;
  if (setting.medium.is_shared && setting.limit == kUnreached) {
    kept.graph = graph;
    kept.step_graph = step_graph;
  }
  return kept;
}

Region Fronts::region() const {
  return tiles ? Region{tiles->data(), tiles->size()} : Region{nullptr, tile_count};
}

Seeds Fronts::seeds(const Setting& setting, bool has_cones) const {
  return {setting.medium, setting.sources, owners.data(), has_cones, cones.data()};
}

Correction Fronts::correction(const Setting& setting, bool is_second) const {
  return {graph->terms(), seeds(setting, setting.sources.count > 0),
          is_second ? rough.data() : nullptr, is_inside.data()};
}

Equations Fronts::equations(const Setting& setting, Reals own_raises) const {
  const Terms terms = graph->terms();
  return {terms,
          own_raises.is_null() ? Raises{graph->raises.data(), terms.is_shared}
                               : Raises{own_raises, false},
          is_free.data(),
          cap,
          static_cast<double>(setting.hops_beyond_limit()),
          setting.medium.drift != nullptr};
}

Solved Fronts::solved(const Setting& setting) const {
  Solved pass{equations(setting, raises.data()), values.data()};
  if (step_graph) {
    const Terms terms = step_graph->terms();
    pass.steps = {terms, {step_graph->raises.data(), terms.is_shared}, is_stepped.data(), cap};
  }
  return pass;
}

Field Fronts::field(const Setting& setting) const {
  return {setting.medium, setting.sources, values.data(), labels.data(), setting.limit};
}

}  // namespace zono::geodesic
