#pragma once

// Collectors of the k nearest rows, and the search that widens until one is full.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/math/scalars.hpp"
#include "so3/index/catalogue.hpp"
#include "so3/index/run.hpp"
#include "so3/metric.hpp"

namespace zono::so3 {

/// Keeps up to `kMost` rows in order, in a GPU's registers. The first slots are left idle if k is
/// less, so that the last always holds the bound.
template <Real T, int kMost>
class FewNearest {
 public:
  struct Queue {};

  static constexpr bool kWantsOne = kMost == 1;

  ZONO_INLINE FewNearest(const Run<T>& out, index_t k, Queue /*none*/ = {})
      : out_(out), idle_(kMost == 1 ? 0 : kMost - static_cast<int>(k)) {}

  ZONO_INLINE void start(T bound) {
    each<kMost>([&](int i) { slots_[i] = i < idle_ ? Slot{0, 0} : Slot{bound, kNone}; });
  }

  ZONO_INLINE bool is_full() const { return slots_[kMost - 1].number != kNone; }
  ZONO_INLINE T bound() const { return slots_[kMost - 1].distance; }

  ZONO_INLINE bool wants(T square, std::uint32_t number) const {
    return Slot{square, number} < slots_[kMost - 1];
  }

  ZONO_INLINE void add(T square, std::uint32_t number) {
    const Slot found = {square, number};
    bool goes_before = true;
    each<kMost - 1>([&](int turn) {
      const int i = kMost - 1 - turn;
      const bool goes_further = found < slots_[i - 1];
      slots_[i] = chosen(goes_further, slots_[i - 1], chosen(goes_before, found, slots_[i]));
      goes_before = goes_further;
    });
    slots_[0] = chosen(goes_before, found, slots_[0]);
  }

  ZONO_INLINE void keep_least(std::uint64_t key)
    requires(kMost == 1 && sizeof(T) == 4)
  {
    slots_[0] = Slot::from_key(lesser(key, slots_[0].key()));
  }

  ZONO_INLINE void finish(index_t missing_index) {
    bool is_in_order = true;
    each<kMost>([&](int i) {
      if (i >= idle_) {
        slots_[i].distance = slots_[i].number == kNone ? std::numeric_limits<T>::infinity()
                                                       : angle_of(slots_[i].distance);
        is_in_order = is_in_order && (i == 0 || !(slots_[i] < slots_[i - 1]));
      }
    });
    write_out(missing_index);
    // Different gaps can round to one angle.
    if (kMost > 1 && !is_in_order) {
      out_.sort_unless_long(kMost - idle_);
    }
  }

 private:
  using Slot = Found<T, std::uint32_t>;

  static constexpr std::uint32_t kNone = ~0U;

  ZONO_INLINE static Slot chosen(bool condition, Slot first, Slot second) {
    return {condition ? first.distance : second.distance, condition ? first.number : second.number};
  }

  /// Each store of a warp goes to 32 rows, and costs as much for 4 bytes as for 16.
  ZONO_INLINE void write_out(index_t missing_index) const {
    const auto found = [&](int i) {
      return Found<T>{slots_[i].distance,
                      slots_[i].number == kNone ? missing_index : slots_[i].number};
    };
    if (kIsOnGpu && kMost % 4 == 0 && idle_ % 4 == 0 && out_.is_aligned()) {
      each<kMost / 4>([&](int four) {
        if (const int i = 4 * four; i >= idle_) {
          out_.set_four(i - idle_, {found(i), found(i + 1), found(i + 2), found(i + 3)});
        }
      });
    } else {
      each<kMost>([&](int i) {
        if (i >= idle_) {
          out_.set(i - idle_, found(i));
        }
      });
    }
  }

  Run<T> out_;
  int idle_;
  std::array<Slot, kMost> slots_;
};

/// Lets rows wait for their turn in a `FewNearest`. A GPU's threads find rows at different times,
/// and a warp would else pay for an insertion whenever one of them does.
template <Real T, int kMost>
class QueuedNearest {
 public:
  using Queue = std::array<Found<T, std::uint32_t>, 4 * kMost>;

  ZONO_INLINE QueuedNearest(const Run<T>& out, index_t k, Queue& queue)
      : nearest_(out, k), queue_(queue) {}

  ZONO_INLINE void start(T bound) { nearest_.start(bound); }
  ZONO_INLINE T bound() const { return nearest_.bound(); }
  ZONO_INLINE bool wants(T square, std::uint32_t number) const {
    return nearest_.wants(square, number);
  }

