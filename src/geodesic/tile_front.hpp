#pragma once

// A front that goes from tile to tile, and is never behind the true one. It tells which tiles a
// limit leaves out where the medium's speeds differ widely.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "geodesic/news.hpp"

namespace zono::geodesic {

/// Second order may run a little ahead of the greatest speed.
constexpr double kHaste = 1.05;

/// Of a tile, in all problems.
struct TileSurvey {
  /// The level of the most tiles that a front there passes along an axis in a unit of time.
  Level pace;

  /// As in `News`.
  Level inverted_start;
};

/// Marks the tiles with a start, or with points that may be reached by `limit`. No term is longer
/// than `reach`. Gives up if the front covers much of the grid, since little is then saved.
std::optional<std::vector<std::uint32_t>> follow_tile_front(const TiledGrid<>& grid,
                                                            std::span<const TileSurvey> tiles,
                                                            const Reach& reach, double limit);

}  // namespace zono::geodesic
