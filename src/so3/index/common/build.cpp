// Takes rows in, and sorts them into cells by counting.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/math/atomics.hpp"
#include "core/parallel/this_backend.hpp"
#include "so3/index/store.hpp"

namespace zono::so3 {
namespace {

/// The sum of the volumes that the four charts' coordinates fill.
constexpr double kChartsVolume = 7.7;

// The host mispredicts a branch for each line, so it does better with fewer and wider ones.
constexpr double kRowsPerCell = kThisIsGpu ? 1.5 : 2;
constexpr float kCellAspect = kThisIsGpu ? 2.6 : 6;

constexpr double kMostCellsPerRow = 2;

/// Rows that find their cell this full are crowded. A tree is better if more than a few are.
constexpr std::uint32_t kCrowdedRank = 8;
constexpr index_t kRowsPerCrowdedRow = 32;

/// One cell as full as this is enough.
constexpr std::uint32_t kOverflowRank = 64;

/// Sets the charts, and returns the number of cells.
template <Real T>
index_t lay_out_charts(const Zone<T>& zone, index_t rows, Cells& cells) {
  const double density = static_cast<double>(rows) * zone.folds.poles.size / kChartsVolume;
  double volume = 0;
  for (const Span& span : zone.spans) {
    volume += 8 * span.extents[0] * span.extents[1] * span.extents[2];
  }
  const double cell_density =
      std::min(density / kRowsPerCell, kMostCellsPerRow * static_cast<double>(rows) / volume);
  const auto scale =
      static_cast<float>(std::cbrt(std::min(cell_density, 0x1p31 / volume) / kCellAspect));
  index_t count = 0;
  for (int index = 0; index < kCharts; ++index) {
    const auto [middle, extents] = zone.spans[index];
    Chart& chart = cells.charts[index];
    chart = {static_cast<std::uint32_t>(count), {}, extents[0] > 0 ? scale : 0, kCellAspect, {}};
    for (int axis = 0; axis < 3; ++axis) {
      const float per_unit = scale * (axis == 2 ? kCellAspect : 1);
      const float wanted = 2 * extents[axis] * per_unit;
      chart.cells[axis] = static_cast<std::int16_t>(std::clamp(std::ceil(wanted), 1.0F, 32767.0F));
      chart.origin[axis] = static_cast<float>(chart.cells[axis]) / 2 - middle[axis] * per_unit;
    }
    count += index_t{chart.cells[0]} * chart.cells[1] * chart.cells[2];
  }
  return count;
}

/// A row's cell, and how many rows were counted there before it.
struct alignas(8) Seat {
  std::uint32_t cell;
  std::uint32_t rank;
};

/// Counts the rows of each cell. Gives up, and returns false, if they are too crowded.
template <Real T>
bool take_seats(const ThisBackend& backend, const Cells& cells, const Quaternion<T>* rows,
                Array<Seat, 1>& seats, std::uint32_t* counts, std::uint32_t* crowded) {
  const auto most_crowded = static_cast<std::uint32_t>(seats.size() / kRowsPerCrowdedRow + 8);
  const auto take_seat = [=, taken = seats.data()] ZONO_ANYWHERE(index_t i) {
    // The host's threads would fight over the crowded cells to the end.
    if (!kThisIsGpu && atomic_read(*crowded) > most_crowded) {
      return;
    }
    const std::uint32_t cell = cells.cell_of(rows[i]);
    const std::uint32_t rank = atomic_add(counts[cell], 1U);
    taken[i] = {cell, rank};
    if (rank == kOverflowRank) {
      atomic_max(*crowded, most_crowded + 1);
    } else if (rank >= kCrowdedRank && rank < kOverflowRank) {
      atomic_add(*crowded, 1U);
    }
  };
  for_each(backend, "so3.count_cells", seats.size(), take_seat, 8);
  return fetch(backend, crowded) <= most_crowded;
}

}  // namespace

template <class AnyBackend, Real T>
void enter(const AnyBackend& backend, const Zone<T>& zone, const Arrivals<T>& arrivals,
           Quaternion<T>* rows, std::uint32_t* numbers) {
  const auto enter_one = [=] ZONO_ANYWHERE(index_t i) { arrivals.enter(zone, i, rows, numbers); };
  for_each(backend, "so3.enter", arrivals.count, enter_one, 4 + 4 * zone.folds.poles.size);
}

template <class AnyBackend, Real T>
void unsort(const AnyBackend& backend, const Rows<T>& rows, index_t count, index_t first_number,
            Quaternion<T>* out) {
  const auto put_back = [=]
      ZONO_ANYWHERE(index_t i) { out[rows.numbers[i] - first_number] = rows.rotations[i]; };
  for_each(backend, "so3.unsort", count, put_back, 4);
}

template <class AnyBackend, Real T>
RowStore<T> gather(const AnyBackend& backend, const Array<Quaternion<T>, 1>& rows,
                   Array<std::uint32_t, 1> order, index_t first_number) {
  RowStore<T> store = {backend.template allocate<Quaternion<T>>(rows.size()), std::move(order)};
  const auto take = [=, from = rows.data(), to = store.rotations.data(),
                     numbers = store.numbers.data()] ZONO_ANYWHERE(index_t i) {
    to[i] = from[numbers[i]];
    if (first_number > 0) {
      numbers[i] += first_number;
    }
  };
  for_each(backend, "so3.gather", rows.size(), take, 4);
  return store;
}

template <class AnyBackend, Real T>
PartStore<T> build_part(const AnyBackend& backend, const Zone<T>& zone,
                        const Array<Quaternion<T>, 1>& rows, index_t first_number) {
  PartStore<T> part;
  const index_t cell_count = lay_out_charts(zone, rows.size(), part.view.cells);
  // The scan leaves the total in the last place, whatever that held.
  part.starts = zeros<std::uint32_t>(backend, cell_count + 1);
  std::uint32_t* starts = part.starts.data();
  auto seats = backend.template allocate<Seat>(rows.size());
  if (!take_seats(backend, part.view.cells, rows.data(), seats, starts, starts + cell_count)) {
    seats = {};
    return build_tree(backend, rows, first_number);
  }
  exclusive_scan(backend, part.starts);
  auto order = backend.template allocate<std::uint32_t>(rows.size());
  const auto sit = [=, taken = seats.data(), places = order.data()] ZONO_ANYWHERE(index_t i) {
    const Seat seat = taken[i];
    places[starts[seat.cell] + seat.rank] = static_cast<std::uint32_t>(i);
  };
  for_each(backend, "so3.sort_cells", rows.size(), sit, 4);
  part.rows = gather(backend, rows, std::move(order), first_number);
  part.view.rows = part.rows.view();
  part.view.cells.starts = starts;
  return part;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(enter);
ZONO_FOR_THIS_BACKEND_AND_REALS(unsort);
ZONO_FOR_THIS_BACKEND_AND_REALS(gather);
ZONO_FOR_THIS_BACKEND_AND_REALS(build_part);

}  // namespace zono::so3
