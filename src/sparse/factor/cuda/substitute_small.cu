// Solves with small supernodes on the GPU. The chain of their levels sets the time, so the levels
// overlap: a team looks up all that it can, and then waits only for the unknowns that it needs.

#include <bit>

#include "core/cuda/warp.cuh"
#include "sparse/factor/cuda/small.cuh"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// Marks a number that is still to come. It is a signalling NaN, which arithmetic never yields.
constexpr std::uint64_t kPending = 0x7ff4'9e37'79b9'7f4a;

using NumberCell = cuda::atomic_ref<double, cuda::thread_scope_device>;

__device__ bool is_pending(double value) { return std::bit_cast<std::uint64_t>(value) == kPending; }

/// As an integer, since the compiler would make a quiet NaN of a constant.
ZONO_INLINE void set_pending(double& cell) { reinterpret_cast<std::uint64_t&>(cell) = kPending; }

/// It is tried at once, so that its loads are under way together, and again when a number that it
/// missed has come.
template <class Compute>
__device__ double retry_while_pending(const Compute& compute) {
  while (true) {
    double* missing = nullptr;
    const double result = compute([&](double& cell) {
      const double value = NumberCell(cell).load(cuda::memory_order_relaxed);
      missing = is_pending(value) ? &cell : missing;
      return value;
    });
    if (missing == nullptr) {
      return result;
    }
    while (is_pending(NumberCell(*missing).load(cuda::memory_order_relaxed))) {
      __nanosleep(50);
    }
  }
}

/// By position, like x: the right-hand sides, and what is left of them after their uses. A sweep
/// whose levels do not overlap has x itself for both.
struct Stages {
  PerMember<double> given;
  PerMember<double> collected;
};

/// One column of one member's right-hand sides.
struct Unknowns {
  __device__ double& solved(index_t position) const { return x[position * columns]; }
  __device__ double& given(index_t position) const { return sides[position * columns]; }
  __device__ double& collected(index_t position) const { return remainders[position * columns]; }
  __device__ double& sum_of(index_t piece) const { return sums[piece * columns]; }

  const double* panels;
  double* x;
  double* sides;
  double* remainders;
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
  __device__ LevelSolver(const SmallSubstitution& step, const Stages& stages, AnyPhases& phases,
                         const SmallLevel& level, bool has_panels)
      : step_(step),
        sweep_(step.sweep),
        stages_(stages),
        phases_(phases),
        level_(level),
        has_panels_(has_panels) {}

  __device__ void forward() {
    const index_t most = level_.pieces.count > 0 ? kMaxWholeUses : level_.most_uses;
    const int bits = team_bits(max(level_.uses / (level_.positions.count + 1), most / 8));
    // The few lanes that a supernode's team has for each pivot must suffice.
    const bool is_one_phase = has_panels_ && level_.pieces.count == 0 &&
                              (most << team_bits(level_.most_pivots)) <= 8 * kWarpSize;
    if (!is_one_phase) {
      collect(bits);
    }
    const auto remainder = [&](const Unknowns& x, const SmallPanel& panel, int own, int lane,
                               int lanes) {
      const index_t position = panel.first_pivot + own;
      if (!is_one_phase) {
        return lane > 0 ? 0 : once_known([&](auto read) { return read(x.collected(position)); });
      }
      const std::uint32_t* starts = sweep_.use_starts + position;
      const double given = lane == 0 ? x.given(position) : 0;
      return given - sum_uses(x, starts[0] + lane, starts[1], lanes);
    };
    if (has_panels_) {
      solve_panels<true>(is_one_phase ? bits : 0, remainder);
    }
  }

  __device__ void backward() {
    const auto remainder = [&](const Unknowns& x, const SmallPanel& panel, int own, int lane,
                               int lanes) {
      const double* column = x.panels + panel.border_row(0) + own;
      const double given = lane == 0 ? x.given(panel.first_pivot + own) : 0;
      return given - once_known([&](auto read) {
               double sum = 0;
#pragma unroll 4
               for (int k = lane; k < panel.border; k += lanes) {
                 const double unknown = read(x.solved(__ldg(panel.border_rows + k)));
                 sum = fma(__ldg(column + index_t{k} * panel.pivots), unknown, sum);
               }
               return sum;
             });
    };
    solve_panels<false>(team_bits(level_.border_rows / level_.nodes.count / 8), remainder);
  }

