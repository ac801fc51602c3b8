#include "so3/index/growing_part.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

namespace zono::so3 {
namespace {

template <Real T>
constexpr Quaternion<T> kOutOfReach = {{8, 8, 8, 8}};

constexpr index_t kLinesPerTask = 64;

/// The margin keeps chance from filling one line long before the others.
index_t spare_places(index_t rows) {
  return rows / 2 + static_cast<index_t>(3 * std::sqrt(static_cast<double>(rows))) + 4;
}

/// The number, among those of all charts, of the line that holds a cell.
index_t line_of(const Cells& cells, std::uint32_t cell) {
  index_t lines_before = 0;
  const Chart* chart = cells.charts.data();
  for (; chart != &cells.charts.back() && cell >= chart[1].first_cell; ++chart) {
    lines_before += index_t{chart->cells[0]} * chart->cells[1];
  }
  return lines_before + (cell - chart->first_cell) / chart->cells[2];
}

}  // namespace

template <Real T>
auto GrowingPart<T>::find_lines(const CpuBackend& cpu) const -> Array<Line, 1> {
  const Cells& cells = view().cells;
  auto lines = cpu.allocate<Line>(line_of(cells, cells.size()));
  Line* line = lines.data();
  for (const Chart& chart : cells.charts) {
    const std::uint32_t length = chart.cells[2];
    for (auto cell = chart.first_cell; cell < chart.line(chart.cells[0], 0); cell += length) {
      *line++ = {cell, cell + length, cells.starts[cell + length]};
    }
  }
  return lines;
}

template <Real T>
void GrowingPart<T>::make_room(const CpuBackend& cpu, index_t most_size) {
  if (!has_cells()) {
    return;
  }
  Array<Line, 1> lines = find_lines(cpu);
  std::uint32_t* const starts = store_.starts.data();
  std::vector<index_t> spares_before = {0};
  for (const Line& line : lines.span()) {
    spares_before.push_back(spares_before.back() +
                            spare_places(line.end_row - starts[line.first_cell]));
  }
  const index_t places = size_ + spares_before.back();
  if (places > std::numeric_limits<std::int32_t>::max()) {
    return;
  }

  RowStore<T> spread = {cpu.allocate<Quaternion<T>>(places), cpu.allocate<std::uint32_t>(places)};
  const Rows<T> rows = view().rows;
  cpu.parallel_for(lines.size(), kLinesPerTask, [&](index_t begin, index_t end) {
    for (index_t i = begin; i < end; ++i) {
      Line& line = lines.data()[i];
      const auto shift = static_cast<std::uint32_t>(spares_before[i]);
      const index_t spares = spares_before[i + 1] - shift;
      const auto move_line = [&](const auto* from, auto* to, auto spare) {
        const index_t first = starts[line.first_cell];
        std::fill_n(std::copy(from + first, from + line.end_row, to + first + shift), spares,
                    spare);
      };
      move_line(rows.rotations, spread.rotations.data(), kOutOfReach<T>);
      move_line(rows.numbers, spread.numbers.data(), std::uint32_t{0});
      for (std::uint32_t cell = line.first_cell; cell < line.end_cell; ++cell) {
        starts[cell] += shift;
      }
      line.end_row += shift;
    }
  });
  starts[view().cells.size()] = static_cast<std::uint32_t>(places);
  store_.rows = std::move(spread);
  store_.view.rows = store_.rows.view();
  lines_ = std::move(lines);
  most_size_ = most_size;
}

template <Real T>
bool GrowingPart<T>::take(const Quaternion<T>& row, std::uint32_t number) noexcept {
  if (size_ >= most_size_) {
    return false;
  }
  const std::uint32_t cell = view().cells.cell_of(row);
  Line& line = lines_.data()[line_of(view().cells, cell)];
  std::uint32_t* const starts = store_.starts.data();
  if (line.end_row == starts[line.end_cell]) {
    return false;
  }
  const auto insert = [place = starts[cell], end = line.end_row](auto* values, auto value) {
    std::copy_backward(values + place, values + end, values + end + 1);
    values[place] = value;
  };
  insert(store_.rows.rotations.data(), row);
  insert(store_.rows.numbers.data(), number);
  std::for_each(starts + cell + 1, starts + line.end_cell, [](std::uint32_t& start) { ++start; });
  ++line.end_row;
  ++size_;
  return true;
}

template <Real T>
void GrowingPart<T>::list_lines(const CpuBackend& cpu, index_t first_number,
                                Quaternion<T>* out) const {
  const Part<T>& part = view();
  cpu.parallel_for(lines_.size(), kLinesPerTask, [&](index_t begin, index_t end) {
    for (const Line& line : std::span(lines_.data() + begin, end - begin)) {
      for (index_t i = part.cells.starts[line.first_cell]; i < line.end_row; ++i) {
        out[part.rows.numbers[i] - first_number] = part.rows.rotations[i];
      }
    }
  });
}

template class GrowingPart<float>;
template class GrowingPart<double>;

}  // namespace zono::so3
