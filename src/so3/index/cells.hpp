#pragma once

// The structure for evenly spread rows: each chart is cut into equal cells, and the rows are sorted
// by cell. The cells along a chart's last axis are a line, whose rows are one run of memory.

#include <array>
#include <cstdint>

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "so3/index/probe.hpp"

namespace zono::so3 {

struct Chart {
  std::uint32_t first_cell;
  std::array<std::int16_t, 3> cells;

  /// Lines for each unit of a coordinate.
  float scale;

  /// Cells are this many times shorter along a line than across, since another line costs more
  /// than another cell.
  float aspect;

  /// The position of the coordinates 0.
  std::array<float, 3> origin;

  /// In cells from the corner. The outer cells also hold all that lies beyond them.
  template <Real T>
  ZONO_INLINE std::array<float, 3> position(const Quaternion<T>& q, int chart) const {
    std::array<float, 3> at = coordinates(q, chart);
    each<3>([&](int axis) {
      const auto count = static_cast<float>(cells[axis]);
      const float from_origin = at[axis] * (axis == 2 ? aspect * scale : scale);
      at[axis] = lesser(greater(from_origin + origin[axis], 0.0F), count * 0.9999999F);
    });
    return at;
  }

  ZONO_INLINE std::uint32_t line(int i, int j) const {
    return first_cell + static_cast<std::uint32_t>(i * cells[1] + j) * cells[2];
  }
};

struct Cells {
  std::array<Chart, kCharts> charts;

  /// Where each cell's rows start, and the last one's end.
  const std::uint32_t* starts;

  index_t size() const { return charts.back().line(charts.back().cells[0], 0); }

  template <Real T>
  ZONO_INLINE std::uint32_t cell_of(const Quaternion<T>& row) const {
    const int chart = chart_of(row);
    const std::array<float, 3> at = charts[chart].position(row, chart);
    return charts[chart].line(static_cast<int>(at[0]), static_cast<int>(at[1])) +
           static_cast<int>(at[2]);
  }
};

/// The cells along one axis by their distance from a position: its own, then each side in turn.
class Outwards {
 public:
  ZONO_INLINE Outwards(float position, int count)
      : cell_(static_cast<int>(position)), count_(count) {
    const float offset = position - static_cast<float>(cell_);
    step_ = offset < 0.5F ? -1 : 1;
    next_gap_ = lesser(offset, 1 - offset);
    gap_after_next_ = 1 - next_gap_;
  }

  ZONO_INLINE int cell() const { return cell_; }
  ZONO_INLINE float gap() const { return gap_; }
  ZONO_INLINE bool is_inside() const { return cell_ >= 0 && cell_ < count_; }
  ZONO_INLINE bool has_more() const { return gap_ < static_cast<float>(count_); }

  ZONO_INLINE void advance() {
    cell_ += step_;
    step_ = step_ > 0 ? -step_ - 1 : 1 - step_;
    gap_ = next_gap_;
    next_gap_ = gap_after_next_;
    gap_after_next_ = gap_ + 1;
  }

 private:
  int cell_;
  int count_;
  int step_;
  float gap_ = 0;
  float next_gap_;
  float gap_after_next_;
};

/// The rows of the four nearest lines. Scanning them in one go mostly settles a search, which else
/// would wait for each line's result before it could choose the next.
using Block = std::array<Stretch, 4>;

/// So far, in lines, a block reaches around a position.
constexpr float kBlockReach = 0.45F;

inline Block block_around(const Cells& cells, const Chart& chart, const std::array<float, 3>& at) {
  const auto cell = [&](int axis, float offset) {
    return lesser(greater(static_cast<int>(at[axis] + offset), 0), chart.cells[axis] - 1);
  };
  const int first = cell(2, -kBlockReach * chart.aspect);
  const int last = cell(2, kBlockReach * chart.aspect);
  Block block;
  for (int k = 0; k < 4; ++k) {
    const int i = cell(0, k < 2 ? -0.5F : 0.5F);
    const int j = cell(1, k % 2 == 0 ? -0.5F : 0.5F);
    const std::uint32_t* line = cells.starts + chart.line(i, j);
    block[k] = {line[first], line[last + 1]};
  }
  return block;
}

template <Real T, class Collector>
ZONO_INLINE void search_chart(const Cells& cells, int index, const Rows<T>& rows,
                              Probe<T, Collector>& probe) {
  const Chart chart = cells.charts[index];
  const std::array<float, 3> at = chart.position(probe.centre(), index);
  float reach = chart.scale * probe.reach();
  if constexpr (Probe<T, Collector>::kHasVectorScan) {
    if (reach > kBlockReach) {
      probe.scan_by_vectors(rows, block_around(cells, chart, at));
      reach = chart.scale * probe.reach();
      if (reach <= kBlockReach) {
        return;
      }
    }
  }
  for (Outwards i(at[0], chart.cells[0]); i.gap() <= reach && i.has_more(); i.advance()) {
    for (Outwards j(at[1], chart.cells[1]); i.is_inside() && j.has_more(); j.advance()) {
      const float left = reach * reach - i.gap() * i.gap() - j.gap() * j.gap();
      if (left < 0) {
        break;
      }
      if (j.is_inside()) {
        const float along = chart.aspect * quick_root(left);
        const std::uint32_t* line = cells.starts + chart.line(i.cell(), j.cell());
        const int first = greater(static_cast<int>(at[2] - along), 0);
        const int end = lesser<int>(static_cast<int>(at[2] + along) + 1, chart.cells[2]);
        probe.scan(rows, line[first], line[end]);
        reach = chart.scale * probe.reach();
      }
    }
  }
}

/// Begins with the centre's own chart, which shrinks the reach most.
template <Real T, class Collector>
ZONO_INLINE void search(const Cells& cells, const Rows<T>& rows, Probe<T, Collector>& probe) {
  unsigned left = (1U << (2 * kCharts)) - 1;
  for (unsigned next = charts_in_reach(probe.centre(), 0.0F); next != 0;
       next = left & charts_in_reach(probe.centre(), probe.reach())) {
    const int signed_chart = lowest_bit(next);
    left &= ~(1U << signed_chart);
    if (signed_chart >= kCharts) {
      probe.flip();
      left = (left >> kCharts | left << kCharts) & ((1U << (2 * kCharts)) - 1);
    }
    search_chart(cells, signed_chart % kCharts, rows, probe);
  }
}

}  // namespace zono::so3
