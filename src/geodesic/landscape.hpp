#pragma once

// The slopes of a distance. They are worked out tile by tile, as paths come to them.

#include "core/math/atomics.hpp"
#include "geodesic/sources.hpp"

namespace zono::geodesic {

/// Points need not be wrapped.
struct Landscape {
  /// How far a tile has got.
  enum Stage : std::uint8_t { kUnknown, kRequested, kKnown };

  Medium medium;
  OffsetCode code;

  /// By slot: the direction of the shortest path, with one number for each axis.
  double* flows;

  /// By slot: the packed offset to a lower neighbour; on a plateau, to one that is nearer to its
  /// rim; or 0.
  std::uint64_t* downhill;

  /// By tile, and the tiles in the order of their requests.
  std::uint32_t* stages;
  std::uint32_t* requests;
  std::uint32_t* request_count;

  ZONO_INLINE const TiledGrid<>& grid() const { return medium.grid; }

  ZONO_INLINE double value(const Point& point) const {
    return medium.distance[grid().index_of(grid().wrapped(point))];
  }

  ZONO_INLINE bool is_wall(const Point& point) const {
    return medium.is_wall(0, grid().index_of(grid().wrapped(point)));
  }

  /// A limit leaves inf beside a point only if no finite value is more than a stencil above it.
  /// Where `height` is one that is, the points of inf around it are walls.
  ZONO_INLINE bool may_be_at_limit(const Point& point, double height) const {
    const auto norm = medium.norm(grid().axes, 0, grid().index_of(grid().wrapped(point)));
    return height <= value(point) + norm.unit * std::sqrt(trace_of(norm)) * (1 + norm.current);
  }

  /// At a limit, long offsets pass points that it has made inf. This gives the offset to the lower
  /// point behind them that best explains a point's value; or 0.
  [[gnu::noinline]] ZONO_HOST_DEVICE Point way_past_limit(Point point) const {
    // The terms' squared slopes average 1 / d, and none is steeper than 1 but for second order.
    const double least_slope = 0.7 / std::sqrt(static_cast<double>(grid().axes()));
    constexpr double kGreatestSlope = 1.3;
    point = grid().wrapped(point);
    const Box box = seed_box(grid(), medium.norm(grid().axes, 0, grid().index_of(point)), point);
    const Medium open = medium.without_distance();
    double steepest = least_slope;
    Point down{};
    for (std::uint32_t i = 0; i < box.size(); ++i) {
      const double drop = value(point) - value(moved(point, box[i]));
      const Position<> way = -1.0 * position_of(box[i]);
      if (drop > 0 && straight_time(medium.grid, medium, 0, point, way) == kUnreached) {
        const double slope = drop / straight_time(open.grid, open, 0, point, way);
        if (slope > steepest && slope < kGreatestSlope) {
          steepest = slope;
          down = box[i];
        }
      }
    }
    return down;
  }

  ZONO_INLINE std::uint32_t stage(Slot slot) const {
    return atomic_read(stages[slot >> TiledGrid<>::kTileBits]);
  }

  /// Tells whether the slot's tile is known, and else asks for it.
  ZONO_INLINE bool require(Slot slot) const {
    const std::uint32_t tile = slot >> TiledGrid<>::kTileBits;
    if (stage(slot) == kUnknown && atomic_claim(stages[tile], kRequested) == kUnknown) {
      requests[atomic_add(*request_count, 1U)] = tile;
    }
    return stage(slot) == kKnown;
  }
};

/// Owns a landscape.
template <class AnyBackend>
class Surveyor {
 public:
  Surveyor(const AnyBackend& backend, const Medium& medium, const Check& bad_distance);

  const Landscape& landscape() const { return land_; }

  /// Makes known the tiles that are requested, and those into which their plateaus reach. Waits for
  /// each layer of tiles, and for each step across a plateau.
  void serve_requests();

 private:
  const AnyBackend& backend_;
  Check bad_distance_;
  Graph graph_;
  Array<double, 1> flows_;
  Array<std::uint64_t, 1> downhill_;
  Array<std::uint64_t, 1> offers_;
  Array<std::uint32_t, 1> stages_;
  Array<std::uint32_t, 1> requests_;
  Array<std::uint32_t, 1> request_count_;
  index_t served_ = 0;
  Landscape land_;
};

}  // namespace zono::geodesic
