// Factors small supernodes on the GPU. Latency sets the time, so the lanes of a warp spread over
// all the products of a column, whichever use they come from.

#include "core/cuda/warp.cuh"
#include "sparse/factor/cuda/small.cuh"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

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
  AnyPhases phases(sweep.counters, sweep.members);
  for (int i = 0; i < count; ++i) {
    const SmallLevel& level = levels[i];
    const int width = level.run_width();
    phases.for_each_team(shares_in(level, width), kWarpBits,
                         [&](const Team&, index_t member, index_t k) {
                           if (const Share share = share_of(sweep, level, k, width);
                               share.first_use < share.end_use && !share.is_cut()) {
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

}  // namespace

void run(const CudaBackend& gpu, const SmallPart& part, const SmallElimination& step) {
  const index_t members = step.sweep.members;
  const std::optional<Grid> by_member = grid_of_members(gpu, members);
  auto* const kernel = by_member ? eliminate_small_kernel<MemberPhases>
                                 : eliminate_small_kernel<Phases<Order::kInTurn>>;
  launch(gpu, "sparse.eliminate_small", kernel,
         by_member.value_or(grid_of_rows(gpu, part.use_starts.size() * members)), step,
         part.levels_on_gpu.data(), static_cast<int>(part.levels.size()));
}

}  // namespace zono::sparse
