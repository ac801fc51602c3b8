// Fast marching: points become final in the order of their values, and each then adds one term to
// the equations of the points that read it.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "geodesic/graph.hpp"
#include "geodesic/queue.hpp"

namespace zono::geodesic {
namespace {

/// The graph reversed: the terms that end at each slot.
struct Readers {
  Array<std::uint64_t, 1> starts;
  Array<Slot, 1> slots;
  Array<std::uint8_t, 1> terms;
};

template <Real T>
Readers find_readers(const CpuBackend& cpu, const Graph<T>& graph) {
  const auto for_each_end = [&](const auto& body) {
    const auto visit_row = [&](index_t row) {
      const auto first_slot = static_cast<Slot>(row / graph.terms * kTileSize);
      const auto term = static_cast<std::uint8_t>(row % graph.terms);
      for (Slot place = 0; place < kTileSize; ++place) {
        for (const Slot end : graph.ends.data()[row * kTileSize + place].slots) {
          if (end != kNoSlot) {
            body(end, first_slot + place, term);
          }
        }
      }
    };
    for_each(cpu, "geodesic.readers", graph.ends.size() / kTileSize, visit_row, kTileSize);
  };
  const index_t slots = graph.grid.slots();
  auto starts = zeros<std::uint64_t>(cpu, slots + 1);
  for_each_end([&](Slot end, Slot, int) { atomic_add(starts.data()[end], std::uint64_t{1}); });
  std::inclusive_scan(starts.data(), starts.data() + slots + 1, starts.data());

  const auto total = static_cast<index_t>(starts.data()[slots]);
  Readers readers{std::move(starts), cpu.allocate<Slot>(total), cpu.allocate<std::uint8_t>(total)};
  // Each list fills from its end, which leaves its start behind.
  for_each_end([&](Slot end, Slot reader, std::uint8_t term) {
    const std::uint64_t place = atomic_add(readers.starts.data()[end], ~std::uint64_t{0}) - 1;
    readers.slots.data()[place] = reader;
    readers.terms.data()[place] = term;
  });
  return readers;
}

/// The terms that a point has so far, as ((u - mean) / length)^2 + spread = 1. In this form nothing
/// cancels or overflows, however unequal the rates.
struct Equation {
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
      if (values_[slot] != kUnreached && starts()[slot] < starts()[slot + 1]) {
        queue_.push(rank_of(values_[slot]), slot);
      }
    }
    for (index_t step = 0; !queue_.is_empty(); ++step) {
      // A point is queued again each time that its value falls.
      const Slot slot = queue_.pop();
      if (std::exchange(equations_.data()[slot].terms, Equation::kFinal) != Equation::kFinal) {
        for (std::uint64_t i = starts()[slot]; i < starts()[slot + 1]; ++i) {
          offer(readers_.slots.data()[i], readers_.terms.data()[i], values_[slot]);
        }
      }
      if (step % kStepsPerPoll == 0) {
        cpu.poll();
      }
    }
  }

 private:
  const std::uint64_t* starts() const { return readers_.starts.data(); }

  void offer(Slot slot, int term, double value) {
    Equation& equation = equations_.data()[slot];
    if ((equation.terms >> term & 1) != 0) {
      return;
    }
    const double rate = graph_.rates.data()[place_of_term(slot, term, graph_.terms)];
    const double root = graph_.scheme == Scheme::kUpwind ? greater(value, equation.add(value, rate))
                                                         : value + 1 / rate;
    equation.terms |= 1U << term;
    if (root < values_[slot]) {
      values_[slot] = root;
      queue_.push(rank_of(root), slot);
    }
  }

  const Graph<T>& graph_;
  double* values_;
  Readers readers_;
  Array<Equation, 1> equations_;
  RisingQueue queue_;
};

}  // namespace

template <Real T>
void solve(const CpuBackend& cpu, const Graph<T>& graph, double* values) {
  March<T>(cpu, graph, values).run(cpu);
}

template void solve(const CpuBackend&, const Graph<float>&, double*);
template void solve(const CpuBackend&, const Graph<double>&, double*);

}  // namespace zono::geodesic
