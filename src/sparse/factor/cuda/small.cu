// Small supernodes on the GPU. Latency sets the time, so the lanes of a warp spread over all the
// products of a column, whichever use they come from.

#include "core/cuda/warp.cuh"
#include "sparse/factor/cuda/phases.cuh"
#include "sparse/factor/small_sweep.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

constexpr int kResidentBlocks = 3;
constexpr int kWarpBits = 5;

/// The uses that one team takes, and whether they are a piece.
struct Share {
  index_t position;
  std::uint32_t first_use;
  std::uint32_t end_use;
  index_t piece;
};

/// First the pieces, which take longest; then the first of each `width` columns of the level. One
/// that is cut has no uses.
__device__ Share share_of(const SmallSweep& sweep, const SmallLevel& level, index_t item,
                          int width = 1) {
  if (item < level.pieces.count) {
    const Piece piece = sweep.pieces[level.pieces.first + item];
    return {piece.position, piece.first_use, piece.end_use, level.pieces.first + item};
  }
  const index_t position = level.positions.first + (item - level.pieces.count) * width;
  const std::uint32_t first = sweep.use_starts[position];
  const std::uint32_t end = sweep.use_starts[position + 1];
  return {position, first, end - first > kMaxWholeUses ? first : end, -1};
}

__device__ index_t shares_in(const SmallLevel& level, int width = 1) {
  return level.uses == 0 ? 0 : level.pieces.count + static_cast<int>(level.positions.count) / width;
}

/// A lane's use: the rows of a small panel from the one for the target column on.
struct Source {
  std::uint32_t row = 0;
  std::uint32_t first_border = 0;
  std::int32_t first_pivot = 0;
  int pivots = 0;

  /// How many rows the lower lanes have.
  int before = 0;

  __device__ Source from_lane(int lane) const {
    const auto get = [&](auto value) { return __shfl_sync(kWholeWarp, value, lane); };
    return {get(row), get(first_border), get(first_pivot), get(pivots), get(before)};
  }
};

/// Returns the rows of all lanes.
__device__ int read_source(const SmallSweep& sweep, index_t index, index_t end, Source& source) {
  int rows = 0;
  if (index < end) {
    const Use use = sweep.uses[index];
    const SmallPanel panel = sweep.map.small(use.node);
    source = {static_cast<std::uint32_t>(panel.border_row(use.row)),
              static_cast<std::uint32_t>(panel.border_rows - sweep.map.borders) + use.row,
              panel.first_pivot, panel.pivots};
    rows = panel.border - use.row;
  }
  int total = rows;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int lower = __shfl_up_sync(kWholeWarp, total, distance);
    total += lane_index() >= distance ? lower : 0;
  }
  source.before = total - rows;
  return __shfl_sync(kWholeWarp, total, kWarpSize - 1);
}

/// Lanes with the same row add their values in their order. Tells the first of them.
template <std::size_t kWidth>
__device__ bool add_among_equals(int row, std::array<double, kWidth>& values) {
  const unsigned equals = __match_any_sync(kWholeWarp, row);
  const bool is_first = lowest_bit(equals) == lane_index();
  for (unsigned left = is_first ? equals & (equals - 1) : 0; __any_sync(kWholeWarp, left != 0);
       left &= left - 1) {
    each<kWidth>([&](int j) {
      const double other = __shfl_sync(kWholeWarp, values[j], __ffs(left) - 1);
      values[j] += left != 0 ? other : 0;
    });
  }
  return is_first;
}

