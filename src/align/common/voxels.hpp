#pragma once

// Thinning by space. A scanner sees its surroundings a hundred times as densely as the far walls,
// and rows picked by their index would show little else.

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "align/tree.hpp"
#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"
#include "core/math/search.hpp"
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

constexpr index_t kRowsPerVoxel = 5;

/// Where most points are: their median, and their median distance from it.
struct Bulk {
  Vector3 centre;
  double radius;
};

inline double median_of(std::span<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// From a few points, which neither outliers nor repeats move. Waits once.
inline Bulk bulk_of(const ThisBackend& backend, const Scan& scan) {
  constexpr index_t kFew = 255;
  const index_t count = std::min(scan.size, kFew);
  auto picked = backend.allocate<Vector3>(kFew);
  const auto pick = [=, out = picked.data()]
      ZONO_ANYWHERE(index_t i) { out[i] = scan[picked_row(i % count, scan.size, count)]; };
  for_each(backend, "align.few", kFew, pick);
  auto few = to_host(backend, picked.data(), kFew);
  const auto median_along = [&](int axis) {
    std::array<double, kFew> along{};
    std::ranges::transform(few.span(), along.begin(),
                           [&](const Vector3& point) { return point[axis]; });
    return median_of(along);
  };
  const Vector3 centre = {median_along(0), median_along(1), median_along(2)};
  std::vector<double> distances;
  for (const Vector3& point : few.span()) {
    if (const double distance = std::sqrt(squared_norm(point - centre)); distance > 0) {
      distances.push_back(distance);
    }
  }
  return {centre, distances.empty() ? 1 : median_of(distances)};
}

/// How many voxels hold any of `count` rows, to about a hundredth. Waits once.
inline index_t count_occupied(const ThisBackend& backend, const Scan& scan, index_t count,
                              const Voxels& voxels) {
  constexpr index_t kSlots = 1 << 18;
  auto slots = zeros<std::uint32_t>(backend, kSlots + 1);
  const auto mark = [=, marks = slots.data()] ZONO_ANYWHERE(index_t i) {
    std::uint32_t& slot = marks[voxels.key_of(scan[picked_row(i, scan.size, count)]) % kSlots];
    if (atomic_read(slot) == 0 && atomic_claim(slot, 1) == 0) {
      atomic_add(marks[kSlots], 1U);
    }
  };
  for_each(backend, "align.occupancy", count, mark, 16);
  return fetch(backend, slots.data() + kSlots);
}

/// Voxels of which `count` rows occupy nearly `wanted`.
inline Voxels fit_voxels(const ThisBackend& backend, const Scan& scan, index_t count,
                         index_t wanted) {
  constexpr int kMostTries = 7;
  constexpr double kSidesPerRadius = 15;
  const Bulk bulk = bulk_of(backend, scan);
  Voxels voxels{bulk.centre, bulk.radius / kSidesPerRadius};
  for (int tries = 0; tries < kMostTries; ++tries) {
    const double share = static_cast<double>(count_occupied(backend, scan, count, voxels)) /
                         static_cast<double>(wanted);
    if (share > 0.87 && share < 0.99) {
      break;
    }
    // A surface meets four times as many voxels of half the side.
    voxels.side *= std::sqrt(share / 0.93);
  }
  return voxels;
}

/// The mean of each voxel that holds any of a few times `wanted` rows: nearly `wanted` means.
inline Array<Vector3, 1> voxel_means(const ThisBackend& backend, const Scan& scan, index_t wanted) {
  const index_t count = std::min(scan.size, kRowsPerVoxel * wanted);
  const Voxels voxels = fit_voxels(backend, scan, count, wanted);
  auto keys = backend.allocate<std::uint64_t>(count);
  auto rows = backend.allocate<std::uint32_t>(count);
  const auto locate = [=, key = keys.data(), row = rows.data()] ZONO_ANYWHERE(index_t i) {
    row[i] = picked_row(i, scan.size, count);
    key[i] = voxels.key_of(scan[row[i]]);
  };
  for_each(backend, "align.voxels", count, locate, 16);
  sort(backend, keys, 32, &rows);
  const auto heads = lay_out(backend, "align.occupied", count,
                             [key = keys.data()]
                             ZONO_ANYWHERE(index_t i) { return i == 0 || key[i] != key[i - 1]; });

  auto means = backend.allocate<Vector3>(total_of(backend, heads));
  const auto average = [=, key = keys.data(), row = rows.data(), before = heads.data(),
                        out = means.data()] ZONO_ANYWHERE(index_t head) {
    // One voxel may hold most rows, and one thread would take long over them.
    constexpr index_t kMostRows = 32;
    if (before[head + 1] == before[head]) {
      return;
    }
    const index_t held =
        partition_point(head, count, [&](index_t i) { return key[i] == key[head]; }) - head;
    const index_t used = lesser(held, kMostRows);
    const Vector3 first = scan[row[head]];
    Vector3 sum{};
    for (index_t k = 1; k < used; ++k) {
      sum = sum + (scan[row[head + k * held / used]] - first);
    }
    out[before[head]] = first + 1 / static_cast<double>(used) * sum;
  };
  for_each(backend, "align.means", count, average, 16);
  return means;
}

}  // namespace zono::align
