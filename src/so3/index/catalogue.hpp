#pragma once

// An index as its searches see it. Its rows lie in parts of falling size, each with cells or a
// tree, and the newest few in a tail.

#include <array>
#include <cstdint>

#include "so3/index/cells.hpp"
#include "so3/index/tree.hpp"

namespace zono::so3 {

/// Each part is more than this many times as large as the next.
constexpr index_t kPartRatio = 3;

constexpr index_t kTailCapacity = 64;

/// Enough for 2^31 rows.
constexpr int kMaxParts = 16;

/// No row is so far from both signs of a query.
constexpr float kWholeSpace = 2.1F;

template <Real T>
struct Part {
  Rows<T> rows;

  /// One of the two has its `starts`.
  Cells cells;
  Tree<T> tree;
};

template <Real T>
struct Catalogue {
  Zone<T> zone;
  index_t size;

  /// The rows that a ball of unit radius would hold, going by the parts that have cells.
  float density;

  Rows<T> tail;
  std::uint32_t tail_size;

  int part_count;
  std::array<Part<T>, kMaxParts> parts;

  /// Whether all rows lie in one set of cells, and a query has only itself for an image.
  bool is_one_grid() const {
    return part_count == 1 && parts[0].cells.starts != nullptr && tail_size == 0 &&
           zone.image_count() == 1;
  }

  /// Offers the collector every row that it could want, once.
  template <class Collector>
  ZONO_INLINE void collect(const Quaternion<T>& query, Collector& collector) const {
    Probe<T, Collector> probe(zone, query, collector);
    probe.look_from_first_image();
    do {
      for (int index = 0; index < part_count; ++index) {
        const Part<T>& part = parts[index];
        if (part.cells.starts != nullptr) {
          search(part.cells, part.rows, probe);
        } else {
          search(part.tree, part.rows, probe);
        }
      }
      search_tail(probe);
    } while (probe.look_from_next_image());
  }

 private:
  template <class Collector>
  ZONO_INLINE void search_tail(Probe<T, Collector>& probe) const {
    ZONO_NO_UNROLL
    for (int turn = 0; turn < 2 && tail_size > 0; ++turn) {
      if (is_in_reach_of_any_chart(probe.centre(), probe.reach())) {
        probe.scan(tail, 0, tail_size);
      }
      probe.flip();
    }
  }
};

}  // namespace zono::so3
