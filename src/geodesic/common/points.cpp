#include "geodesic/points.hpp"

#include <cmath>

#include "core/call/call.hpp"
#include "core/math/atomics.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::geodesic {

constexpr index_t kCostPerSlot = 8;

template <class AnyBackend>
Array<bool, 1> mark_walls(const AnyBackend& backend, const Terrain& terrain, const bool* walls) {
  auto is_wall = backend.template allocate<bool>(terrain.grid.slots());
  const auto mark = [=, out = is_wall.data()] ZONO_ANYWHERE(index_t slot) {
    const Point point = terrain.grid.point_at(slot);
    const index_t index = terrain.grid.index_of(point);
    out[slot] = !terrain.grid.contains(point) || (walls != nullptr && walls[index]) ||
                (terrain.is_cost && terrain.metric[index] == kUnreached);
  };
  for_each(backend, "geodesic.walls", is_wall.size(), mark, kCostPerSlot);
  return is_wall;
}

template <class AnyBackend>
Array<double, 1> place_sources(const AnyBackend& backend, const Terrain& terrain,
                               const Sources& sources) {
  // Ranks are inverted, so that 0 means no source and the lowest value wins.
  auto claims = zeros<std::uint64_t>(backend, terrain.grid.slots());
  const auto claim = [=, cells = claims.data()] ZONO_ANYWHERE(index_t source) {
    Point point{};
    terrain.grid.axes.each([&](int axis) {
      const index_t entry = source * terrain.grid.axes() + axis;
      if (const index_t at = sources.indices.data[entry];
          at >= 0 && at < terrain.grid.extents[axis]) {
        point[axis] = static_cast<std::int32_t>(at);
      } else {
        point[axis] = -1;
        sources.indices.check.fail(entry);
      }
    });
    const double value = sources.values.data == nullptr ? 0 : sources.values.data[source];
    if (!std::isfinite(value)) {
      sources.values.check.fail(source);
    } else if (terrain.grid.contains(point)) {
      const Slot slot = terrain.grid.slot_of(point);
      if (terrain.is_wall[slot]) {
        sources.on_wall.fail(source);
      }
      atomic_max(cells[slot], ~rank_of(value));
    }
  };
  for_each(backend, "geodesic.sources", sources.count, claim, kCostPerSlot);

  auto values = backend.template allocate<double>(claims.size());
  const auto decode = [cells = claims.data(), out = values.data()] ZONO_ANYWHERE(index_t slot) {
    out[slot] = cells[slot] == 0 ? kUnreached : value_of(~cells[slot]);
  };
  for_each(backend, "geodesic.start", values.size(), decode);
  return values;
}

template <class AnyBackend>
void keep_unbeaten(const AnyBackend& backend, const Array<double, 1>& given, double* arrivals) {
  const auto keep = [=, starts = given.data()] ZONO_ANYWHERE(index_t slot) {
    arrivals[slot] = arrivals[slot] < starts[slot] ? kUnreached : starts[slot];
  };
  for_each(backend, "geodesic.unbeaten", given.size(), keep);
}

template <class AnyBackend>
bool restore_sources(const AnyBackend& backend, const Array<double, 1>& given, double* values) {
  const Call fallen(backend);
  const auto restore = [=, starts = given.data(), check = fallen.finding()]
      ZONO_ANYWHERE(index_t slot) {
        if (starts[slot] < values[slot]) {
          values[slot] = starts[slot];
          check.fail(0);
        }
      };
  for_each(backend, "geodesic.restore", given.size(), restore);
  return fallen.first_failure().has_value();
}

template <class AnyBackend>
void write_distance(const AnyBackend& backend, const Terrain& terrain, const double* values,
                    RealOutput out, Check unreached, Check overflow) {
  const auto write = [=] ZONO_ANYWHERE(index_t slot) {
    const Point point = terrain.grid.point_at(slot);
    const index_t index = terrain.grid.index_of(point);
    if (!terrain.grid.contains(point) || out.store(index, values[slot])) {
      return;
    }
    if (values[slot] != kUnreached) {
      overflow.fail(index);
    } else if (!terrain.is_wall[slot]) {
      unreached.fail(0);
    }
  };
  for_each(backend, "geodesic.write", terrain.grid.slots(), write, kCostPerSlot);
}

template <class AnyBackend>
Array<double, 1> read_distance(const AnyBackend& backend, const TiledGrid<>& grid, Reals distance,
                               Check check, bool* is_wall) {
  auto values = backend.template allocate<double>(grid.slots());
  const auto read = [=, out = values.data()] ZONO_ANYWHERE(index_t slot) {
    const Point point = grid.point_at(slot);
    const double value = grid.contains(point) ? distance[grid.index_of(point)] : kUnreached;
    if (!(value > -kUnreached)) {
      check.fail(grid.index_of(point));
    }
    is_wall[slot] |= !std::isfinite(value);
    out[slot] = is_wall[slot] ? kUnreached : value;
  };
  for_each(backend, "geodesic.read", values.size(), read, kCostPerSlot);
  return values;
}

ZONO_FOR_THIS_BACKEND(mark_walls);
ZONO_FOR_THIS_BACKEND(place_sources);
ZONO_FOR_THIS_BACKEND(keep_unbeaten);
ZONO_FOR_THIS_BACKEND(restore_sources);
ZONO_FOR_THIS_BACKEND(write_distance);
ZONO_FOR_THIS_BACKEND(read_distance);

}  // namespace zono::geodesic
