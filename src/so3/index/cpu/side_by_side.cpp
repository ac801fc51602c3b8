// The one nearest row for many queries on the host, where waiting for memory takes most of the
// time. Queries are sorted by the region of the index that they read, but only within sheets that
// fit a core's cache, so that no pass jumps about in memory. A few at a time then go through the
// first steps of a search side by side, and only those that stay open get a whole one.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "so3/index/query.hpp"
#include "so3/metric.hpp"

namespace zono::so3 {
namespace {

constexpr index_t kSheetSize = 1 << 14;
constexpr index_t kMostSheets = 256;

/// A region's rows fit a core's cache with those around them, unless there are too many regions.
constexpr index_t kRowsPerRegion = 4096;
constexpr index_t kMostRegions = 1024;

constexpr index_t kSideBySide = 32;

/// Among so few, most searches would cross into other charts, which takes longer than reading all.
constexpr index_t kFewRows = 256;

using Nearest = Found<float, std::uint32_t>;

/// A query, and later its answer.
union Entry {
  Quaternion<float> centre;
  Nearest nearest;
};

/// Whether no row outside the query's block can be as near.
bool is_settled(const Catalogue<float>& catalogue, const Quaternion<float>& centre, float square) {
  const float reach = reach_of(square);
  const int chart = chart_of(centre);
  return catalogue.parts[0].cells.charts[chart].scale * reach <= kBlockReach &&
         square < catalogue.zone.unambiguous && charts_in_reach(centre, reach) == 1U << chart;
}

void answer_side_by_side(const Catalogue<float>& catalogue, std::span<Entry> entries) {
  const Part<float>& part = catalogue.parts[0];
  std::array<Block, kSideBySide> blocks;
  std::array<Nearest, kSideBySide> found;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const int index = chart_of(entries[i].centre);
    const Chart& chart = part.cells.charts[index];
    blocks[i] = block_around(part.cells, chart, chart.position(entries[i].centre, index));
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    found[i] = Nearest::from_key(least_key(part.rows, blocks[i], entries[i].centre));
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (is_settled(catalogue, entries[i].centre, found[i].distance)) {
      entries[i].nearest = {angle_of(found[i].distance), found[i].number};
    } else {
      float distance = 0;
      index_t number = 0;
      query_nearest_here<float>(catalogue, entries[i].centre, 1, {&distance, &number});
      entries[i].nearest = {distance, static_cast<std::uint32_t>(number)};
    }
  }
}

void scan_all_rows(const CpuBackend& cpu, const Catalogue<float>& catalogue, const Queries& queries,
                   const Run<float>& out) {
  const std::array all = {Stretch{0, static_cast<std::uint32_t>(catalogue.size)}};
  const Rows<float>& rows = catalogue.parts[0].rows;
  const auto answer = [&](index_t i) {
    const Quaternion<float> centre = catalogue.zone.enter(queries.rotations, i);
    const Nearest nearest = Nearest::from_key(
        std::min(least_key(rows, all, centre), least_key(rows, all, scaled(centre, -1.0F))));
    out.set(i, {angle_of(nearest.distance), nearest.number});
  };
  for_each(cpu, "so3.scan", queries.count, answer, catalogue.size);
}

/// Consecutive queries. A sheet's share of a region is a segment; these are numbered by region.
class Batch {
 public:
  Batch(const CpuBackend& cpu, const Catalogue<float>& catalogue, index_t count)
      : cpu_(cpu),
        catalogue_(catalogue),
        sheets_(ceil_div(count, kSheetSize)),
        regions_(std::clamp<index_t>(std::min(catalogue.size / kRowsPerRegion, count / kSideBySide),
                                     1, kMostRegions)),
        entries_(cpu.allocate<Entry>(count)),
        places_(cpu.allocate<std::uint16_t>(count)),
        starts_(sheets_ * (regions_ + 1)) {}

  void enter(const Rotations& queries, index_t first) {
    const Cells& cells = catalogue_.parts[0].cells;
    const index_t scale = (regions_ << 32) / cells.size();
    cpu_.parallel_for(entries_.size(), kSheetSize, [&](index_t begin, index_t end) {
      auto entered = cpu_.allocate<Quaternion<float>>(end - begin);
      std::uint16_t* const places = places_.data() + begin;
      std::uint16_t* const starts = &starts_[begin / kSheetSize * (regions_ + 1)];
      for (index_t i = 0; i < end - begin; ++i) {
        entered.data()[i] = catalogue_.zone.enter(queries, first + begin + i);
      }
      for (index_t i = 0; i < end - begin; ++i) {
        places[i] = static_cast<std::uint16_t>(cells.cell_of(entered.data()[i]) * scale >> 32);
        ++starts[places[i]];
      }
      // Each segment fills from its end, which leaves its start behind.
      std::inclusive_scan(starts, starts + regions_ + 1, starts);
      for (index_t i = 0; i < end - begin; ++i) {
        places[i] = --starts[places[i]];
        entries_.data()[begin + places[i]].centre = entered.data()[i];
      }
    });
  }

  void answer() {
    constexpr index_t kQueriesPerTask = 4096;
    const index_t segments = regions_ * sheets_;
    std::vector<index_t> before(segments + 1);
    for (index_t i = 0; i < segments; ++i) {
      before[i + 1] = before[i] + std::ssize(segment(i));
    }
    cpu_.parallel_for(entries_.size(), kQueriesPerTask, [&](index_t begin, index_t end) {
      for (index_t i = lower_bound(before.data(), 0, segments, begin + 1) - 1; begin < end; ++i) {
        const index_t last = std::min(end, before[i + 1]);
        const auto entries = segment(i).subspan(begin - before[i], last - begin);
        for (std::size_t done = 0; done < entries.size(); done += kSideBySide) {
          const auto count = std::min<std::size_t>(kSideBySide, entries.size() - done);
          answer_side_by_side(catalogue_, entries.subspan(done, count));
        }
        begin = last;
      }
    });
  }

  void deliver(const Run<float>& out) const {
    cpu_.parallel_for(entries_.size(), kSheetSize, [&](index_t begin, index_t end) {
      for (index_t i = begin; i < end; ++i) {
        const Nearest nearest = entries_.data()[begin + places_.data()[i]].nearest;
        out.set(i, {nearest.distance, nearest.number});
      }
    });
  }

 private:
  std::span<Entry> segment(index_t number) {
    const index_t sheet = number % sheets_;
    const std::uint16_t* start = &starts_[sheet * (regions_ + 1) + number / sheets_];
    return entries_.span().subspan(sheet * kSheetSize + start[0], start[1] - start[0]);
  }

  const CpuBackend& cpu_;
  const Catalogue<float>& catalogue_;
  index_t sheets_;
  index_t regions_;
  Array<Entry, 1> entries_;

  /// Where in its sheet each query has gone, and where each of a sheet's segments starts.
  Array<std::uint16_t, 1> places_;
  std::vector<std::uint16_t> starts_;
};

}  // namespace

void query_side_by_side(const CpuBackend& cpu, const Catalogue<float>& catalogue,
                        const Queries& queries, const Run<float>& out) {
  if (catalogue.size <= kFewRows) {
    scan_all_rows(cpu, catalogue, queries, out);
    return;
  }
  for (index_t first = 0; first < queries.count; first += kMostSheets * kSheetSize) {
    Batch batch(cpu, catalogue, std::min(kMostSheets * kSheetSize, queries.count - first));
    batch.enter(queries.rotations, first);
    batch.answer();
    batch.deliver(out.from(first));
  }
}

}  // namespace zono::so3
