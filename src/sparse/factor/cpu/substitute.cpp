// Solves with the panels on the host, for one tile of rows and one group of columns at a time.

#include <algorithm>
#include <array>

#include "sparse/factor/cpu/tasks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/factor/cpu/substitute.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::sparse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A panel's columns are padded with zeros to whole vectors of this kind.
using Tag = hn::CappedTag<double, kAlignment>;

/// A tile's rows of each column of a group, padded with zeros.
struct alignas(64) Vectors : std::array<std::array<double, kTile>, kGroupColumns> {};

/// to -= factor * column.
HWY_INLINE void subtract_multiple(const double* column, double factor, int rows, double* to) {
  const Tag tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  const auto factors = hn::Set(tag, factor);
  for (int r = 0; r < rows; r += lanes) {
    hn::Store(hn::NegMulAdd(hn::LoadU(tag, column + r), factors, hn::Load(tag, to + r)), tag,
              to + r);
  }
}

HWY_INLINE double dot(const double* column, const double* values, int rows) {
  const Tag tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  auto sums = hn::Zero(tag);
  for (int r = 0; r < rows; r += lanes) {
    sums = hn::MulAdd(hn::LoadU(tag, column + r), hn::Load(tag, values + r), sums);
  }
  return hn::GetLane(hn::SumOfLanes(tag, sums));
}

/// The same two for four adjacent columns, which then share the loads and stores of the vector.
constexpr int kBundle = 4;

HWY_INLINE void subtract_multiples(const double* first, index_t stride, const double* factors,
                                   int rows, double* to) {
  const Tag tag;
  const auto f0 = hn::Set(tag, factors[0]);
  const auto f1 = hn::Set(tag, factors[1]);
  const auto f2 = hn::Set(tag, factors[2]);
  const auto f3 = hn::Set(tag, factors[3]);
  for (int r = 0; r < rows; r += static_cast<int>(hn::Lanes(tag))) {
    auto sum = hn::NegMulAdd(hn::LoadU(tag, first + r), f0, hn::Load(tag, to + r));
    sum = hn::NegMulAdd(hn::LoadU(tag, first + stride + r), f1, sum);
    sum = hn::NegMulAdd(hn::LoadU(tag, first + 2 * stride + r), f2, sum);
    hn::Store(hn::NegMulAdd(hn::LoadU(tag, first + 3 * stride + r), f3, sum), tag, to + r);
  }
}

HWY_INLINE void subtract_dots(const double* first, index_t stride, const double* values, int rows,
                              double* to) {
  const Tag tag;
  auto s0 = hn::Zero(tag);
  auto s1 = s0;
  auto s2 = s0;
  auto s3 = s0;
  for (int r = 0; r < rows; r += static_cast<int>(hn::Lanes(tag))) {
    const auto value = hn::Load(tag, values + r);
    s0 = hn::MulAdd(hn::LoadU(tag, first + r), value, s0);
    s1 = hn::MulAdd(hn::LoadU(tag, first + stride + r), value, s1);
    s2 = hn::MulAdd(hn::LoadU(tag, first + 2 * stride + r), value, s2);
    s3 = hn::MulAdd(hn::LoadU(tag, first + 3 * stride + r), value, s3);
  }
  to[0] -= hn::GetLane(hn::SumOfLanes(tag, s0));
  to[1] -= hn::GetLane(hn::SumOfLanes(tag, s1));
  to[2] -= hn::GetLane(hn::SumOfLanes(tag, s2));
  to[3] -= hn::GetLane(hn::SumOfLanes(tag, s3));
}

/// By a tile on the diagonal. A vector that is loaded right after a store to one of its lanes must
/// wait, so each bundle's own triangle is solved without vectors.
HWY_INLINE void divide(const double* tile, index_t stride, int rows, double* x) {
  for (int first = 0; first < rows; first += kBundle) {
    const int end = std::min(first + kBundle, rows);
    for (int j = first; j < end; ++j) {
      double sum = x[j];
      for (int k = first; k < j; ++k) {
        sum -= tile[k * stride + j] * x[k];
      }
      x[j] = sum * tile[j * stride + j];
    }
    subtract_multiples(tile + first * stride + end, stride, x + first, rows - end, x + end);
  }
}

