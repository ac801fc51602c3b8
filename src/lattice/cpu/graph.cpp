// The host's steps from bounds to a graph.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/math/atomics.hpp"
#include "core/parallel/algorithms.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

constexpr index_t kGrain = 1 << 13;

}  // namespace

template <Real T>
Box survey(const CpuBackend& cpu, const Points<T>& points) {
  const int columns = points.stored_axes();
  Box box{};
  cpu.parallel_for(points.count, kGrain, [&](index_t begin, index_t end) {
    // Whole rows at a time, in a span that is long enough for the compiler to vectorise.
    constexpr int kRows = 16;
    std::array<T, kRows * kMaxDimension> lowest;
    std::array<T, kRows * kMaxDimension> highest;
    std::array<T, kRows * kMaxDimension> poison{};  // Becomes NaN at a number that is not finite.
    lowest.fill(std::numeric_limits<T>::max());
    highest.fill(std::numeric_limits<T>::lowest());
    for (index_t row = begin; row < end; row += kRows) {
      const T* span = points.features.data + row * columns;
      const index_t length = std::min<index_t>(kRows, end - row) * columns;
      for (index_t i = 0; i < length; ++i) {
        lowest[i] = std::min(lowest[i], span[i]);
        highest[i] = std::max(highest[i], span[i]);
        poison[i] += span[i] * 0;
      }
    }

    bool is_good = true;
    for (index_t i = 0; i < std::min<index_t>(kRows, end - begin) * columns; ++i) {
      const int axis = points.grid_axes + static_cast<int>(i % columns);
      is_good &= poison[i] == 0 && std::max(-lowest[i], highest[i]) <= points.limit(axis);
      if (is_good) {
        box.include(axis, points.in_sigmas(axis, lowest[i]), points.in_sigmas(axis, highest[i]));
      }
    }
    for (index_t point = begin; !is_good && point < end; ++point) {
      atomic_max(box.has_bad_point, 1U);
      points.check(point);
    }
  });
  return box;
}

Numbering number_vertices(const CpuBackend& cpu, const Candidates& candidates) {
  auto buckets = zeros<KeyTable::Bucket>(cpu, KeyTable::buckets_to_merge(candidates.count));
  // Vertices follow the order of the tiles, so that a thread blurs those that it has summed.
  std::vector<std::uint32_t> before(ceil_div(candidates.count, kGrain) + 1);
  with_words(candidates.words, [&](auto words) {
    cpu.parallel_for(candidates.count, kGrain, [&](index_t begin, index_t end) {
      const KeyTable table(buckets.span(), candidates.keys, candidates.count);
      std::uint32_t owned = 0;
      for (index_t candidate = begin; candidate < end; ++candidate) {
        prefetch_ahead(words, table, table.keys(), candidate, end);
        candidates.owners[candidate] = table.insert(words, candidate);
        owned += candidates.owners[candidate] == candidate ? 1 : 0;
        candidates.vertices[candidate] = owned;
      }
      before[begin / kGrain + 1] = owned;
    });
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  cpu.parallel_for(candidates.count, kGrain, [&](index_t begin, index_t end) {
    const std::uint32_t first = before[begin / kGrain];
    std::for_each(candidates.vertices + begin, candidates.vertices + end,
                  [first](std::uint32_t& vertex) { vertex += first; });
  });
  return {.vertices = before.back(), .may_be_crowded = 1};
}

template <Real T>
void prepare_splat(const CpuBackend& cpu, const Graph& graph, Corners<T>& corners) {
  corners.member_starts = zeros<std::uint32_t>(cpu, graph.rows() + 1);
  corners.members = cpu.allocate<std::uint32_t>(corners.candidates);
  const std::uint32_t* vertices = corners.vertices.data();
  std::uint32_t* starts = corners.member_starts.data();
  std::uint32_t* members = corners.members.data();

  auto arrivals = cpu.allocate<std::uint32_t>(corners.candidates);
  for_each(cpu, "lattice.count_members", corners.candidates, [&](index_t candidate) {
    if (vertices[candidate] != kAbsent) {
      arrivals.data()[candidate] = atomic_add(starts[vertices[candidate]], 1U);
    }
  });
  exclusive_scan(cpu, corners.member_starts);
  for_each(cpu, "lattice.place_members", corners.candidates, [&](index_t candidate) {
    if (vertices[candidate] != kAbsent) {
      members[starts[vertices[candidate]] + arrivals.data()[candidate]] = candidate;
    }
  });
  // A fixed order of summation makes results repeat bit for bit.
  for_each(cpu, "lattice.sort_members", graph.rows(), [&](index_t vertex) {
    if (!std::is_sorted(members + starts[vertex], members + starts[vertex + 1])) {
      std::sort(members + starts[vertex], members + starts[vertex + 1]);
    }
  });
}

template Box survey(const CpuBackend&, const Points<float>&);
template Box survey(const CpuBackend&, const Points<double>&);
template void prepare_splat(const CpuBackend&, const Graph&, Corners<float>&);
template void prepare_splat(const CpuBackend&, const Graph&, Corners<double>&);

}  // namespace zono::lattice
