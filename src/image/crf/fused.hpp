#pragma once

// Slice, softmax and the next splat in one sweep, so that probabilities never leave their tile.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "image/crf/model.hpp"

namespace zono::image::crf {

template <Real T>
struct Sweep {
  std::span<const Field<T>> messages;  ///< One for each term to slice; none at the start.
  T* probabilities;                    ///< Null if they are not to be kept.
  std::span<Field<T>> sums;            ///< One for each term to splat into; none at the end.
};

/// What all sweeps over one model share.
struct Fusion {
  /// On a GPU, for each term: each entry's place when those of its tile are sorted by candidate.
  std::vector<Array<std::uint16_t, 1>> ranks;

  /// On the host, for each tile and then each term: the candidates that many points share.
  std::vector<std::vector<std::uint16_t>> crowded;
};

/// The first condition for fusing.
template <Real T>
bool terms_share_tiles(const Model<T>& model) {
  const auto agrees = [&](const Term<T>* term) {
    return term->lattice.sources.tiling == model.terms[0]->lattice.sources.tiling;
  };
  return !model.terms.empty() && std::ranges::all_of(model.terms, agrees);
}

/// Empty if the model's steps must be taken one by one.
template <Real T>
std::optional<Fusion> plan_fusion(const CpuBackend& cpu, const Model<T>& model);
template <Real T>
std::optional<Fusion> plan_fusion(const CudaBackend& gpu, const Model<T>& model);

template <Real T>
void sweep_fused(const CpuBackend& cpu, const Model<T>& model, const Fusion& fusion,
                 const Sweep<T>& sweep);
template <Real T>
void sweep_fused(const CudaBackend& gpu, const Model<T>& model, const Fusion& fusion,
                 const Sweep<T>& sweep);

}  // namespace zono::image::crf
