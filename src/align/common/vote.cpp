// For each rotation of a grid, the pairs of samples whose normals then agree vote for the
// translation that joins them.

#include <algorithm>
#include <cmath>

#include "align/rotations.hpp"
#include "align/search.hpp"
#include "core/math/atomics.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"

namespace zono::align {
namespace {

/// For each cell of directions, a bit for each target sample whose normal is near it. The cells
/// are squares on three faces of a cube.
struct Directions {
  static constexpr int kSide = 32;
  static constexpr int kCells = 3 * kSide * kSide;
  static constexpr int kWords = kTargetSamples / 32;

  ZONO_INLINE static int cell_of(const Vector3& normal) {
    const int face = main_axis(normal);
    const auto place = [&, scale = 0.5 * kSide / normal.select(face)](int axis) {
      return lesser(static_cast<int>(scale * normal.select(axis % 3) + 0.5 * kSide), kSide - 1);
    };
    return (face * kSide + place(face + 1)) * kSide + place(face + 2);
  }

  ZONO_INLINE static Vector3 centre_of(int cell) {
    const auto coordinate = [](int place) { return (2.0 * place + 1) / kSide - 1; };
    const Vector3 on_face = {1, coordinate(cell / kSide % kSide), coordinate(cell % kSide)};
    const int shift = 3 - cell / kSide / kSide;
    return inverse_root(squared_norm(on_face)) * Vector3{on_face.select(shift % 3),
                                                         on_face.select((shift + 1) % 3),
                                                         on_face.select((shift + 2) % 3)};
  }
};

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

/// Votes in bins of translations. 31 a side leave room in a block's 64 KiB.
struct Ballot {
  static constexpr int kSide = 31;
  static constexpr int kRows = kSide * kSide;
  static constexpr double kBinsPerUnit = 8;
  static constexpr int kFractionBits = 8;

  /// In fractions of a bin.
  struct alignas(16) Place {
    std::array<int, 3> at;
  };

  struct alignas(16) Row {
    std::array<std::uint16_t, kSide + 1> bins;
  };

  std::array<Row, kRows> rows;

  ZONO_INLINE static Place place_of(const Vector3& position, double offset = 0) {
    Place place;
    each<3>([&](int axis) {
      place.at[axis] =
          static_cast<int>((kBinsPerUnit * position[axis] + offset) * (1 << kFractionBits));
    });
    return place;
  }

  ZONO_INLINE void add(const Place& from, const Place& to) {
    std::array<unsigned, 3> bin;
    each<3>([&](int axis) { bin[axis] = (to.at[axis] - from.at[axis]) >> kFractionBits; });
    if (greater(greater(bin[0], bin[1]), bin[2]) < kSide) {
      increment(rows[bin[0] * kSide + bin[1]].bins.data(), bin[2]);
    }
  }

  /// The votes of each block of 2 x 2 x 2 bins that starts in a row.
  ZONO_INLINE Row blocks_from(int row) const {
    std::array<std::uint16_t, kSide + 2> sums{};
    each<2, 2>([&](int i, int j) {
      const Row part = rows[row + i * kSide + j];
      for (int k = 0; k <= kSide; ++k) {
        sums[k] += part.bins[k];
      }
    });
    Row blocks;
    for (int k = 0; k <= kSide; ++k) {
      blocks.bins[k] = sums[k] + sums[k + 1];
    }
    return blocks;
  }
};

struct Tally {
  static constexpr int kThreads = kSourceSamples;
  using Scratch = Ballot;

  Surface source;
  const RotationGrid* grid;
  const std::uint32_t* matches;

  /// Of the target's samples, from the corner of the bins.
  const Ballot::Place* places;

  Candidate* results;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Ballot& ballot) const {
    constexpr int kSide = Ballot::kSide;
    const Rotation rotation = grid->rotations[number];
    group.for_each(Ballot::kRows, [&](int row) { ballot.rows[row] = {}; });
    group.wait();
    group.for_each(source.sample_count, [&](int i) { cast(rotation, source.samples[i], ballot); });
    group.wait();

    std::uint64_t best = 0;
    group.for_each((kSide - 1) * (kSide - 1), [&](int i) {
      const int row = i / (kSide - 1) * kSide + i % (kSide - 1);
      std::uint16_t most = 0;
      for (const std::uint16_t votes : ballot.blocks_from(row).bins) {
        most = greater(most, votes);
      }
      best = greater(best, std::uint64_t{most} << 32 | row);
    });
    best = group.greatest(best);
    if (group.rank() == 0) {
      const auto votes = static_cast<int>(best >> 32);
      const auto row = static_cast<int>(best & 0xFFFF);
      const Ballot::Row blocks = ballot.blocks_from(row);
      int column = 0;
      each<kSide>([&](int k) { column = blocks.bins[k] == votes ? k : column; });
      const auto shift = [&](int bin) {
        return votes > 0 ? (bin + 1 - 0.5 * kSide) / Ballot::kBinsPerUnit : 0;
      };
      results[number] = {{rotation, {shift(row / kSide), shift(row % kSide), shift(column)}},
                         static_cast<double>(votes)};
    }
  }

  ZONO_INLINE void cast(const Rotation& rotation, const Surfel& sample, Ballot& ballot) const {
    const Ballot::Place from = Ballot::place_of(rotation * sample.position);
    const std::uint32_t* words =
        matches + Directions::cell_of(rotation * sample.normal) * Directions::kWords;
    for (int word = 0; word < Directions::kWords; ++word) {
      for (std::uint32_t left = words[word]; left != 0; left &= left - 1) {
        const Ballot::Place to = places[32 * word + lowest_bit(left)];
        ballot.add(from, to);
      }
    }
  }
};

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
  auto places = backend.template allocate<Ballot::Place>(scene.target.sample_count);
  const auto place = [samples = scene.target.samples, out = places.data()]
      ZONO_ANYWHERE(index_t i) {
        out[i] = Ballot::place_of(samples[i].position, 0.5 * Ballot::kSide);
      };
  for_each(backend, "align.places", places.size(), place);
  auto all = backend.template allocate<Candidate>(RotationGrid::kCount);
  for_each_group(backend, "align.vote", RotationGrid::kCount,
                 Tally{scene.source, grid, matches.data(), places.data(), all.data()});
  return choose(backend, grid, all.data());
}

ZONO_FOR_THIS_BACKEND(vote);

}  // namespace zono::align
