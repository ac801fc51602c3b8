#include "image/crf/cpu/crowds.hpp"

#include <span>
#include <vector>

#include "image/crf/fused.hpp"

namespace zono::image::crf {
namespace {

/// Slots beyond the edge count for the first candidate, which does no harm.
template <Real T>
std::vector<std::uint16_t> find_crowded(const lattice::CornersView<T>& corners, index_t tile) {
  std::vector<std::uint16_t> crowded;
  std::vector<std::uint16_t> counts(corners.ranges[tile].count);
  const std::span locals(corners.locals + corners.entry(corners.tiling.slot(tile, 0), 0),
                         corners.tiling.tile_size() * corners.per_point);
  for (const std::uint16_t local : locals) {
    if (counts[local]++ == kLongestSum) {
      crowded.push_back(local);
    }
  }
  return crowded;
}

}  // namespace

template <Real T>
std::optional<Fusion> plan_fusion(const CpuBackend& cpu, const Model<T>& model) {
  if (!terms_share_tiles(model)) {
    return std::nullopt;
  }
  const index_t terms = std::ssize(model.terms);
  Fusion fusion;
  fusion.crowded.resize(model.terms[0]->lattice.sources.tiling.tiles() * terms);
  cpu.parallel_for(std::ssize(fusion.crowded), 1, [&](index_t i, index_t /*end*/) {
    fusion.crowded[i] = find_crowded(model.terms[i % terms]->lattice.sources.view(), i / terms);
  });
  return fusion;
}

template std::optional<Fusion> plan_fusion(const CpuBackend&, const Model<float>&);
template std::optional<Fusion> plan_fusion(const CpuBackend&, const Model<double>&);

}  // namespace zono::image::crf
