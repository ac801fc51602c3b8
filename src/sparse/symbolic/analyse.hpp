#pragma once

// From a structure to its symbolic factorisation, by the way that suits it.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "sparse/symbolic/core.hpp"
#include "sparse/symbolic/symbolic.hpp"

namespace zono::sparse {

/// Has the host finish the supernodes by `order(cpu, core)`.
template <class AnyBackend, class Order>
void add_core(const AnyBackend& backend, Remainder remainder, Supernodes& supernodes,
              const Order& order) {
  constexpr double kBytesPerEdge = 48;  // Of a graph, its coarser images and its parts together.
  Structure& edges = remainder.edges;
  if (edges.size() == 0) {
    return;
  }
  require_room(kBytesPerEdge * static_cast<double>(edges.entries() + edges.size()));
  const auto on_host = [&](auto& array) {
    const bool is_there = !backend.context().device.is_cuda();
    return is_there ? std::move(array) : to_host(backend, array.data(), array.size());
  };
  Core core{.graph = {on_host(edges.starts), on_host(edges.columns)},
            .names = on_host(remainder.names),
            .first_supernode = supernodes.singles,
            .is_for_gpu = backend.context().device.is_cuda()};
  auto weights = on_host(remainder.weights);
  if (std::ranges::max(weights.span()) > 1) {
    core.graph.vertex_weights.assign(weights.span().begin(), weights.span().end());
  }
  remainder = {};

  const Context host{.interrupt = backend.context().interrupt};
  CoreOrder found = order(CpuBackend(host), std::move(core));
  backend.upload(found.order.data(), supernodes.order.data() + supernodes.singles,
                 found.order.size() * sizeof(std::uint32_t));
  auto& keys = supernodes.borders.emplace_back(
      backend.template allocate<std::uint64_t>(found.borders.size()));
  backend.upload(found.borders.data(), keys.data(), keys.size() * sizeof(std::uint64_t));
  std::ranges::copy(found.level_ends, std::back_inserter(supernodes.level_starts));
  supernodes.first_ranks = std::move(found.first_ranks);
  supernodes.parents = std::move(found.parents);
}

/// In an order of our own. `grid` is a hint.
template <class AnyBackend>
Symbolic analyse(const AnyBackend& backend, const std::shared_ptr<const Structure>& structure,
                 const Shape& grid) {
  const std::optional<Stencil> stencil = find_stencil(backend, *structure, grid);
  if (stencil && stencil->long_axes() >= 2) {
    return analyse_grid(backend, structure,
                        dissect_grid(backend, *stencil, structure->size(), nullptr));
  }
  if (stencil) {
    if (auto band = reduce_band(backend, *structure, stencil->bandwidth())) {
      return arrange(backend, structure, std::move(*band));
    }
  } else if (auto order = dissect_beside_dense_rows(backend, *structure)) {
    return analyse_grid(backend, structure, std::move(*order));
  }
  Supernodes supernodes;
  Remainder remainder = compress(backend, *structure, /*merges=*/true, supernodes);
  peel(backend, remainder, supernodes);
  add_core(backend, std::move(remainder), supernodes,
           [](const CpuBackend& cpu, Core core) { return order_core(cpu, std::move(core)); });
  return arrange(backend, structure, std::move(supernodes));
}

/// In an order whose factor is that of `order`, renumbered.
template <class AnyBackend>
Symbolic analyse_in_order(const AnyBackend& backend,
                          const std::shared_ptr<const Structure>& structure,
                          const PooledVector<Vertex>& order) {
  Supernodes supernodes;
  add_core(backend, compress(backend, *structure, /*merges=*/false, supernodes), supernodes,
           [&](const CpuBackend& cpu, const Core& core) { return order_core(cpu, core, order); });
  return arrange(backend, structure, std::move(supernodes));
}

}  // namespace zono::sparse
