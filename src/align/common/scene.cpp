#include "align/scene.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "align/common/voxels.hpp"
#include "core/math/eigen.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"
#include "core/parallel/search_teams.hpp"

namespace zono::align {
namespace {

constexpr int kNeighbours = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Both surfaces go through each step together. The target's points start at `kMostPoints`.

/// Keeps one of each set of equal points, since repeats would crowd out a point's neighbours.
struct DropRepeats {
  Scene scene;

  ZONO_INLINE void operator()(index_t item) const {
    const Surface& surface = scene[item / kMostPoints];
    if (const index_t point = item % kMostPoints; point < surface.tree.size) {
      constexpr double kTouching = std::numeric_limits<double>::min();
      bool is_first = true;
      surface.tree.search(Team::alone(), surface.tree.points[point], kTouching,
                          [&](index_t other, double) {
                            is_first &= other >= point;
                            return is_first ? kTouching : 0;
                          });
      surface.is_kept[point] = is_first;
      surface.normals[point] = {};
    }
  }
};

struct FitNormals {
  Scene scene;

  /// The distance to the farthest neighbour.
  double* radii;

  ZONO_INLINE void operator()(const Team& team) const {
    const index_t item = team.item();
    const Surface& surface = scene[item / kMostPoints];
    const index_t point = item % kMostPoints;
    if (point >= surface.tree.size || !surface.is_kept[point]) {
      return;
    }
    const Vector3 centre = surface.tree.points[point];
    std::array<double, kNeighbours> distances;
    std::array<int, kNeighbours> nearest{};
    each<kNeighbours>([&](int k) { distances[k] = kInfinity; });
    surface.tree.search(team, centre, kInfinity, [&](index_t other, double distance) {
      auto number = static_cast<int>(other);
      distance = surface.is_kept[other] ? distance : kInfinity;
      each<kNeighbours>([&](int k) {
        const bool is_nearer = distance < distances[k];
        const double displaced = greater(distance, distances[k]);
        const int displaced_number = is_nearer ? nearest[k] : number;
        distances[k] = lesser(distance, distances[k]);
        nearest[k] = is_nearer ? number : nearest[k];
        distance = displaced;
        number = displaced_number;
      });
      return distances.back();
    });

    double count = 0;
    double farthest = 0;
    Vector3 sum{};
    Symmetric<double, 3> moments{};
    each<kNeighbours>([&](int k) {
      if (distances[k] != kInfinity) {
        const Vector3 step = surface.tree.points[nearest[k]] - centre;
        count += 1;
        farthest = distances[k];
        sum = sum + step;
        each_in_triangle<3>([&](int i, int j) { moments(i, j) += step[i] * step[j]; });
      }
    });
    const double scale = farthest > 0 ? 1 / (count * farthest) : 0;
    each_in_triangle<3>(
        [&](int i, int j) { moments(i, j) = scale * (moments(i, j) - sum[i] * sum[j] / count); });
    const Eigenpairs<double, 3> eigen = eigenpairs(moments);
    const double least = lesser(eigen.values[0], lesser(eigen.values[1], eigen.values[2]));
    surface.normals[point] = flattest_direction(eigen);
    const double variance = eigen.values[0] + eigen.values[1] + eigen.values[2];
    surface.thicknesses[point] = static_cast<float>(variance > 0 ? least / variance : 0);
    radii[item] = std::sqrt(farthest);
  }

  ZONO_INLINE static Vector3 flattest_direction(const Eigenpairs<double, 3>& eigen) {
    Vector3 direction{};
    double least = kInfinity;
    each<3>([&](int k) {
      if (eigen.values[k] < least) {
        least = eigen.values[k];
        direction = eigen.vectors.row(k);
      }
    });
    return direction;
  }
};

/// Drops the points whose neighbours are far away, and finds the frame of the others.
struct FindFrames {
  static constexpr int kThreads = 512;
  using Scratch = NoScratch;

