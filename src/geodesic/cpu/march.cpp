// Fast marching: points become final in the order of their values, and each then adds one term to
// the equations of the points that read it.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"
#include "geodesic/cpu/queue.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {
namespace {

template <Real T>
struct Reader {
  T rate;
  Slot slot;
  std::uint32_t term;
};

/// The graph reversed: the terms that end at each slot.
template <Real T>
struct Readers {
  Array<std::uint64_t, 1> starts;
  Array<Reader<T>, 1> lists;

  std::span<const Reader<T>> of(Slot slot) const {
    return {lists.data() + starts.data()[slot], lists.data() + starts.data()[slot + 1]};
  }
};

template <Real T>
Readers<T> find_readers(const CpuBackend& cpu, const Graph<T>& graph) {
  const auto for_each_end = [&](const auto& body) {
    const auto visit_row = [&](index_t row) {
      const auto first_slot = static_cast<Slot>(row / graph.terms * kTileSize);
      const auto term = static_cast<std::uint32_t>(row % graph.terms);
      for (Slot place = 0; place < kTileSize; ++place) {
        for (const Slot end : graph.ends.data()[row * kTileSize + place].slots) {
          if (end != kNoSlot) {
            body(end,
                 Reader<T>{graph.rates.data()[row * kTileSize + place], first_slot + place, term});
          }
        }
      }
    };
    for_each(cpu, "geodesic.readers", graph.ends.size() / kTileSize, visit_row, kTileSize);
  };
  const index_t slots = graph.grid.slots();
  auto starts = zeros<std::uint64_t>(cpu, slots + 1);
  for_each_end(
      [&](Slot end, const Reader<T>&) { atomic_add(starts.data()[end], std::uint64_t{1}); });
  std::inclusive_scan(starts.data(), starts.data() + slots + 1, starts.data());

  const auto total = static_cast<index_t>(starts.data()[slots]);
  Readers<T> readers{std::move(starts), cpu.allocate<Reader<T>>(total)};
  // Each list fills from its end, which leaves its start behind.
  for_each_end([&](Slot end, const Reader<T>& reader) {
    readers.lists.data()[atomic_add(readers.starts.data()[end], ~std::uint64_t{0}) - 1] = reader;
  });
  return readers;
}

/// The terms that a point has so far, as ((u - mean) / length)^2 + spread = 1. In this form nothing
/// cancels or overflows, however unequal the rates.
struct alignas(32) Equation {
  static constexpr std::uint32_t kFinal = ~std::uint32_t{0};

  double mean;
  double length;
  double spread;

  /// A bit for each term.
  std::uint32_t terms;

  /// Returns the new root.
  double add(double value, double rate) {
    if (terms == 0) {
      mean = value;
      length = 1 / rate;
      return mean + length;
    }
    const double ratio = rate * length;
    const double kept = 1 / (1 + ratio * ratio);
    const double gap = value - mean;
    mean += gap * (ratio * ratio * kept);
    spread += (gap * rate) * (gap * rate) * kept;
    length *= std::sqrt(kept);
    return mean + length * std::sqrt(greater(1 - spread, 0.0));
  }
};

template <Real T>
class March {
 public:
  March(const CpuBackend& cpu, const Graph<T>& graph, double* values)
      : graph_(graph),
        values_(values),
        readers_(find_readers(cpu, graph)),
        equations_(zeros<Equation>(cpu, graph.grid.slots())) {}

  void run(const CpuBackend& cpu) {
    constexpr index_t kStepsPerPoll = 1 << 12;
    for (Slot slot = 0; slot < graph_.grid.slots(); ++slot) {
      if (values_[slot] != kUnreached && !readers_.of(slot).empty()) {
        queue_.push({rank_of(values_[slot]), slot});
      }
    }
    for (index_t step = 0; !queue_.is_empty(); ++step) {
      // A point is queued again with each term that it gets, and counts the first time.
      const auto [key, slot] = queue_.pop();
      prefetch();
      if (std::exchange(equations_.data()[slot].terms, Equation::kFinal) != Equation::kFinal) {
        const double value = values_[slot] = value_of(key);
        for (const Reader<T>& reader : readers_.of(slot)) {
          offer(reader, value);
        }
      }
      if (step % kStepsPerPoll == 0) {
        cpu.poll();
      }
    }
  }

 private:
  /// The front is too long for the caches. Each stage needs what the one before has fetched.
  /// GCC drops a call that only prefetches unless it is inlined first.
  ZONO_INLINE void prefetch() const {
    const Equation* equations = equations_.data();
    __builtin_prefetch(equations + queue_.coming(12));
    __builtin_prefetch(readers_.starts.data() + queue_.coming(12));
    if (const Slot slot = queue_.coming(8); equations[slot].terms != Equation::kFinal) {
      __builtin_prefetch(values_ + slot);
      __builtin_prefetch(readers_.of(slot).data());
      __builtin_prefetch(std::to_address(readers_.of(slot).end()));
    }
    if (const Slot slot = queue_.coming(4); equations[slot].terms != Equation::kFinal) {
      for (const Reader<T>& reader : readers_.of(slot)) {
        __builtin_prefetch(equations + reader.slot);
      }
    }
  }

  void offer(const Reader<T>& reader, double value) {
    Equation& equation = equations_.data()[reader.slot];
    if ((equation.terms >> reader.term & 1) == 0) {
      const double root = graph_.scheme == Scheme::kUpwind
                              ? greater(value, equation.add(value, reader.rate))
                              : value + 1.0 / reader.rate;
      equation.terms |= 1U << reader.term;
      queue_.push({rank_of(root), reader.slot});
    }
  }

  const Graph<T>& graph_;
  double* values_;
  Readers<T> readers_;
  Array<Equation, 1> equations_;
  RisingQueue queue_;
};

}  // namespace

template <Real T>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes in a template.
void solve(const CpuBackend& cpu, const Graph<T>& graph, double* values) {
  March<T>(cpu, graph, values).run(cpu);
}

template void solve(const CpuBackend&, const Graph<float>&, double*);
template void solve(const CpuBackend&, const Graph<double>&, double*);

}  // namespace zono::geodesic
