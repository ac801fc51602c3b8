// The vote on the GPU. A block takes a rotation, and counts in its shared memory.

#include "align/ballot.hpp"
#include "core/math/integers.hpp"
#include "core/parallel/group.hpp"

namespace zono::align {
namespace {

struct Ballot {
  static constexpr int kSide = Bins::kSide;
  static constexpr int kRows = kSide * kSide;

  struct alignas(16) Row {
    std::array<std::uint16_t, kSide + 1> bins;
  };

  std::array<Row, kRows> rows;

  __device__ void add(const Bins::Place& from, const Bins::Place& to) {
    std::array<unsigned, 3> bin;
    each<3>([&](int axis) { bin[axis] = (to.at[axis] - from.at[axis]) >> Bins::kFractionBits; });
    if (greater(greater(bin[0], bin[1]), bin[2]) < kSide) {
      auto* const pairs = reinterpret_cast<unsigned*>(rows[bin[0] * kSide + bin[1]].bins.data());
      atomicAdd(pairs + bin[2] / 2, 1U << bin[2] % 2 * 16);
    }
  }

  /// The votes of each block of 2 x 2 x 2 bins that starts in a row.
  __device__ Row blocks_from(int row) const {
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

struct Tally : Election {
  static constexpr int kThreads = kSourceSamples;
  using Scratch = Ballot;

  template <class AnyGroup>
  __device__ void operator()(const AnyGroup& group, int number, Ballot& ballot) const {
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
      results[number] = Bins::candidate(rotation, votes, row / kSide, row % kSide, column);
    }
  }

  __device__ void cast(const Rotation& rotation, const Surfel& sample, Ballot& ballot) const {
    const Bins::Place from = Bins::place_of(rotation * sample.position);
    const std::uint32_t* words =
        matches + Directions::cell_of(rotation * sample.normal) * Directions::kWords;
    for (int word = 0; word < Directions::kWords; ++word) {
      for (std::uint32_t left = words[word]; left != 0; left &= left - 1) {
        const Bins::Place to = places[32 * word + lowest_bit(left)];
        ballot.add(from, to);
      }
    }
  }
};

}  // namespace

void tally(const CudaBackend& gpu, const Election& election) {
  for_each_group(gpu, "align.vote", RotationGrid::kCount, Tally{election});
}

}  // namespace zono::align
