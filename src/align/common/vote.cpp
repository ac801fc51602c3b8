// Prepares the vote, and chooses among its results.

#include <cmath>

#include "align/ballot.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::align {
namespace {

Array<std::uint32_t, 1> match_directions(const ThisBackend& backend, const Surface& target) {
  constexpr double kLeastCosine = 0.9659;  // 15 degrees
  auto words = backend.allocate<std::uint32_t>(Directions::kCells * Directions::kWords);
  const auto match = [=, out = words.data()] ZONO_ANYWHERE(index_t i) {
    const Vector3 direction = Directions::centre_of(static_cast<int>(i / Directions::kWords));
    const auto first = static_cast<int>(i % Directions::kWords * 32);
    std::uint32_t word = 0;
    for (int k = 0; k < lesser(32, target.sample_count - first); ++k) {
      const bool agrees = std::abs(dot(direction, target.samples[first + k].normal)) > kLeastCosine;
      word |= std::uint32_t{agrees} << k;
    }
    out[i] = word;
  };
  for_each(backend, "align.directions", words.size(), match, 96);
  return words;
}

/// The rotations with the most votes, and then as many that no neighbour beats. The first alone
/// crowd around a few peaks, and the second alone miss a true pose on a slope.
Candidates choose(const ThisBackend& backend, const RotationGrid* grid, const Candidate* all) {
  constexpr int kOfEachKind = 128;
  constexpr int kCount = RotationGrid::kCount;
  auto keys = backend.allocate<std::uint64_t>(kCount);
  auto order = backend.allocate<std::uint32_t>(kCount);
  const auto by_votes = [=, out = keys.data(), numbers = order.data()] ZONO_ANYWHERE(index_t i) {
    out[i] = 0xFFFF - static_cast<int>(all[i].merit);
    numbers[i] = i;
  };
  for_each(backend, "align.by_votes", kCount, by_votes);
  sort(backend, keys, 16, &order);

  const auto by_kind = [=, out = keys.data(), numbers = order.data()] ZONO_ANYWHERE(index_t i) {
    bool is_beaten = false;
    for (const int neighbour : grid->neighbours[numbers[i]]) {
      is_beaten |= all[neighbour].merit > all[numbers[i]].merit;
    }
    out[i] = i >= kOfEachKind && is_beaten ? 1 : 0;
  };
  for_each(backend, "align.by_kind", kCount, by_kind);
  sort(backend, keys, 1, &order);

  auto chosen = backend.allocate<Candidate>(2 * kOfEachKind);
  const auto gather = [=, out = chosen.data(), numbers = order.data()]
      ZONO_ANYWHERE(index_t i) { out[i] = all[numbers[i]]; };
  for_each(backend, "align.chosen", chosen.size(), gather);
  return chosen;
}

}  // namespace

template <class AnyBackend>
Candidates vote(const AnyBackend& backend, const Scene& scene) {
  const RotationGrid* grid = backend.constant(rotation_grid());
  const auto matches = match_directions(backend, scene.target);
  auto places = backend.template allocate<Bins::Place>(scene.target.sample_count);
  const auto place = [samples = scene.target.samples, out = places.data()]
      ZONO_ANYWHERE(index_t i) { out[i] = Bins::place_of(samples[i].position, 0.5 * Bins::kSide); };
  for_each(backend, "align.places", places.size(), place);
  auto all = backend.template allocate<Candidate>(RotationGrid::kCount);
  tally(backend, {scene.source, grid, matches.data(), places.data(), all.data()});
  return choose(backend, grid, all.data());
}

ZONO_FOR_THIS_BACKEND(vote);

}  // namespace zono::align