  Scene scene;
  const double* all_radii;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    const Surface& surface = scene[number];
    const double* radii = all_radii + number * kMostPoints;
    const auto sum_kept = [&](const auto& term) {
      decltype(term(0)) sums{};
      group.for_each(static_cast<int>(surface.tree.size), [&](int i) {
        if (surface.is_kept[i]) {
          const auto terms = term(i);
          each<sums.size()>([&](int k) { sums[k] += terms[k]; });
        }
      });
      return group.sum(sums);
    };
    constexpr float kThick = 0.1F;
    const auto counts =
        sum_kept([&](int i) { return std::array{surface.thicknesses[i] > kThick ? 1 : 0, 1}; });
    // The median's leading bits, one by one. It is rounded up, so that some point always stays.
    constexpr int kLowBits = 44;
    std::uint64_t bits = 0;
    for (int bit = 62; bit >= kLowBits; --bit) {
      const auto trial = std::bit_cast<double>(bits | std::uint64_t{1} << bit);
      const int balance = sum_kept([&](int i) { return std::array{radii[i] < trial ? -1 : 1}; })[0];
      bits |= std::uint64_t{balance >= 0} << bit;
    }
    const auto spacing = std::bit_cast<double>(bits + (std::uint64_t{1} << kLowBits));
    group.for_each(static_cast<int>(surface.tree.size), [&](int i) {
      surface.is_kept[i] = surface.is_kept[i] && radii[i] <= 2 * spacing;
    });

    const Vector3* points = surface.tree.points;
    const auto sums =
        sum_kept([&](int i) { return std::array{points[i][0], points[i][1], points[i][2], 1.0}; });
    const Vector3 centre = {sums[0] / sums[3], sums[1] / sums[3], sums[2] / sums[3]};
    const double squares =
        sum_kept([&](int i) { return std::array{squared_norm(points[i] - centre)}; })[0];
    if (group.rank() == 0) {
      *surface.frame = {centre, std::sqrt(squares / sums[3]), spacing,
                        static_cast<double>(counts[0]) / counts[1], 1 - sums[3] / counts[1]};
    }
  }
};

/// Takes the point that is farthest from the centre, and then always the farthest from all so far.
struct SpreadSamples {
  static constexpr int kThreads = 512;
  using Scratch = NoScratch;

  Scene scene;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    constexpr int kOwn = kMostPoints / AnyGroup::kSize;
    const Surface& surface = scene[number];
    const auto scaled = [&, centre = surface.frame->centre, scale = 1 / scene.unit()](int i) {
      return scale * (surface.tree.points[i] - centre);
    };
    // A point that is not kept has the gap -1.
    std::array<std::array<float, kOwn>, 3> own;
    std::array<float, kOwn> gaps;
    each<kOwn>([&](int k) {
      const int i = k * AnyGroup::kSize + group.rank();
      const bool is_kept = i < surface.tree.size && surface.is_kept[i];
      const Vector3 position = is_kept ? scaled(i) : Vector3{};
      each<3>([&](int axis) { own[axis][k] = static_cast<float>(position[axis]); });
      gaps[k] = is_kept ? static_cast<float>(squared_norm(position)) : -1;
    });
    for (int sample = 0; sample < surface.sample_count; ++sample) {
      std::uint64_t farthest = 0;
      each<kOwn>([&](int k) {
        const std::uint64_t rank = std::bit_cast<std::uint32_t>(gaps[k]) + 1;
        const std::uint64_t key = rank << 32 | (k * AnyGroup::kSize + group.rank());
        farthest = greater(farthest, gaps[k] >= 0 ? key : 0);
      });
      const auto chosen = static_cast<int>(group.greatest(farthest) % kMostPoints);
      const Vector3 position = scaled(chosen);
      if (group.rank() == 0) {
        surface.samples[sample] = {position, surface.normals[chosen]};
      }
      each<kOwn>([&](int k) {
        float gap = 0;
        each<3>([&](int axis) {
          const float step = own[axis][k] - static_cast<float>(position[axis]);
          gap += step * step;
        });
        gaps[k] = sample == 0 && gaps[k] >= 0 ? gap : lesser(gaps[k], gap);
      });
    }
  }
};

/// In place of a number of voxels: rows are picked by their index.
constexpr index_t kByIndex = 0;