  ZONO_INLINE void add(T square, std::uint32_t number) {
    make_room(1);
    queue(square, number);
  }

  ZONO_INLINE void make_room(int count) {
    if (waiting_ + count > 4 * kMost) {
      admit();
    }
  }

  /// After `make_room`, for any row.
  ZONO_INLINE void queue(T square, std::uint32_t number) { queue_[waiting_++] = {square, number}; }

  ZONO_INLINE bool is_full() {
    admit();
    return nearest_.is_full();
  }

  ZONO_INLINE void finish(index_t missing_index) { nearest_.finish(missing_index); }

 private:
  /// The queue lies in memory that is seldom cached, so it is read several rows at a time.
  ZONO_INLINE void admit() {
    constexpr int kAtOnce = 4;
    ZONO_NO_UNROLL
    for (int first = 0; first < waiting_; first += kAtOnce) {
      std::array<Found<T, std::uint32_t>, kAtOnce> next;
      each<kAtOnce>([&](int i) { next[i] = queue_[first + i]; });
      ZONO_NO_UNROLL
      for (int left = lesser(waiting_ - first, kAtOnce); left > 0; --left) {
        if (nearest_.wants(next[0].distance, next[0].number)) {
          nearest_.add(next[0].distance, next[0].number);
        }
        each<kAtOnce - 1>([&](int i) { next[i] = next[i + 1]; });
      }
    }
    waiting_ = 0;
  }

  FewNearest<T, kMost> nearest_;

  /// Apart from the rest, which it would drag out of the registers.
  Queue& queue_;
  int waiting_ = 0;
};

/// Keeps any number of rows, in the outputs themselves: as a list, and once that is full as a heap.
template <Real T>
class ManyNearest {
 public:
  struct Queue {};

  ZONO_INLINE ManyNearest(const Run<T>& out, index_t k, Queue /*none*/) : out_(out), k_(k) {}

  ZONO_INLINE void start(T bound) {
    count_ = 0;
    farthest_ = {bound, std::numeric_limits<index_t>::max()};
  }

  ZONO_INLINE bool is_full() const { return count_ == k_; }
  ZONO_INLINE T bound() const { return farthest_.distance; }

  ZONO_INLINE bool wants(T square, std::uint32_t number) const {
    return Found<T>{square, number} < farthest_;
  }

  ZONO_INLINE void add(T square, std::uint32_t number) {
    if (is_full()) {
      out_.sink(0, {square, number}, k_);
    } else {
      out_.set(count_++, {square, number});
      if (!is_full()) {
        return;
      }
      out_.make_heap(k_);
    }
    farthest_ = out_[0];
  }

  ZONO_INLINE void finish(index_t missing_index) {
    for (index_t i = 0; i < count_; ++i) {
      out_.distances[i] = angle_of(out_.distances[i]);
    }
    for (index_t i = count_; i < k_; ++i) {
      out_.set(i, {std::numeric_limits<T>::infinity(), missing_index});
    }
    out_.sort_unless_long(count_);
  }

 private:
  Run<T> out_;
  index_t k_;
  index_t count_ = 0;
  Found<T> farthest_{};
};

/// The squared radius of a ball that seldom holds fewer than k rows. A tree alone starts small
/// too, or a search could get lost in a far cluster before it has seen a near one.
template <Real T>
T first_bound(const Catalogue<T>& catalogue, index_t k) {
  constexpr float kRadiusForTrees = 0.25F;
  const auto wanted = static_cast<float>(k);
  const float radius =
      catalogue.density > 0
          ? std::cbrt((wanted + 3.5F * std::sqrt(wanted) + 2.5F) / catalogue.density)
          : kRadiusForTrees;
  const bool wants_all = k >= catalogue.size || catalogue.part_count == 0;
  return wants_all ? kWholeSpace : std::min(radius * radius, kWholeSpace);
}

template <class Collector, Real T>
ZONO_INLINE void find_nearest(const Catalogue<T>& catalogue, const Quaternion<T>& query, T bound,
                              const Run<T>& out, index_t k) {
  typename Collector::Queue queue;
  Collector collector(out, k, queue);
  for (;; bound *= 2) {
    collector.start(lesser<T>(bound, kWholeSpace));
    catalogue.collect(query, collector);
    if (collector.is_full() || bound >= kWholeSpace) {
      break;
    }
  }
  collector.finish(catalogue.size);
}

}  // namespace zono::so3
