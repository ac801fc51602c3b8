#pragma once

// The scheme, linearised at its solution: a change of a point is the weighted mean of those of its
// upwind ends. Labels and extensions are carried along these links, and gradients against them.

#include <bit>

#include "geodesic/equation.hpp"
#include "geodesic/sources.hpp"

namespace zono::geodesic {

/// A finished pass.
struct Solved {
  Equations equations;

  /// By problem and slot.
  const double* values = nullptr;

  /// The steps along the axes by which the free points of `steps` got their values, if any did.
  Equations steps{};

  ZONO_INLINE bool is_stepped(index_t row) const {
    return steps.is_free != nullptr && steps.is_free[row];
  }

  ZONO_INLINE const Equations& of(index_t row) const { return is_stepped(row) ? steps : equations; }

  /// Half the derivative of a reached point's sum of squares; 0 if it owes its value to a seed,
  /// which then lies below the root.
  ZONO_INLINE double slope(index_t problem, Slot slot) const {
    const index_t first = problem * equations.terms.slots;
    const Equations& own = of(first + slot);
    if (own.is_free != nullptr && !own.is_free[first + slot]) {
      return 0;
    }
    double squares = 0;
    double sum = 0;
    for (int term = 0; term < own.terms.count; ++term) {
      const Upwind upwind = upwind_of(own, values + first, problem, slot, term);
      const double rise = upwind.drop * upwind.rate;
      squares = multiply_add(rise, rise, squares);
      sum += rise * upwind.rate;
    }
    return squares >= 1 ? sum : 0;
  }
};

struct alignas(16) Link {
  double weight;

  /// In the same problem.
  Slot slot;

  /// Of that slot, in the course of the sweep.
  Level level = 0;
};

/// Threads make a list in any order, but its sum needs a fixed one. It is about as long as a
/// stencil, and so is sorted by insertion.
ZONO_INLINE void sort_links(Link* list, index_t count) {
  for (index_t sorted = 1; sorted < count; ++sorted) {
    const Link link = list[sorted];
    const auto goes_before = [&](const Link& other) {
      return link.slot < other.slot || (link.slot == other.slot && link.weight < other.weight);
    };
    index_t place = sorted;
    for (; place > 0 && goes_before(list[place - 1]); --place) {
      list[place] = list[place - 1];
    }
    if (place < sorted) {
      list[place] = link;
    }
  }
}

/// Each slot's links, as loops see them. Those of weight 0 are padding.
struct LinkLists {
  Link* links;

  /// By problem and slot. If it is null, each has `count`; else that many on average at most.
  const std::uint32_t* starts;
  int count;

  ZONO_INLINE index_t begin(index_t row) const {
    return starts == nullptr ? row * count : starts[row];
  }
  ZONO_INLINE index_t end(index_t row) const { return begin(row + 1); }
};

// A rule's `update` takes what `given_at` has read for the point, and a function that calls
// `body(weight, value)` for each of its links.

/// A label, and by how much its share of the front exceeds that of the others.
struct alignas(8) Vote {
  /// In place of the margin, while there is no label: whether the point is a seed, or else whether
  /// the medium is rough there.
  static constexpr float kSeed = 1;
  static constexpr float kRough = -1;

  Label label;
  float margin;

  ZONO_INLINE bool operator!=(const Vote& other) const { return label != other.label; }
};

/// A point takes one of the labels of its links. Where they differ, the medium is smooth and the
/// straight way from one of their sources explains its distance, the quickest such way decides.
/// Else it is a vote: between two labels that is the linear transport of their shares, so their
/// border follows the flow and not the axes.
template <class Axes>
struct Voting {
  using Value = Vote;

  TiledGrid<Axes> grid;
  LinkLists lists;
  Seeds seeds;

  /// By problem and slot.
  const double* distances;

  ZONO_INLINE static index_t given_at(index_t row) { return row; }

  /// Of each label's source, in the point's own norm; infinite if that is far from its distance.
  ZONO_INLINE auto straight_arrivals(index_t row) const {
    const index_t slots = grid.slots();
    const index_t problem = row < slots ? 0 : row / slots;
    const Point point = grid.point_at(static_cast<Slot>(row - problem * slots));
    const double distance = distances[row];
    const Norm<Axes> norm = seeds.medium.norm(grid.axes, problem, grid.index_of(point));
    const double tolerance = 2 * norm.unit * quick_root(static_cast<float>(trace_of(norm)));
    return [=, this](Label label) {
      const index_t source = source_of(label);
      const double arrival =
          seeds.sources.value(seeds.medium, problem, source) +
          norm.time(seeds.sources.way_to(grid, seeds.medium, problem, source, point));
      return std::abs(arrival - distance) < tolerance ? arrival : kUnreached;
    };
  }

