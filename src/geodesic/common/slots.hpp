#pragma once

#include <algorithm>

#include "core/parallel/resident.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {

template <class Axes, class Body>
struct TileLoop {
  TiledGrid<Axes> grid;
  Region region;
  std::uint32_t problems;
  Body body;

  /// A GPU's thread takes one slot, and a core a whole tile.
  ZONO_FLATTENED void operator()(index_t item) const {
    constexpr int kBits = TiledGrid<>::kTileBits;
    const auto number = static_cast<std::uint32_t>(kIsOnGpu ? item >> kBits : item);
    const auto count = static_cast<std::uint32_t>(region.count);
    const std::uint32_t of_block = number < count ? 0 : number / count;
    // A core takes a tile in all problems, so what they share stays in its cache.
    const std::uint32_t problem = kIsOnGpu ? of_block : number % problems;
    const std::uint32_t listed = kIsOnGpu ? number - problem * count : number / problems;
    const std::uint32_t tile = region.tiles == nullptr ? listed : region.tiles[listed];
    const Point position = grid.position_of_tile(tile);
    const auto first = static_cast<Slot>(kIsOnGpu ? item & ((1 << kBits) - 1) : 0);
    for (Slot place = first; place < first + (kIsOnGpu ? 1 : 1U << kBits); ++place) {
      body(grid, Site{problem, tile << kBits | place, grid.point_in(position, place)});
    }
  }
};

/// What a body may say that it needs, as its `kRegisters`.
enum class Registers : std::uint8_t { kFew, kMany };

/// That share a GPU's multiprocessor. More axes take more registers.
template <class Body>
constexpr int least_blocks(int axes) {
  if constexpr (requires { Body::kRegisters; }) {
    return std::max((Body::kRegisters == Registers::kFew ? 6 : 5) - axes, 1);
  }
  return std::clamp(6 - axes, 1, 3);
}

/// Calls `body(grid, site)` for each slot of the region in each problem. On a GPU, a block takes a
/// tile. `cost` is that of one call.
template <class Axes, class Body>
void for_each_slot(const ThisBackend& backend, const char* name, const TiledGrid<Axes>& grid,
                   const Region& region, index_t problems, const Body& body, index_t cost) {
  constexpr int kLeastBlocks = least_blocks<Body>(Axes::kMost);
  for_each_resident<kLeastBlocks>(
      backend, name, (problems * region.count) << (kThisIsGpu ? kGpuTileBits : 0),
      TileLoop<Axes, Body>{grid, region, static_cast<std::uint32_t>(problems), body},
      cost << kCpuTileBits);
}

/// The same, compiled for two and for three axes as well.
template <class Body>
void for_each_slot_unrolled(const ThisBackend& backend, const char* name, const TiledGrid<>& grid,
                            const Region& region, index_t problems, const Body& body,
                            index_t cost) {
  with_small_size<kMaxDimension, 2, 3>(grid.axes(), [&]<class Axes>(const Axes&) {
    for_each_slot(backend, name, grid.as<Axes>(), region, problems, body, cost);
  });
}

/// Calls `body(row)` for each `kRun`-th slot of the region, counted through all problems.
template <index_t kRun = 1, class Body>
void for_each_row(const ThisBackend& backend, const char* name, const TiledGrid<>& grid,
                  const Region& region, index_t problems, const Body& body) {
  constexpr int kBits = kThisIsGpu ? kGpuTileBits : kCpuTileBits;
  constexpr index_t kTogether = kThisIsGpu ? kRun : index_t{1} << kBits;
  const auto take = [=, slots = grid.slots()] ZONO_ANYWHERE(index_t item) {
    index_t first = item * kTogether;
    if (region.tiles != nullptr) {
      const index_t number = first >> kBits;
      first += number / region.count * slots +
               (index_t{region.tiles[number % region.count]} - number) * (index_t{1} << kBits);
    }
    for (index_t row = first; row < first + kTogether; row += kRun) {
      body(row);
    }
  };
  for_each(backend, name, ((problems * region.count) << kBits) / kTogether, take, 2 * kTogether);
}

inline Region whole(const TiledGrid<>& grid) { return {nullptr, grid.tile_count()}; }

}  // namespace zono::geodesic
