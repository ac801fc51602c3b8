// The vote on the host. Mispredicted branches would set the time, so a sample finds the bins of all
// its matches in vectors, and one plain loop then counts them.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>

#include "align/ballot.hpp"
#include "align/cpu/match_lists.hpp"
#include "align/cpu/surfel_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "align/cpu/tally.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::align::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "align/cpu/samples_inl.hpp"

constexpr hn::CappedTag<std::uint16_t, MatchLists::kMostLanes> kShorts;
constexpr int kShortLanes = hn::MaxLanes(kShorts);
using Shorts = hn::Vec<decltype(kShorts)>;

/// The vector form of `Directions::cell_of`.
HWY_INLINE Ints cells_of(const Triple& normal) {
  constexpr int kSide = Directions::kSide;
  const auto [x, y, z] = normal;
  const auto is_first = hn::Ge(hn::Abs(x), hn::Max(hn::Abs(y), hn::Abs(z)));
  const auto is_second = hn::Ge(hn::Abs(y), hn::Abs(z));
  const auto by_face = [&](Floats first, Floats second, Floats third) HWY_ATTR {
    return hn::IfThenElse(is_first, first, hn::IfThenElse(is_second, second, third));
  };
  const Floats half = all(0.5 * kSide);
  const Floats scale = hn::Div(half, by_face(x, y, z));
  const Ints face = hn::ConvertTo(kInts, by_face(all(0), all(1), all(2)));
  const Ints row = place_among(kSide, hn::MulAdd(scale, by_face(y, z, x), half));
  const Ints column = place_among(kSide, hn::MulAdd(scale, by_face(z, x, y), half));
  const Ints side = hn::Set(kInts, kSide);
  return hn::Add(hn::Mul(hn::Add(hn::Mul(face, side), row), side), column);
}

class Teller {
 public:
  Teller(const SampleRows& samples, const MatchLists& lists) : samples_(samples), lists_(lists) {}

  Candidate count(const Rotation& rotation) {
    turn_samples(rotation);
    ballot_.fill(0);
    std::uint16_t* end = votes_.data();
    for (int sample = 0; sample < samples_.count; ++sample) {
      end = cast(sample, end);
      if (end >= &votes_[kHeldVotes] || sample == samples_.count - 1) {
        for (const std::uint16_t bin : std::span(votes_.data(), end)) {
          ++ballot_[bin];
        }
        end = votes_.data();
      }
    }
    const std::uint16_t most = sum_blocks();
    const int bin = find_block(most);
    return Bins::candidate(rotation, most, bin / kPlane, bin / kRow % kRow, bin % kRow);
  }

 private:
  /// The last bin of each axis takes the votes that miss the others.
  static constexpr int kRow = Bins::kSide + 1;
  static constexpr int kPlane = kRow * kRow;
  static constexpr int kBlocks = Bins::kSide - 1;
  static constexpr int kHeldVotes = 1024;

  void turn_samples(const Rotation& rotation) {
    const Mover mover({rotation, {}});
    const Floats scale = all(Bins::kPerUnit * (1 << Bins::kFractionBits));
    for (int first = 0; first < samples_.count; first += kLanes) {
      const Triple position = mover.positions(samples_, first);
      for (int axis = 0; axis < 3; ++axis) {
        hn::StoreU(hn::ConvertTo(kInts, hn::Mul(scale, position[axis])), kInts,
                   &places_[axis][first]);
      }
      hn::StoreU(cells_of(mover.normals(samples_, first)), kInts, &cells_[first]);
    }
  }