/// One warp takes a share, for `width` columns. No other writes to those, or to its piece's sums.
template <int kMostWidth>
__device__ void subtract_share(const SmallElimination& step, index_t member, const Share& share,
                               int width) {
  const SmallSweep& sweep = step.sweep;
  double* const panels = step.panels.of(member);
  const double* const signs = step.signs.of(member);
  const Column target = sweep.map.column(share.position);
  const auto own_row = static_cast<int>(share.position - target.first_pivot);
  const index_t base = sweep.map.column(share.position + min(lane_index(), width - 1)).base;
  double* sums = nullptr;
  if (share.piece >= 0) {
    sums = step.sums.of(member) + sweep.pieces[share.piece].sums - own_row;
    for (int row = own_row + lane_index(); row < target.rows(); row += kWarpSize) {
      sums[row] = 0;
    }
  }
  for (index_t first = share.first_use; first < share.end_use; first += kWarpSize) {
    Source own;
    const int total = read_source(sweep, first + lane_index(), share.end_use, own);
    for (int term = lane_index(); term - lane_index() < total; term += kWarpSize) {
      int lane = 0;
      each<5>([&](int i) {
        const int further = lane + (16 >> i);
        lane = __shfl_sync(kWholeWarp, own.before, further) <= term ? further : lane;
      });
      const Source source = own.from_lane(lane);
      int row = -1 - lane_index();
      std::array<double, kMostWidth> values{};
      if (term < total) {
        const int k = term - source.before;
        const double* weights = panels + source.row;
        const double* entries = weights + k * source.pivots;
        const std::int32_t position = sweep.map.borders[source.first_border + k];
#pragma unroll(kMostWidth == 1 ? 4 : 1)
        for (int c = 0; c < source.pivots; ++c) {
          const double entry = entries[c] * (signs == nullptr ? 1 : signs[source.first_pivot + c]);
          each<kMostWidth>([&](int j) {
            values[j] = fma(entry, weights[min(j, width - 1) * source.pivots + c], values[j]);
          });
        }
        row = target.find(position);
      }
      const bool is_first = add_among_equals(row, values);
      const index_t offset = target.offset(max(row, 0));
      __syncwarp();
      each<kMostWidth>([&](int j) {
        double* const column = panels + __shfl_sync(kWholeWarp, base, j);
        if (is_first && j < width && row >= own_row + j) {
          // Nothing competes, but an atomic addition need not wait for the old value.
          atomicAdd(sums == nullptr ? column + offset : sums + row, -values[j]);
        }
      });
    }
  }
}

__device__ void add_pieces(const SmallElimination& step, const Team& team, index_t member,
                           const Piece& piece) {
  const Column target = step.sweep.map.column(piece.position);
  const int own_row = piece.position - target.first_pivot;
  const int rows = piece.count == 0 ? 0 : target.rows() - own_row;
  const double* sums = step.sums.of(member) + piece.sums;
  for (int i = team.rank(); i < rows; i += team.size()) {
    double sum = 0;
    double lost = 0;
#pragma unroll 8
    for (index_t k = 0; k < piece.count; ++k) {
      add_carefully(sum, lost, sums[k * rows + i]);
    }
    step.panels.of(member)[target.at(own_row + i)] += sum + lost;
  }
}

/// Column by column, with a row to each lane. All lanes work each pivot out for themselves.
__device__ void factor_panel(const Team& team, const SmallPanel& panel, double* panels,
                             const double* signs) {
  const auto sign = [&](int c) { return signs == nullptr ? 1 : signs[panel.first_pivot + c]; };
  for (int c = 0; c < panel.pivots; ++c) {
    double* const weights = panels + panel.pivot_row(c);
    const auto remainder = [&](const double* row) {
      double sum = row[c];
      for (int k = 0; k < c; ++k) {
        sum = fma(-row[k], weights[k] * sign(k), sum);
      }
      return sum * sign(c);
    };
    const double pivot = remainder(weights);
    const double reciprocal = pivot > 0 ? rsqrt(pivot) : 0;
    for (int i = c + 1 + team.rank(); i < panel.pivots + panel.border; i += team.size()) {
      double* const row = panels + panel.row(i);
      row[c] = scaled(remainder(row), reciprocal);
    }
    team.wait();
    if (team.rank() == 0) {
      weights[c] = reciprocal;
    }
  }
}

constexpr int kMaxNarrowPivots = 8;

