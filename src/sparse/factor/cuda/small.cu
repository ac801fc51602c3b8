// Small supernodes on the GPU. Latency sets the time, so the lanes of a warp spread over all the
// products of a column, whichever use they come from.

#include "core/cuda/warp.cuh"
#include "sparse/factor/small_sweep.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// The uses that one team takes, and whether they are a piece.
struct Share {
  index_t position;
  std::uint32_t first_use;
  std::uint32_t end_use;
  index_t piece;
};

/// First the pieces, which take longest; then the level's columns. One that is cut has no uses.
__device__ Share share_of(const SmallSweep& sweep, index_t item) {
  if (item < sweep.level.pieces.count) {
    const Piece piece = sweep.pieces[item];
    return {piece.position, piece.first_use, piece.end_use, item};
  }
  const index_t position = sweep.level.positions.first + item - sweep.level.pieces.count;
  const std::uint32_t first = sweep.use_starts[position];
  const std::uint32_t end = sweep.use_starts[position + 1];
  return {position, first, end - first > kMaxWholeUses ? first : end, -1};
}

index_t shares_in(const SmallLevel& level) {
  return level.uses == 0 ? 0 : level.pieces.count + level.positions.count;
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
__device__ bool add_among_equals(int row, double& value) {
  const unsigned equals = __match_any_sync(kWholeWarp, row);
  const bool is_first = lowest_bit(equals) == lane_index();
  const double own = value;
  for (unsigned left = is_first ? equals & (equals - 1) : 0; __any_sync(kWholeWarp, left != 0);
       left &= left - 1) {
    const double other = __shfl_sync(kWholeWarp, own, __ffs(left) - 1);
    value += left != 0 ? other : 0;
  }
  return is_first;
}

/// One warp takes a share. No other writes to its column, or to its piece's sums.
__device__ void subtract_share(const SmallElimination& step, index_t member, const Share& share) {
  const SmallSweep& sweep = step.sweep;
  double* const panels = step.panels.of(member);
  const double* const signs = step.signs.of(member);
  const Column target = sweep.map.column(share.position);
  const auto own_row = static_cast<int>(share.position - target.first_pivot);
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
      double value = 0;
      if (term < total) {
        const int k = term - source.before;
        const double* weights = panels + source.row;
        const double* entries = weights + k * source.pivots;
        const std::int32_t position = sweep.map.borders[source.first_border + k];
#pragma unroll 4
        for (int c = 0; c < source.pivots; ++c) {
          const double sign = signs == nullptr ? 1 : signs[source.first_pivot + c];
          value = fma(__ldg(entries + c), __ldg(weights + c) * sign, value);
        }
        row = target.find(position);
      }
      const bool is_first = add_among_equals(row, value);
      __syncwarp();
      if (is_first && row >= 0) {
        (sums == nullptr ? panels[target.at(row)] : sums[row]) -= value;
      }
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
#pragma unroll 8
    for (index_t k = 0; k < piece.count; ++k) {
      sum += sums[k * rows + i];
    }
    step.panels.of(member)[target.at(own_row + i)] += sum;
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

/// One column of one member's right-hand sides.
struct Unknowns {
  __device__ Unknowns(const SmallSubstitution& step, index_t member, index_t column)
      : panels(step.panels.of(member)), x(step.x.of(member) + column), columns(step.columns) {}

  __device__ double& operator[](index_t position) const { return x[position * columns]; }

  const double* panels;
  double* x;
  int columns;
};

/// Calls `body(team, unknowns, member, column, i)` for each i below `count`.
template <class Body>
void for_each_column(const CudaBackend& gpu, const char* name, const SmallSubstitution& step,
                     index_t count, int bits, const Body& body) {
  const auto take = [=] __device__(const Team& team, index_t member, index_t item) {
    const index_t i = step.columns == 1 ? item : item / step.columns;
    const index_t column = item - i * step.columns;
    body(team, Unknowns(step, member, column), member, column, i);
  };
  for_each_team(gpu, name, step.sweep.members, count * step.columns, bits, take);
}

__device__ double sum_in(const Team& team, double value) {
  std::array sum = {value};
  team.sum(sum);
  return sum[0];
}

/// With one pivot in each supernode, dividing needs no kernel of its own.
bool is_scalar(const SmallSweep& sweep) {
  const SmallLevel& level = sweep.level;
  return sweep.has_panels && level.nodes.count == level.positions.count && level.pieces.count == 0;
}

void collect_forward(const CudaBackend& gpu, const SmallSubstitution& step, bool divides) {
  const SmallSweep sweep = step.sweep;
  const SmallLevel& level = sweep.level;
  const auto collect = [=] __device__(const Team& team, const Unknowns& x, index_t member,
                                      index_t column, index_t item) {
    const Share share = share_of(sweep, item);
    double sum = 0;
    for (index_t i = share.first_use + team.rank(); i < share.end_use; i += team.size()) {
      const Use use = sweep.uses[i];
      const SmallPanel source = sweep.map.small(use.node);
      const double* row = x.panels + source.border_row(use.row);
#pragma unroll 4
      for (int c = 0; c < source.pivots; ++c) {
        sum = fma(row[c], x[source.first_pivot + c], sum);
      }
    }
    const index_t node = sweep.level.nodes.first + item;
    const double factor = divides ? x.panels[sweep.map.nodes[node].panel_start] : 1;
    sum = sum_in(team, sum);
    if (team.rank() == 0 && share.piece >= 0) {
      step.sums.of(member)[share.piece * step.columns + column] = sum;
    } else if (team.rank() == 0 && (divides || share.first_use < share.end_use)) {
      x[share.position] = (x[share.position] - sum) * factor;
    }
  };
  const index_t most = level.pieces.count > 0 ? kMaxWholeUses : level.most_uses;
  const int bits = team_bits(std::max(level.uses / (level.positions.count + 1), most / 8));
  for_each_column(gpu, "sparse.collect", step, divides ? level.positions.count : shares_in(level),
                  bits, collect);

  const auto add = [=] __device__(const Team& team, const Unknowns& x, index_t member,
                                  index_t column, index_t i) {
    const Piece piece = sweep.pieces[i];
    double sum = 0;
    for (index_t k = team.rank(); k < piece.count; k += team.size()) {
      sum += step.sums.of(member)[(i + k) * step.columns + column];
    }
    if (sum = sum_in(team, sum); team.rank() == 0 && piece.count > 0) {
      x[piece.position] -= sum;
    }
  };
  for_each_column(gpu, "sparse.add_pieces", step, level.pieces.count, team_bits(kWarpSize), add);
}

void collect_backward(const CudaBackend& gpu, const SmallSubstitution& step, bool divides) {
  const SmallSweep sweep = step.sweep;
  const SmallLevel& level = sweep.level;
  const auto collect = [=] __device__(const Team& team, const Unknowns& x, index_t, index_t,
                                      index_t i) {
    const index_t position = sweep.level.positions.first + i;
    const SmallPanel panel =
        sweep.map.small(divides ? sweep.level.nodes.first + i : sweep.map.owners[position]);
    const double* column = x.panels + panel.border_row(0) + (position - panel.first_pivot);
    const double factor = divides ? x.panels[panel.start] : 1;
    double sum = 0;
#pragma unroll 4
    for (int k = team.rank(); k < panel.border; k += team.size()) {
      sum = fma(column[index_t{k} * panel.pivots], x[panel.border_rows[k]], sum);
    }
    if (sum = sum_in(team, sum); team.rank() == 0) {
      x[position] = (x[position] - sum) * factor;
    }
  };
  const int bits = team_bits(level.border_rows / level.nodes.count / 4);
  for_each_column(gpu, "sparse.collect", step, level.positions.count, bits, collect);
}

/// Each lane has one pivot, and gets the others' unknowns by shuffles.
void solve_triangles(const CudaBackend& gpu, const SmallSubstitution& step) {
  const SmallSweep sweep = step.sweep;
  const auto solve = [=] __device__(const Team& team, const Unknowns& x, index_t, index_t,
                                    index_t i) {
    const SmallPanel panel = sweep.map.small(sweep.level.nodes.first + i);
    const int own = team.rank();
    const bool has_row = own < panel.pivots;
    const double reciprocal = has_row ? x.panels[panel.pivot_row(own) + own] : 0;
    double value = has_row ? x[panel.first_pivot + own] : 0;
#pragma unroll 4
    for (int turn = 0; turn + 1 < panel.pivots; ++turn) {
      const int c = step.is_forward ? turn : panel.pivots - 1 - turn;
      const bool is_later = has_row && (step.is_forward ? own > c : own < c);
      const double weight =
          is_later ? __ldg(x.panels + panel.pivot_row(max(own, c)) + min(own, c)) : 0;
      const double solved = team.from(c, value * reciprocal);
      value = is_later ? fma(-weight, solved, value) : value;
    }
    if (has_row) {
      x[panel.first_pivot + own] = value * reciprocal;
    }
  };
  for_each_column(gpu, "sparse.triangles", step, sweep.level.nodes.count,
                  team_bits(sweep.level.most_pivots), solve);
}

}  // namespace

void run(const CudaBackend& gpu, const SmallElimination& step) {
  const SmallLevel& level = step.sweep.level;
  const index_t members = step.sweep.members;
  const auto subtract = [=] __device__(const Team&, index_t member, index_t item) {
    if (const Share share = share_of(step.sweep, item); share.first_use < share.end_use) {
      subtract_share(step, member, share);
    }
  };
  for_each_team(gpu, "sparse.subtract_uses", members, shares_in(level), team_bits(kWarpSize),
                subtract);
  const auto add = [=] __device__(const Team& team, index_t member, index_t i) {
    add_pieces(step, team, member, step.sweep.pieces[i]);
  };
  for_each_team(gpu, "sparse.add_pieces", members, level.pieces.count, team_bits(kWarpSize), add);
  if (step.sweep.has_panels) {
    const auto factor = [=] __device__(const Team& team, index_t member, index_t i) {
      factor_panel(team, step.sweep.map.small(step.sweep.level.nodes.first + i),
                   step.panels.of(member), step.signs.of(member));
    };
    const index_t rows = (level.border_rows + level.positions.count) / level.nodes.count;
    for_each_team(gpu, "sparse.factor_small", members, level.nodes.count, team_bits(rows - 1),
                  factor);
  }
}

void run(const CudaBackend& gpu, const SmallSubstitution& step) {
  const bool divides = is_scalar(step.sweep);
  step.is_forward ? collect_forward(gpu, step, divides) : collect_backward(gpu, step, divides);
  if (step.sweep.has_panels && !divides) {
    solve_triangles(gpu, step);
  }
}

}  // namespace zono::sparse
