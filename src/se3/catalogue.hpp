#pragma once

// An index as its searches see it. Its rows lie in trees of falling size, and the newest few in a
// tail. Rotations are kept as an so3 index keeps them.

#include "se3/part.hpp"
#include "so3/index/run.hpp"
#include "so3/index/zone.hpp"

namespace zono::se3 {

/// Each part is more than this many times as large as the next.
constexpr index_t kPartRatio = 3;
constexpr index_t kTailCapacity = 64;
constexpr index_t kLeafSize = 8;

/// The host's compiler leaves a loop's last row out of the vector, so a scan reads one more.
constexpr index_t kRowsRead = kLeafSize + 1;

/// Enough for 2^31 rows.
constexpr int kMaxParts = 16;

template <Real T>
using Found = so3::Found<T, std::uint32_t>;

template <Real T>
struct Catalogue {
  so3::Zone<T> zone;
  double weight;
  index_t size;

  const Row<T>* tail;
  index_t tail_size;

  int part_count;
  std::array<Part<T>, kMaxParts> parts;

  ZONO_INLINE Row<T> enter(const ReadPose& pose, index_t number = 0) const {
    const auto place = [&](int axis) { return static_cast<T>(pose.place[axis]); };
    return {zone.enter(pose.rotation(), 0),
            {place(0), place(1), place(2)},
            static_cast<std::uint32_t>(number)};
  }

  /// Calls `collector.add(found)` once for each row that `collector.wants(found)`, which none
  /// beyond `collector.bound()` is. It looks from one image and sign of the query at a time. All
  /// threads of the team make the same calls.
  template <class Collector>
  ZONO_INLINE void collect(const Team& team, const Row<T>& query, Collector& collector) const {
    const Gauge<T> gauge(weight);
    Row<T> eye = query;
    ZONO_NO_UNROLL
    for (int view = 0; view < 2 * zone.image_count(); ++view) {
      eye.rotation = view_of(query, view);
      const auto scan = [&](const Row<T>* rows, index_t begin, index_t end) {
        const auto reach = Gauge<T>::reach(collector.bound());
        for (unsigned left =
                 within(team, reach, gauge, eye, rows + begin, static_cast<int>(end - begin));
             left != 0; left &= left - 1) {
          offer(rows[begin + lowest_bit(left)], query, view, eye, collector);
        }
      };
      for (int index = 0; index < part_count; ++index) {
        const Part<T>& part = parts[index];
        part.search(
            team, eye, gauge, [&] { return collector.bound(); },
            [&](const Row<T>& nearest) { return collector.wants(measure(eye, nearest)); },
            [&](index_t begin, index_t end) { scan(part.rows, begin, end); });
      }
      for (index_t first = 0; first < tail_size; first += kLeafSize) {
        scan(tail, first, lesser(first + kLeafSize, tail_size));
      }
    }
  }

 private:
  /// A bit for each of a leaf's rows whose estimate is within reach.
  ZONO_INLINE static unsigned within(const Team& team, typename Gauge<T>::Key reach,
                                     const Gauge<T>& gauge, const Row<T>& eye, const Row<T>* rows,
                                     int count) {
    if constexpr (kIsOnGpu) {
      const Row<T> row = rows[team.rank()];
      return team.vote(gauge.estimate(eye, row) <= reach && team.rank() < count);
    }
    std::array<typename Gauge<T>::Key, kRowsRead> keys;
    ZONO_AS_VECTOR
    for (int i = 0; i < kRowsRead; ++i) {
      keys[i] = gauge.estimate(eye, rows[i]);
    }
    unsigned bits = 0;
    ZONO_AS_VECTOR
    for (int i = 0; i < kLeafSize; ++i) {
      bits |= keys[i] <= reach ? 1U << i : 0;
    }
    return bits & ((1U << count) - 1);
  }

  /// A row counts from the view that is nearest to it. But where all rows have much the same
  /// rotation, the views before that one would find no bound, and read them all. So a collector
  /// that can tell what it `holds` takes a row from the first view that meets it.
  template <class Collector>
  ZONO_INLINE void offer(const Row<T> row, const Row<T>& query, int view, const Row<T>& eye,
                         Collector& collector) const {
    const Found<T> found = measure(eye, row);
    if (!collector.wants(found)) {
      return;
    }
    if constexpr (requires { collector.holds(row.number); }) {
      if (collector.is_short()) {
        if (view == 0 || !collector.holds(row.number)) {
          collector.add(measure(nearest_eye(query, eye, row), row));
        }
        return;
      }
    }
    if (is_nearest_view(query, view, eye, row)) {
      collector.add(found);
    }
  }

  ZONO_INLINE Found<T> measure(const Row<T>& eye, const Row<T>& row) const {
    Vector3 shift;
    each<3>(
        [&](int axis) { shift[axis] = static_cast<double>(row.place[axis]) - eye.place[axis]; });
    const T angle = so3::angle_of(lesser(squared_gap(row.rotation, eye.rotation), T{2}));
    return {static_cast<T>(length_of(shift) + weight * angle), row.number};
  }

  ZONO_INLINE Quaternion<T> view_of(const Row<T>& query, int view) const {
    return scaled(zone.image_of(view / 2, query.rotation), view % 2 == 0 ? T{1} : T{-1});
  }

  ZONO_INLINE Row<T> nearest_eye(const Row<T>& query, Row<T> eye, const Row<T>& row) const {
    T least = squared_gap(row.rotation, eye.rotation);
    ZONO_NO_UNROLL
    for (int view = 0; view < 2 * zone.image_count() && least >= zone.unambiguous; ++view) {
      const Quaternion<T> other = view_of(query, view);
      if (const T square = squared_gap(row.rotation, other); square < least) {
        least = square;
        eye.rotation = other;
      }
    }
    return eye;
  }

  ZONO_INLINE bool is_nearest_view(const Row<T>& query, int view, const Row<T>& eye,
                                   const Row<T>& row) const {
    const T square = squared_gap(row.rotation, eye.rotation);
    bool is_nearest = true;
    ZONO_NO_UNROLL
    for (int image = 0; image < zone.image_count() && is_nearest && square >= zone.unambiguous;
         ++image) {
      is_nearest = !so3::has_nearer_sign(row.rotation, zone.image_of(image, query.rotation),
                                         2 * image, view, square);
    }
    return is_nearest;
  }
};

}  // namespace zono::se3