/// The same in registers, for few pivots and a lane for each row.
__device__ void factor_narrow_panel(const Team& team, const SmallPanel& panel, double* panels,
                                    const double* signs) {
  const int i = team.rank();
  const int entries = i < panel.pivots + panel.border ? min(i + 1, panel.pivots) : 0;
  double* const row = panels + panel.row(i);
  std::array<double, kMaxNarrowPivots> own;
  each<kMaxNarrowPivots>([&](int c) { own[c] = c < entries ? row[c] : 0; });
  each<kMaxNarrowPivots>([&](int c) {
    if (c >= panel.pivots) {
      return;
    }
    const double sign = signs == nullptr ? 1 : signs[panel.first_pivot + c];
    const double pivot = team.from(c, own[c]) * sign;
    const double reciprocal = pivot > 0 ? rsqrt(pivot) : 0;
    const double entry = i == c ? reciprocal : scaled(own[c] * sign, reciprocal);
    if (c < entries) {
      row[c] = entry;
    }
    each<kMaxNarrowPivots>([&](int later) {
      if (later > c && later < panel.pivots) {
        own[later] = fma(-entry, team.from(later, entry) * sign, own[later]);
      }
    });
  });
}

template <class AnyPhases>
__global__ __launch_bounds__(kBlockSize, kResidentBlocks) void eliminate_small_kernel(
    Predecessor predecessor, const __grid_constant__ SmallElimination step,
    const SmallLevel* levels, int count) {
  predecessor.await();
  const SmallSweep& sweep = step.sweep;
  AnyPhases phases(sweep.counters, sweep.members, Rehearsal::kNever);
  for (int i = 0; i < count; ++i) {
    const SmallLevel& level = levels[i];
    const int width = level.run_width();
    phases.for_each_team(shares_in(level, width), kWarpBits,
                         [&](const Team&, index_t member, index_t k) {
                           if (const Share share = share_of(sweep, level, k, width);
                               share.first_use < share.end_use) {
                             width == 1 || share.piece >= 0
                                 ? subtract_share<1>(step, member, share, 1)
                                 : subtract_share<kMaxRunWidth>(step, member, share, width);
                           }
                         });
    phases.for_each_team(level.pieces.count, kWarpBits,
                         [&](const Team& team, index_t member, index_t k) {
                           add_pieces(step, team, member, sweep.pieces[level.pieces.first + k]);
                         });
    if (i + 1 < count) {
      const index_t rows = (level.border_rows + level.positions.count) / level.nodes.count;
      phases.for_each_team(
          level.nodes.count, team_bits(rows - 1), [&](const Team& team, index_t member, index_t k) {
            const SmallPanel panel = sweep.map.small(level.nodes.first + k);
            double* const panels = step.panels.of(member);
            const bool is_narrow = panel.pivots > 1 && panel.pivots <= kMaxNarrowPivots &&
                                   panel.pivots + panel.border <= team.size();
            is_narrow ? factor_narrow_panel(team, panel, panels, step.signs.of(member))
                      : factor_panel(team, panel, panels, step.signs.of(member));
          });
    }
  }
}

/// One column of one member's right-hand sides.
struct Unknowns {
  __device__ double& operator[](index_t position) const { return x[position * columns]; }

  const double* panels;
  double* x;
  double* sums;
  int columns;
};

__device__ double sum_in(const Team& team, double value) {
  std::array sum = {value};
  team.sum(sum);
  return sum[0];
}

/// The phases of one level in a solve.
template <class AnyPhases>
class LevelSolver {
 public:
  __device__ LevelSolver(const SmallSubstitution& step, AnyPhases& phases, const SmallLevel& level)
      : step_(step), sweep_(step.sweep), phases_(phases), level_(level) {}

  __device__ void forward(bool has_panels) {
    const index_t most = level_.pieces.count > 0 ? kMaxWholeUses : level_.most_uses;
    const int bits = team_bits(max(level_.uses / (level_.positions.count + 1), most / 8));
    // The few lanes that a supernode's team has for each pivot must suffice.
    const bool is_one_phase = has_panels && level_.pieces.count == 0 &&
                              (most << team_bits(level_.most_pivots)) <= 8 * kWarpSize;
    if (!is_one_phase) {
      collect(bits);
    }
    if (has_panels) {
      solve_panels<true>(is_one_phase ? bits : 0, [&](const Unknowns& x, const SmallPanel& panel,
                                                      int own, int lane, int lanes) {
        const std::uint32_t* starts = sweep_.use_starts + panel.first_pivot + own;
        return is_one_phase ? sum_uses(x, starts[0] + lane, starts[1], lanes) : 0;
      });
    }
  }