 private:
  /// Returns `compute(read)`, where `read` takes numbers that earlier phases `write`.
  template <class Compute>
  __device__ double once_known(const Compute& compute) const {
    if constexpr (AnyPhases::kOverlap) {
      return retry_while_pending(compute);
    } else {
      return compute([](double value) { return value; });
    }
  }

  __device__ static void write(double& cell, double value) {
    if constexpr (AnyPhases::kOverlap) {
      NumberCell(cell).store(value, cuda::memory_order_relaxed);
    } else {
      cell = value;
    }
  }

  __device__ double sum_uses(const Unknowns& x, index_t first, index_t end, int step) const {
    double sum = 0;
    for (index_t i = first; i < end; i += step) {
      const Use use = sweep_.uses[i];
      const SmallPanel source = sweep_.map.small(use.node);
      const double* row = x.panels + source.border_row(use.row);
      sum = once_known([&](auto read) {
        double total = sum;
#pragma unroll 4
        for (int c = 0; c < source.pivots; ++c) {
          total = fma(__ldg(row + c), read(x.solved(source.first_pivot + c)), total);
        }
        return total;
      });
    }
    return sum;
  }

  /// With a team for each position, or each piece of one.
  __device__ void collect(int bits) {
    const auto subtract = [&](const Unknowns& x, index_t position, double sum) {
      has_panels_ ? write(x.collected(position), x.given(position) - sum)
                  : write(x.solved(position), x.solved(position) - sum);
    };
    const auto add_uses = [&](const Team& team, const Unknowns& x, index_t item) {
      const Share share = share_of(sweep_, level_, item);
      if (share.is_cut() || (!has_panels_ && share.first_use == share.end_use)) {
        return;
      }
      const double sum =
          sum_in(team, sum_uses(x, share.first_use + team.rank(), share.end_use, team.size()));
      if (team.rank() == 0) {
        share.piece < 0 ? subtract(x, share.position, sum) : write(x.sum_of(share.piece), sum);
      }
    };
    for_each_column(shares_in(level_), bits, add_uses);
    const auto add_pieces = [&](const Team& team, const Unknowns& x, index_t i) {
      const index_t first = level_.pieces.first + i;
      const Piece piece = sweep_.pieces[first];
      double sum = 0;
      for (index_t k = team.rank(); k < piece.count; k += team.size()) {
        sum += once_known([&](auto read) { return read(x.sum_of(first + k)); });
      }
      if (sum = sum_in(team, sum); team.rank() == 0 && piece.count > 0) {
        subtract(x, piece.position, sum);
      }
    };
    for_each_column(level_.pieces.count, kWarpBits, add_pieces);
  }

