#pragma once

// Thinning by space. A scanner sees its surroundings a hundred times as densely as the far walls,
// and rows picked by their index would show little else.

#include <algorithm>
#include <cmath>
#include <vector>

#include "align/tree.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::align {

/// A grid of cubes.
struct Voxels {
  Vector3 origin;
  double side;

  /// A hash of the cube, so that no outlier can stretch the grid. A rare collision makes one stray
  /// point.
  ZONO_INLINE std::uint64_t key_of(const Vector3& point) const {
    std::uint64_t hash = 0;
    each<3>([&](int axis) {
      const double place = std::floor((point[axis] - origin[axis]) / side);
      const auto cube = static_cast<std::int64_t>(greater(lesser(place, 0x1p60), -0x1p60));
      hash = (hash ^ hash >> 32 ^ static_cast<std::uint64_t>(cube)) * 0x9E3779B97F4A7C15U;
    });
    return (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U >> 32;
  }
};

/// A first guess from a few points, which neither outliers nor repeats move. Waits once.
inline Voxels guess_voxels(const ThisBackend& backend, const Cloud& cloud) {
  constexpr index_t kFew = 255;
  constexpr double kSidesPerSize = 15;
  auto picked = backend.allocate<Vector3>(kFew);
  const auto pick = [=, out = picked.data()]
      ZONO_ANYWHERE(index_t i) { out[i] = cloud[picked_row(i, cloud.size, kFew)]; };
  for_each(backend, "align.few", kFew, pick);
  auto few = to_host(backend, picked.data(), kFew);
  const auto median_along = [&](int axis) {
    std::ranges::sort(few.span(), {}, [&](const Vector3& point) { return point[axis]; });
    return few.data()[kFew / 2][axis];
  };
  const Vector3 centre = {median_along(0), median_along(1), median_along(2)};
  std::vector<double> distances;
  for (const Vector3& point : few.span()) {
    if (const double distance = std::sqrt(squared_norm(point - centre)); distance > 0) {
      distances.push_back(distance);
    }
  }
  std::ranges::sort(distances);
  return {centre, distances.empty() ? 1 : distances[distances.size() / 2] / kSidesPerSize};
}

/// The mean of each voxel that holds any of a few times `wanted` rows. The voxels' side is sought
/// for nearly `wanted` means, and each try waits for their number.
inline Array<Vector3, 1> voxel_means(const ThisBackend& backend, const Cloud& cloud,
                                     index_t wanted) {
  constexpr int kMostTries = 8;
  const index_t count = std::min(cloud.size, 5 * wanted);
  auto keys = backend.allocate<std::uint64_t>(count);
  auto rows = backend.allocate<std::uint32_t>(count);
  Array<std::uint32_t, 1> heads;
  index_t occupied = 0;
  Voxels voxels = guess_voxels(backend, cloud);
  for (int tries = 0; tries < kMostTries && (occupied > wanted || 8 * occupied < 7 * wanted);
       ++tries) {
    const auto locate = [=, key = keys.data(), row = rows.data()] ZONO_ANYWHERE(index_t i) {
      row[i] = picked_row(i, cloud.size, count);
      key[i] = voxels.key_of(cloud[row[i]]);
    };
    for_each(backend, "align.voxels", count, locate, 16);
    sort(backend, keys, 32, &rows);
    heads = lay_out(backend, "align.occupied", count, [key = keys.data()] ZONO_ANYWHERE(index_t i) {
      return i == 0 || key[i] != key[i - 1];
    });
    occupied = total_of(backend, heads);
    // A surface meets four times as many voxels of half the side.
    voxels.side *= std::sqrt(static_cast<double>(occupied) / (0.94 * static_cast<double>(wanted)));
  }

  auto means = backend.allocate<Vector3>(occupied);
  const auto average = [=, key = keys.data(), row = rows.data(), before = heads.data(),
                        out = means.data()] ZONO_ANYWHERE(index_t head) {
    if (before[head + 1] == before[head]) {
      return;
    }
    const Vector3 first = cloud[row[head]];
    Vector3 sum{};
    index_t end = head;
    for (; end < count && key[end] == key[head]; ++end) {
      sum = sum + (cloud[row[end]] - first);
    }
    out[before[head]] = first + 1 / static_cast<double>(end - head) * sum;
  };
  for_each(backend, "align.means", count, average, 16);
  return means;
}

}  // namespace zono::align