  /// It waits for all links, and so changes once.
  template <class Each>
  ZONO_INLINE bool update(index_t row, Vote& vote, const Each& each_link) const {
    constexpr float kLeastMargin = 1e-6F;
    if (vote.label != kNoLabel) {
      return false;
    }
    bool is_ready = true;
    bool is_contested = false;
    Vote sum{kNoLabel, 0};
    each_link([&](auto weight, const Vote& other) {
      is_ready &= other.label != kNoLabel;
      is_contested |= sum.label != kNoLabel && sum.label != other.label;
      sum = {other.label, sum.margin + static_cast<float>(weight) * other.margin};
    });
    if (is_ready) {
      if (!is_contested) {
        vote = sum;
      } else if (vote.margin == Vote::kRough) {
        vote = decide([](Label /*label*/) { return kUnreached; }, each_link);
      } else [[unlikely]] {
        vote = decide(straight_arrivals(row), each_link);
      }
      vote.margin = greater(vote.margin, kLeastMargin);
    }
    return vote.label != kNoLabel;
  }

 private:
  template <class Arrival, class Each>
  ZONO_INLINE static Vote decide(const Arrival& arrival_of, const Each& each_link) {
    Vote best{kNoLabel, 0};
    double earliest = kUnreached;
    ZONO_NO_UNROLL
    for (Label label = next_label(~kNoLabel, each_link); label != kNoLabel;
         label = next_label(label - 1, each_link)) {
      float margin = 0;
      each_link([&](auto weight, const Vote& other) {
        margin += static_cast<float>(weight) * (other.label == label ? 1 : -1) * other.margin;
      });
      const double arrival = arrival_of(label);
      if (best.label == kNoLabel || arrival < earliest ||
          (arrival == earliest && margin > best.margin)) {
        best = {label, margin};
        earliest = arrival;
      }
    }
    return best;
  }

  /// The greatest of the links' labels up to `most`.
  template <class Each>
  ZONO_INLINE static Label next_label(Label most, const Each& each_link) {
    Label next = kNoLabel;
    each_link([&](auto /*weight*/, const Vote& other) {
      next = other.label <= most ? greater(next, other.label) : next;
    });
    return next;
  }
};

/// A number as two that only grow.
struct alignas(16) Split {
  double positive;
  double negative;

  ZONO_INLINE double value() const { return positive - negative; }

  ZONO_INLINE bool operator!=(const Split& other) const {
    return positive != other.positive || negative != other.negative;
  }
};

/// A point's value is what it is given plus the weighted sum of its links. Both parts rise from 0
/// and are monotone as rounded, so they end at the same bits in any order, even around cycles.
struct Transport {
  using Value = Split;

  LinkLists lists;

  /// By problem and slot.
  const double* given;

  /// A mask of the digits that the result cannot show. They would only keep tiles awake.
  std::uint32_t dropped;

  ZONO_INLINE Split given_at(index_t row) const {
    return {greater(given[row], 0.0), greater(-given[row], 0.0)};
  }

  template <class Each>
  ZONO_INLINE bool update(const Split& own, Split& value, const Each& each_link) const {
    Split sum = own;
    each_link([&](double weight, const Split& other) {
      sum = {multiply_add(weight, other.positive, sum.positive),
             multiply_add(weight, other.negative, sum.negative)};
    });
    const Split before = value;
    value = {rounded(sum.positive), rounded(sum.negative)};
    return value != before;
  }

  ZONO_INLINE double rounded(double part) const {
    // Subnormal numbers would slow the host.
    constexpr double kNegligible = 1e-290;
    const std::uint64_t bits =
        (std::bit_cast<std::uint64_t>(part) + dropped / 2) & ~std::uint64_t{dropped};
    return kIsOnGpu || part > kNegligible ? std::bit_cast<double>(bits) : 0;
  }
};

/// The course of a sweep along links.
struct Course {
  TiledGrid<> grid;
  index_t problems;
  bool is_shared;

  /// For each tile of each medium: from how far its points are read, and whether it has terms.
  const Reach* audiences;
  const Reach* reaches;

  /// Against a current, points lean on higher ones. Settling the lowest first would then be undone
  /// again and again, so tiles take turns: a visit wakes others at the level after its own.
  bool takes_turns;

  /// Points are visited in the order of `sign` times their distance, by problem and slot.
  const double* distances = nullptr;
  double sign = 1;

  ZONO_INLINE index_t tile_of_medium(std::uint32_t tile) const {
    return is_shared ? tile % static_cast<std::uint32_t>(grid.tile_count()) : tile;
  }
};

/// Updates `values`, by problem and slot, until nothing changes. Waits for that. A `Transport`
/// uses up its lists.
template <class Rule>
void sweep(const CpuBackend& cpu, const Course& course, const Rule& rule, const News& news,
           typename Rule::Value* values);
template <class Axes>
void sweep(const CudaBackend& gpu, const Course& course, const Voting<Axes>& rule, const News& news,
           Vote* votes);
void sweep(const CudaBackend& gpu, const Course& course, const Transport& rule, const News& news,
           Split* values);

/// By problem and slot: the source whose front reaches each point.
template <class AnyBackend>
Array<Label, 1> find_labels(const AnyBackend& backend, const Solved& solved, const Seeds& seeds,
                            const Region& region, index_t problems);

enum class Sense : std::uint8_t { kWithFronts, kAgainstFronts };

/// Replaces `given`, by problem and slot and 0 outside the region, by its `Transport`.
template <class AnyBackend>
void transport(const AnyBackend& backend, const Solved& solved, Sense sense, const Region& region,
               index_t problems, double* given);

}  // namespace zono::geodesic