  /// A team takes a supernode. Each pivot has up to 2^`bits` lanes, whose parts of the `remainder`
  /// add up to its right-hand side. The unknowns then go round by shuffles.
  template <bool kForward, class Remainder>
  __device__ void solve_panels(int bits, const Remainder& remainder) {
    const int pivot_bits = team_bits(level_.most_pivots);
    const int all_bits =
        max(min(min(pivot_bits + bits, kWarpBits), most_bits(level_.nodes.count)), pivot_bits);
    for_each_column(
        level_.nodes.count, all_bits, [&](const Team& team, const Unknowns& x, index_t i) {
          const SmallPanel panel = sweep_.map.small(level_.nodes.first + i);
          const int own = team.rank() & ((1 << pivot_bits) - 1);
          const bool has_row = own < panel.pivots;
          const double reciprocal = has_row ? __ldg(x.panels + panel.pivot_row(own) + own) : 0;
          double value = has_row ? remainder(x, panel, own, team.rank() >> pivot_bits,
                                             team.size() >> pivot_bits)
                                 : 0;
          for (int distance = 1 << pivot_bits; distance < team.size(); distance *= 2) {
            value += team.from(team.rank() ^ distance, value);
          }
#pragma unroll 4
          for (int turn = 0; turn + 1 < panel.pivots; ++turn) {
            const int c = kForward ? turn : panel.pivots - 1 - turn;
            const bool is_later = has_row && (kForward ? own > c : own < c);
            const double weight =
                is_later ? __ldg(x.panels + panel.pivot_row(max(own, c)) + min(own, c)) : 0;
            const double solved = team.from(c, value * reciprocal);
            value = is_later ? fma(-weight, solved, value) : value;
          }
          if (team.rank() < panel.pivots) {
            write(x.solved(panel.first_pivot + own), value * reciprocal);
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
    const auto take = [&](const Team& team, index_t member, index_t item) {
      const index_t i = columns == 1 ? item : item / columns;
      const index_t column = item - i * columns;
      const auto of = [&](const PerMember<double>& array) { return array.of(member) + column; };
      const Unknowns x{step_.panels.of(member), of(step_.x),    of(stages_.given),
                       of(stages_.collected),   of(step_.sums), columns};
      body(team, x, i);
    };
    phases_.for_each_team(count * columns, bits, take);
  }

  const SmallSubstitution& step_;
  const SmallSweep& sweep_;
  const Stages& stages_;
  AnyPhases& phases_;
  const SmallLevel& level_;
  bool has_panels_;
};

template <class AnyPhases, bool kForward>
__global__ __launch_bounds__(kBlockSize, kResidentBlocks) void substitute_small_kernel(
    Predecessor predecessor, const __grid_constant__ SmallSubstitution step,
    const __grid_constant__ Stages stages, const SmallLevel* levels, int count) {
  predecessor.await();
  AnyPhases phases(step.sweep.counters, step.sweep.members);
  for (int i = kForward ? 0 : count - 2; i >= 0 && i < count; i += kForward ? 1 : -1) {
    LevelSolver<AnyPhases> solver(step, stages, phases, levels[i], i + 1 < count);
    kForward ? solver.forward() : solver.backward();
  }
}

template <class AnyPhases>
void sweep(const CudaBackend& gpu, const SmallPart& part, const SmallSubstitution& step,
           const Stages& stages, const Grid& grid) {
  auto* const kernel = step.is_forward ? substitute_small_kernel<AnyPhases, true>
                                       : substitute_small_kernel<AnyPhases, false>;
  launch(gpu, "sparse.substitute_small", kernel, grid, step, stages, part.levels_on_gpu.data(),
         static_cast<int>(part.levels.size()));
}

/// Moves the right-hand sides out of x, and marks all that the sweep will write.
void mark_pending(const CudaBackend& gpu, const SmallSubstitution& step, const Stages& stages) {
  const auto mark = [=] ZONO_ANYWHERE(index_t member, index_t i) {
    if (i < stages.given.stride) {
      stages.given.of(member)[i] = step.x.of(member)[i];
      set_pending(step.x.of(member)[i]);
    }
    if (i < stages.collected.stride) {
      set_pending(stages.collected.of(member)[i]);
    }
    if (i < step.sums.stride) {
      set_pending(step.sums.of(member)[i]);
    }
  };
  for_each_in_batch(gpu, "sparse.mark_pending", step.sweep.members,
                    std::max(stages.given.stride, step.sums.stride), mark);
}

}  // namespace

void run(const CudaBackend& gpu, const SmallPart& part, const SmallSubstitution& step) {
  const index_t members = step.sweep.members;
  if (part.levels.empty()) {
    return;
  }
  if (const std::optional<Grid> grid = grid_of_members(gpu, members)) {
    sweep<MemberPhases>(gpu, part, step, {step.x, step.x}, *grid);
    return;
  }
  const index_t given = part.levels.back().positions.first * step.columns;
  const index_t collected = step.is_forward ? given : 0;
  auto storage = gpu.allocate<double>(members * (given + collected));
  const Stages stages{{storage.data(), given}, {storage.data() + members * given, collected}};
  mark_pending(gpu, step, stages);
  sweep<Phases<Order::kOverlapping>>(
      gpu, part, step, stages, grid_of_rows(gpu, part.use_starts.size() * members * step.columns));
}

}  // namespace zono::sparse