HWY_INLINE void divide_transposed(const double* tile, index_t stride, int rows, double* x) {
  for (int first = (rows - 1) / kBundle * kBundle; first >= 0; first -= kBundle) {
    const int end = std::min(first + kBundle, rows);
    subtract_dots(tile + first * stride + end, stride, x + end, rows - end, x + first);
    for (int j = end - 1; j >= first; --j) {
      double sum = x[j];
      for (int k = end - 1; k > j; --k) {
        sum -= tile[j * stride + k] * x[k];
      }
      x[j] = sum * tile[j * stride + j];
    }
  }
}

/// One front's work for one group of columns.
class GroupSolver {
 public:
  GroupSolver(const Substitution& step, const Front& front, index_t member, int group)
      : step_(step),
        front_(front),
        member_(member),
        panels_(step.panels.of(member)),
        x_(step.x.of(member)),
        first_column_(group * kGroupColumns),
        width_(std::min(step.columns - first_column_, kGroupColumns)),
        solved_(front, step.sweep.counters.of(member),
                index_t{front.counters} * step.groups() + group) {}

  void forward(int tile) const {
    const Span rows = front_.span(tile);
    const bool has_pivots = tile < front_.pivot_tiles();
    Vectors sums;
    has_pivots ? load_x(rows, sums) : clear(sums);
    add_carries(rows, sums);
    for (int k = 0; k < std::min(tile, front_.pivot_tiles()); ++k) {
      solved_.await(k + 1);
      subtract_tile(rows, front_.span(k), sums);
    }
    if (!has_pivots) {
      store(sums, rows,
            row_of(step_.carries.of(member_), front_.border_before + rows.first - front_.pivots));
      return;
    }
    for (int c = 0; c < width_; ++c) {
      divide(column(rows, rows.first), front_.panel().stride(rows.first), rows.count,
             sums[c].data());
    }
    store(sums, rows, row_of(x_, front_.position(rows.first)));
    solved_.publish(tile + 1);
  }

  void backward(int tile) const {
    const Span columns = front_.span(tile);
    Vectors sums;
    load_x(columns, sums);
    // Far from the diagonal, where no task waits for it, a run of tiles makes longer streams.
    for (int end = front_.tiles(); end > tile + 1;) {
      const int first = end - std::clamp((end - tile) / 2, 1, kLongestRun);
      solved_.await(std::max(front_.pivot_tiles() - first, 0));
      subtract_transposed(first, end, columns, sums);
      end = first;
    }
    for (int c = 0; c < width_; ++c) {
      divide_transposed(column(columns, columns.first), front_.panel().stride(columns.first),
                        columns.count, sums[c].data());
    }
    store(sums, columns, row_of(x_, front_.position(columns.first)));
    solved_.publish(front_.pivot_tiles() - tile);
  }

 private:
  static constexpr int kLongestRun = 8;

  void subtract_tile(Span rows, Span columns, Vectors& sums) const {
    const index_t stride = front_.panel().stride(columns.first);
    const double* entries = column(rows, columns.first);
    Vectors x;
    load_x(columns, x);
    int j = 0;
    for (; j + kBundle <= columns.count; j += kBundle) {
      each<kBundle>(
          [&](int i) { prefetch_later_column(entries + (j + i) * stride, stride, rows.count); });
      for (int c = 0; c < width_; ++c) {
        subtract_multiples(entries + j * stride, stride, &x[c][j], rows.count, sums[c].data());
      }
    }
    for (; j < columns.count; ++j) {
      for (int c = 0; c < width_; ++c) {
        subtract_multiple(entries + j * stride, x[c][j], rows.count, sums[c].data());
      }
    }
  }