  __device__ void backward() {
    const int bits = team_bits(level_.border_rows / level_.nodes.count / 8);
    solve_panels<false>(
        bits, [&](const Unknowns& x, const SmallPanel& panel, int own, int lane, int lanes) {
          const double* column = x.panels + panel.border_row(0) + own;
          double sum = 0;
#pragma unroll 4
          for (int k = lane; k < panel.border; k += lanes) {
            sum = fma(__ldg(column + index_t{k} * panel.pivots), x[panel.border_rows[k]], sum);
          }
          return sum;
        });
  }

 private:
  __device__ double sum_uses(const Unknowns& x, index_t first, index_t end, int step) const {
    double sum = 0;
    for (index_t i = first; i < end; i += step) {
      const Use use = sweep_.uses[i];
      const SmallPanel source = sweep_.map.small(use.node);
      const double* row = x.panels + source.border_row(use.row);
#pragma unroll 4
      for (int c = 0; c < source.pivots; ++c) {
        sum = fma(__ldg(row + c), x[source.first_pivot + c], sum);
      }
    }
    return sum;
  }

  /// With a team for each position, or each piece of one.
  __device__ void collect(int bits) {
    for_each_column(
        shares_in(level_), bits, [&](const Team& team, const Unknowns& x, index_t item) {
          const Share share = share_of(sweep_, level_, item);
          const double sum =
              sum_in(team, sum_uses(x, share.first_use + team.rank(), share.end_use, team.size()));
          const bool writes = team.rank() == 0 && !phases_.is_rehearsal();
          if (writes && share.piece >= 0) {
            x.sums[share.piece * x.columns] = sum;
          } else if (writes && share.first_use < share.end_use) {
            x[share.position] -= sum;
          }
        });
    for_each_column(level_.pieces.count, kWarpBits,
                    [&](const Team& team, const Unknowns& x, index_t i) {
                      const index_t first = level_.pieces.first + i;
                      const Piece piece = sweep_.pieces[first];
                      double sum = 0;
                      for (index_t k = team.rank(); k < piece.count; k += team.size()) {
                        sum += x.sums[(first + k) * x.columns];
                      }
                      if (sum = sum_in(team, sum);
                          team.rank() == 0 && piece.count > 0 && !phases_.is_rehearsal()) {
                        x[piece.position] -= sum;
                      }
                    });
  }

  /// A team takes a supernode. Each pivot has up to 2^`bits` lanes, which share the `terms` that
  /// are to be subtracted from it. The unknowns then go round by shuffles.
  template <bool kForward, class Terms>
  __device__ void solve_panels(int bits, const Terms& terms) {
    const int pivot_bits = team_bits(level_.most_pivots);
    const int all_bits =
        max(min(min(pivot_bits + bits, kWarpBits), most_bits(level_.nodes.count)), pivot_bits);
    for_each_column(
        level_.nodes.count, all_bits, [&](const Team& team, const Unknowns& x, index_t i) {
          const SmallPanel panel = sweep_.map.small(level_.nodes.first + i);
          const int own = team.rank() & ((1 << pivot_bits) - 1);
          const bool has_row = own < panel.pivots;
          const double reciprocal = has_row ? __ldg(x.panels + panel.pivot_row(own) + own) : 0;
          double value = has_row ? x[panel.first_pivot + own] : 0;
          double sum =
              has_row ? terms(x, panel, own, team.rank() >> pivot_bits, team.size() >> pivot_bits)
                      : 0;
          for (int distance = 1 << pivot_bits; distance < team.size(); distance *= 2) {
            sum += team.from(team.rank() ^ distance, sum);
          }
          value -= sum;
#pragma unroll 4
          for (int turn = 0; turn + 1 < panel.pivots; ++turn) {
            const int c = kForward ? turn : panel.pivots - 1 - turn;
            const bool is_later = has_row && (kForward ? own > c : own < c);
            const double weight =
                is_later ? __ldg(x.panels + panel.pivot_row(max(own, c)) + min(own, c)) : 0;
            const double solved = team.from(c, value * reciprocal);
            value = is_later ? fma(-weight, solved, value) : value;
          }
          team.wait();
          if (team.rank() < panel.pivots && !phases_.is_rehearsal()) {
            x[panel.first_pivot + own] = value * reciprocal;
          }
        });
  }