Tree thinned_tree(const ThisBackend& backend, const Scan& scan, index_t voxels) {
  if (voxels == kByIndex) {
    return build_tree(backend, scan, kMostPoints);
  }
  return build_tree(backend, scan_of(voxel_means(backend, scan, voxels)), kMostPoints);
}

Surface make_surface(const ThisBackend& backend, Tree tree, int most_samples, Frame* frame,
                     SurfaceArrays& arrays) {
  const index_t size = tree.points.size();
  const int samples = std::min(static_cast<int>(size), most_samples);
  arrays = {std::move(tree), backend.allocate<Vector3>(size), backend.allocate<float>(size),
            backend.allocate<bool>(size), backend.allocate<Surfel>(samples)};
  return {arrays.tree.view(),
          frame,
          arrays.normals.data(),
          arrays.thicknesses.data(),
          arrays.is_kept.data(),
          arrays.samples.data(),
          samples};
}

PreparedScene frame_scene(const ThisBackend& backend, const Scan& source, const Scan& target,
                          const std::array<index_t, 2>& voxels) {
  PreparedScene prepared{};
  prepared.frames = backend.allocate<std::array<Frame, 2>>(1);
  Frame* const frames = prepared.frames.data()->data();
  const Scene& scene =
      prepared.scene = {make_surface(backend, thinned_tree(backend, source, voxels[0]),
                                     kSourceSamples, frames, prepared.arrays[0]),
                        make_surface(backend, thinned_tree(backend, target, voxels[1]),
                                     kTargetSamples, frames + 1, prepared.arrays[1])};
  auto radii = backend.allocate<double>(2 * kMostPoints);
  for_each(backend, "align.repeats", radii.size(), DropRepeats{scene}, 64);
  for_each_search(backend, "align.normals", radii.size(), FitNormals{scene, radii.data()}, 512);
  for_each_group(backend, "align.frames", 2, FindFrames{scene, radii.data()});
  prepared.host_frames = fetch(backend, prepared.frames.data());
  return prepared;
}

/// Voxels even out a small scan only if they are far fewer than its points.
index_t coarse_voxels(const Scan& scan, index_t otherwise) {
  return scan.size >= 1500 && scan.size <= 10'000 ? std::max<index_t>(scan.size / 4, 500)
                                                  : otherwise;
}

}  // namespace

template <class AnyBackend>
PreparedScene prepare_scene(const AnyBackend& backend, const Scan& source, const Scan& target) {
  const auto first_choice = [](const Scan& scan) {
    return scan.size > kMostPoints ? kMostPoints : kByIndex;
  };
  const std::array<index_t, 2> voxels = {first_choice(source), first_choice(target)};
  PreparedScene prepared = frame_scene(backend, source, target, voxels);

  // A little clutter fills more voxels than any surface does. Rows picked by index keep it little.
  const std::array frames = prepared.host_frames;
  std::array uncluttered = voxels;
  bool is_uneven = false;
  for (int number = 0; number < 2; ++number) {
    uncluttered[number] = frames[number].thick_share > 0.5 ? kByIndex : voxels[number];
    is_uneven |= frames[number].sparse_share > (voxels[number] == kByIndex ? 0.1 : 0.03);
  }
  const std::array coarse = {coarse_voxels(source, voxels[0]), coarse_voxels(target, voxels[1])};
  if (uncluttered != voxels) {
    prepared = frame_scene(backend, source, target, uncluttered);
  } else if (is_uneven && coarse != voxels) {
    // The sparse points may be far walls, or again clutter.
    PreparedScene evened = frame_scene(backend, source, target, coarse);
    const auto [first, second] = evened.host_frames;
    if (std::max(first.thick_share, second.thick_share) < 0.6) {
      prepared = std::move(evened);
    }
  }
  return prepared;
}

template <class AnyBackend>
void spread_samples(const AnyBackend& backend, const Scene& scene) {
  for_each_group(backend, "align.samples", 2, SpreadSamples{scene});
}

ZONO_FOR_THIS_BACKEND(prepare_scene);
ZONO_FOR_THIS_BACKEND(spread_samples);

}  // namespace zono::align