  /// Writes the bins of the sample's votes from `to` on, and returns their end.
  HWY_INLINE std::uint16_t* cast(int sample, std::uint16_t* to) const {
    constexpr int kRowBits = std::countr_zero(unsigned{kRow});
    const int start = lists_.starts[cells_[sample]];
    const int count = lists_.starts[cells_[sample] + 1] - start;
    int done = 0;
    do {
      Shorts bins = hn::Zero(kShorts);
      for (int axis = 0; axis < 3; ++axis) {
        const Shorts from = hn::Set(kShorts, static_cast<std::uint16_t>(places_[axis][sample]));
        const Shorts step = hn::Sub(hn::LoadU(kShorts, &lists_.places[axis][start + done]), from);
        const Shorts bin = hn::ShiftRight<Bins::kFractionBits>(step);
        bins = hn::Or(hn::ShiftLeft<kRowBits>(bins), hn::Min(bin, hn::Set(kShorts, kRow - 1)));
      }
      hn::StoreU(bins, kShorts, to + done);
      done += kShortLanes;
    } while (done < count);
    return to + count;
  }

  /// Replaces each bin by the sum of the block that starts there, and returns the greatest.
  std::uint16_t sum_blocks() {
    const auto square_at = [](const std::uint16_t* bin) HWY_ATTR {
      return hn::Add(
          hn::Add(hn::LoadU(kShorts, bin), hn::LoadU(kShorts, bin + 1)),
          hn::Add(hn::LoadU(kShorts, bin + kPlane), hn::LoadU(kShorts, bin + kPlane + 1)));
    };
    Shorts most = hn::Zero(kShorts);
    for (int x = 0; x < kBlocks; ++x) {
      for (int z = 0; z < kRow; z += kShortLanes) {
        const auto is_block = hn::FirstN(kShorts, std::max(kBlocks - z, 0));
        std::uint16_t* bin = &ballot_[x * kPlane + z];
        Shorts square = square_at(bin);
        for (int y = 0; y < kBlocks; ++y, bin += kRow) {
          const Shorts next = square_at(bin + kRow);
          const Shorts sums = hn::IfThenElseZero(is_block, hn::Add(square, next));
          hn::StoreU(sums, kShorts, bin);
          most = hn::Max(most, sums);
          square = next;
        }
      }
    }
    std::array<std::uint16_t, kShortLanes> lanes;
    hn::StoreU(most, kShorts, lanes.data());
    return std::ranges::max(lanes);
  }

  /// The first block with so many votes.
  int find_block(std::uint16_t votes) const {
    for (int x = 0;; ++x) {
      for (int bin = x * kPlane; bin < x * kPlane + kBlocks * kRow; bin += kShortLanes) {
        const auto has_them = hn::Eq(hn::LoadU(kShorts, &ballot_[bin]), hn::Set(kShorts, votes));
        if (!hn::AllFalse(kShorts, has_them)) {
          return bin + static_cast<int>(hn::FindFirstTrue(kShorts, has_them));
        }
      }
    }
  }

  const SampleRows& samples_;
  const MatchLists& lists_;
  std::array<std::array<std::int32_t, kSourceSamples>, 3> places_;
  std::array<std::int32_t, kSourceSamples> cells_;
  std::array<std::uint16_t, kHeldVotes + kTargetSamples + kShortLanes> votes_;
  alignas(64) std::array<std::uint16_t, kRow * kPlane> ballot_;
};

void tally_rotations(const Election& election, const SampleRows& samples, const MatchLists& lists,
                     index_t begin, index_t end) {
  const auto teller = std::make_unique<Teller>(samples, lists);
  for (index_t number = begin; number < end; ++number) {
    election.results[number] = teller->count(election.grid->rotations[number]);
  }
}

}  // namespace
}  // namespace zono::align::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::align {

HWY_EXPORT(tally_rotations);

void tally(const CpuBackend& cpu, const Election& election) {
  const SampleRows samples(election.source);
  const MatchLists lists(election);
  cpu.parallel_for(RotationGrid::kCount, 32, [&](index_t begin, index_t end) {
    HWY_DYNAMIC_DISPATCH(tally_rotations)(election, samples, lists, begin, end);
  });
}

}  // namespace zono::align
#endif