  /// For the rows of the tiles from `first` to `end`.
  void subtract_transposed(int first, int end, Span columns, Vectors& sums) const {
    const index_t stride = front_.panel().stride(columns.first);
    std::array<Vectors, kLongestRun> x;
    for (int k = first; k < end; ++k) {
      load_x(front_.span(k), x[k - first]);
    }
    for (int j = 0; j < columns.count;) {
      const bool is_bundle = j + kBundle <= columns.count;
      for (int k = first; k < end; ++k) {
        const Span rows = front_.span(k);
        const double* entries = column(rows, columns.first + j);
        each<kBundle>(
            [&](int i) { prefetch_later_column(entries + i * stride, stride, rows.count); });
        for (int c = 0; c < width_; ++c) {
          if (is_bundle) {
            subtract_dots(entries, stride, x[k - first][c].data(), rows.count, &sums[c][j]);
          } else {
            sums[c][j] -= dot(entries, x[k - first][c].data(), rows.count);
          }
        }
      }
      j += is_bundle ? kBundle : 1;
    }
  }

  template <class T>
  T* row_of(T* table, index_t row) const {
    return table + row * step_.columns + first_column_;
  }

  const double* column(Span rows, int j) const {
    return panels_ + front_.panel().at(rows.in_panel, j);
  }

  void clear(Vectors& vectors) const {
    for (int c = 0; c < width_; ++c) {
      vectors[c].fill(0);
    }
  }

  /// The rest of the last vector gets zeros.
  void load_x(Span rows, Vectors& vectors) const {
    const bool has_pivots = rows.first < front_.pivots;
    const std::int32_t* border = front_.border_rows + (has_pivots ? 0 : rows.first - front_.pivots);
    const index_t first = front_.first_pivot + rows.first;
    for (int c = 0; c < width_; ++c) {
      std::fill_n(&vectors[c][(rows.count - 1) / kAlignment * kAlignment], kAlignment, 0);
      for (int r = 0; r < rows.count; ++r) {
        vectors[c][r] = row_of(x_, has_pivots ? first + r : border[r])[c];
      }
    }
  }

  void add_carries(Span rows, Vectors& sums) const {
    for (int child = 0; child < front_.children; ++child) {
      const double* carries = step_.child_carries.of(member_);
      const index_t first = step_.sweep.fronts[front_.first_child + child].border_before;
      const std::int32_t* sources = front_.sources_of(child) + rows.first;
      for (int c = 0; c < width_; ++c) {
        for (int r = 0; r < rows.count; ++r) {
          if (sources[r] >= 0) {
            sums[c][r] += row_of(carries, first + sources[r])[c];
          }
        }
      }
    }
  }

  void store(const Vectors& vectors, Span rows, double* to) const {
    for (int c = 0; c < width_; ++c) {
      for (int r = 0; r < rows.count; ++r) {
        to[r * step_.columns + c] = vectors[c][r];
      }
    }
  }

  const Substitution& step_;
  const Front& front_;
  index_t member_;
  const double* panels_;
  double* x_;
  int first_column_;
  int width_;
  HostCounter solved_;
};

void substitute_task(const Substitution& step, index_t index, index_t member, int group) {
  const Task task = step.sweep.task(index);
  const Front& front = step.sweep.fronts[task.front];
  const GroupSolver solver(step, front, member, group);
  if (index < step.sweep.tile_count) {
    step.is_forward ? solver.forward(task.row) : solver.backward(task.row);
  }
  const int tiles = step.is_forward ? front.tiles() : front.pivot_tiles();
  for (int i = 0; i < tiles && !front.is_split(); ++i) {
    step.is_forward ? solver.forward(i) : solver.backward(tiles - 1 - i);
  }
}

}  // namespace
}  // namespace zono::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::sparse {

HWY_EXPORT(substitute_task);

void run(const CpuBackend& cpu, const Substitution& step) {
  const int groups = step.groups();
  const auto take = [&](index_t task, index_t turn) {
    HWY_DYNAMIC_DISPATCH(substitute_task)(step, task, turn / groups,
                                          static_cast<int>(turn % groups));
  };
  run_in_order(cpu, step.sweep, 0, step.sweep.tasks(), step.sweep.members * groups, take);
}

}  // namespace zono::sparse
#endif