  /// Once the GPU is full, more lanes for each of so many teams only repeat one another's work. But
  /// eight still read their rows together.
  __device__ int most_bits(index_t teams) const {
    constexpr int kFullBits = 18;
    return max(kFullBits - bit_width(teams * sweep_.members * step_.columns), 3);
  }

  template <class Body>
  __device__ void for_each_column(index_t count, int bits, const Body& body) {
    const int columns = step_.columns;
    phases_.for_each_team(count * columns, bits,
                          [&](const Team& team, index_t member, index_t item) {
                            const index_t i = columns == 1 ? item : item / columns;
                            const index_t column = item - i * columns;
                            body(team,
                                 {step_.panels.of(member), step_.x.of(member) + column,
                                  step_.sums.of(member) + column, columns},
                                 i);
                          });
  }

  const SmallSubstitution& step_;
  const SmallSweep& sweep_;
  AnyPhases& phases_;
  const SmallLevel& level_;
};

template <class AnyPhases, bool kForward>
__global__ __launch_bounds__(kBlockSize, kResidentBlocks) void substitute_small_kernel(
    Predecessor predecessor, const __grid_constant__ SmallSubstitution step,
    const SmallLevel* levels, int count) {
  predecessor.await();
  AnyPhases phases(step.sweep.counters, step.sweep.members, Rehearsal::kWhileWaiting);
  for (int i = kForward ? 0 : count - 2; i >= 0 && i < count; i += kForward ? 1 : -1) {
    LevelSolver<AnyPhases> solver(step, phases, levels[i]);
    kForward ? solver.forward(i + 1 < count) : solver.backward();
  }
}

/// Calls `start<AnyPhases>(grid)`.
template <class Start>
void with_phases(const CudaBackend& gpu, const SmallPart& part, index_t members, index_t columns,
                 const Start& start) {
  constexpr index_t kWarps = kBlockSize / kWarpSize;
  const index_t resident = index_t{kResidentBlocks} * gpu.multiprocessors();
  if (2 * members >= resident) {
    // All members start at once, if there are warps enough.
    const index_t warps = std::clamp<index_t>(resident * kWarps / members, 1, kWarps);
    start.template operator()<MemberPhases>(
        Grid{members, static_cast<unsigned>(warps * kWarpSize)});
  } else {
    // All that can run at once, or a warp for each row.
    const index_t rows = part.use_starts.size() * members * columns;
    start.template operator()<Phases>(Grid{std::min(ceil_div(rows, kWarps), resident)});
  }
}

}  // namespace

void run(const CudaBackend& gpu, const SmallPart& part, const SmallElimination& step) {
  with_phases(gpu, part, step.sweep.members, 1, [&]<class AnyPhases>(const Grid& grid) {
    launch(gpu, "sparse.eliminate_small", eliminate_small_kernel<AnyPhases>, grid, step,
           part.levels_on_gpu.data(), static_cast<int>(part.levels.size()));
  });
}

void run(const CudaBackend& gpu, const SmallPart& part, const SmallSubstitution& step) {
  with_phases(gpu, part, step.sweep.members, step.columns, [&]<class AnyPhases>(const Grid& grid) {
    auto* const kernel = step.is_forward ? substitute_small_kernel<AnyPhases, true>
                                         : substitute_small_kernel<AnyPhases, false>;
    launch(gpu, "sparse.substitute_small", kernel, grid, step, part.levels_on_gpu.data(),
           static_cast<int>(part.levels.size()));
  });
}

}  // namespace zono::sparse
