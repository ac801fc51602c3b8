// Sweeps on the host, with a vector's lanes over adjacent own points.

#include "lattice/exact/sweep.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "core/math/pack.hpp"
#include "core/parallel/vectorised.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lattice/exact/cpu/sweep.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::lattice::exact::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "lattice/exact/collectors_inl.hpp"
#include "lattice/exact/cpu/exp2_inl.hpp"
#include "lattice/exact/neighbours_inl.hpp"

template <Real T>
struct HostLanes {
  using Tag = hn::CappedTag<T, Pairs<T>::kBlock>;
  using Vector = hn::Vec<Tag>;

  static constexpr int kCount = hn::MaxLanes(Tag());
  static constexpr int kNeighbours = 8;

  static HWY_INLINE Vector all(T number) { return hn::Set(Tag(), number); }
  static HWY_INLINE Vector load(const T* from) { return hn::LoadU(Tag(), from); }
  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
    return hn::MulAdd(a, b, c);
  }
  static HWY_INLINE Vector greater(Vector a, Vector b) { return hn::Max(a, b); }
  static HWY_INLINE Vector exp2(Vector x) { return quick_exp2(Tag(), x); }
  static HWY_INLINE bool any_above(Vector a, Vector b) { return !hn::AllFalse(Tag(), a > b); }
  static HWY_INLINE bool any_in_group(bool condition) { return condition; }

  static HWY_INLINE std::array<T, kCount> numbers(Vector vector) {
    std::array<T, kCount> numbers;
    hn::StoreU(vector, Tag(), numbers.data());
    return numbers;
  }

  static HWY_INLINE void deposit(Vector amounts, int count, double* sums) {
    const std::array<T, kCount> each_amount = numbers(amounts);
    if (count == kCount) {
      each<kCount>([&](int lane) { sums[lane] += each_amount[lane]; });
      return;
    }
    for (int lane = 0; lane < count; ++lane) {
      sums[lane] += each_amount[lane];
    }
  }
};

/// Reading the clock takes as long as a block.
class Pacer {
 public:
  explicit Pacer(const CpuBackend& cpu) : cpu_(cpu) {}

  void operator()() const {
    if (++calls_ == 0) {
      cpu_.poll();
    }
  }

 private:
  const CpuBackend& cpu_;
  mutable std::uint8_t calls_ = 0;
};

template <Real T, Task kTask>
HWY_FLATTEN void sweep_row(const Sweep<T>& sweep, const Window& window, const T* scales,
                           index_t row, index_t begin, index_t end, const Pacer& pace) {
  for (index_t column = begin; column < end; column += HostLanes<T>::kCount) {
    sweep_window<HostLanes<T>, kTask>(sweep, window, scales, row, column, pace);
  }
}

template <Real T, Task kTask>
HWY_FLATTEN void sweep_block(const Sweep<T>& sweep, const Pairs<T>& pairs, index_t part,
                             index_t first, const Pacer& pace) {
  for (index_t own = first; own < first + Pairs<T>::kBlock; own += HostLanes<T>::kCount) {
    sweep_pairs<HostLanes<T>, kTask>(sweep, pairs, part, own, pace);
  }
}

index_t grain_for(double cost) {
  constexpr double kCostPerTask = 1 << 20;
  return static_cast<index_t>(kCostPerTask / std::max(cost, 1.0));
}

template <Real T>
void run_window(const CpuBackend& cpu, const Sweep<T>& sweep, const Window& window,
                const T* scales) {
  constexpr index_t kStretch = 64;
  constexpr std::array kTasks = {sweep_row<T, Task::kPeaks>, sweep_row<T, Task::kSums>,
                                 sweep_row<T, Task::kSlopes>};
  const index_t width = window.extents[0];
  const index_t in_row = ceil_div(width, kStretch);
  const index_t grain = grain_for(kStretch * window.size() * sweep.cost_of_pair());
  cpu.parallel_for(window.items * window.rows() * in_row, grain, [&](index_t begin, index_t end) {
    const Pacer pace(cpu);
    for (index_t stretch = begin; stretch < end; ++stretch) {
      const index_t column = stretch % in_row * kStretch;
      kTasks[static_cast<int>(sweep.task)](sweep, window, scales, stretch / in_row, column,
                                           std::min(column + kStretch, width), pace);
    }
  });
}

template <Real T>
void run_pairs(const CpuBackend& cpu, const Sweep<T>& sweep, const Pairs<T>& pairs) {
  constexpr int kBlock = Pairs<T>::kBlock;
  constexpr std::array kTasks = {sweep_block<T, Task::kPeaks>, sweep_block<T, Task::kSums>,
                                 sweep_block<T, Task::kSlopes>};
  const index_t blocks = pairs.items * pairs.own_places / kBlock;
  const auto pairs_of_block = static_cast<double>(kBlock * pairs.places_in_part());
  const index_t grain = grain_for(pairs_of_block * sweep.cost_of_pair());
  cpu.parallel_for(pairs.parts * blocks, grain, [&](index_t begin, index_t end) {
    const Pacer pace(cpu);
    for (index_t task = begin; task < end; ++task) {
      kTasks[static_cast<int>(sweep.task)](sweep, pairs, task / blocks, task % blocks * kBlock,
                                           pace);
    }
  });
}

ZONO_INSTANTIATE_VECTORISED(run_window);
ZONO_INSTANTIATE_VECTORISED(run_pairs);

}  // namespace
}  // namespace zono::lattice::exact::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::lattice::exact {
namespace {

ZONO_DISPATCH_VECTORISED(run_window)
ZONO_DISPATCH_VECTORISED(run_pairs)

}  // namespace

template <Real T>
void run(const CpuBackend& cpu, const Sweep<T>& sweep, const Window& window, const T* scales) {
  run_window<T>(cpu, sweep, window, scales);
}

template <Real T>
void run(const CpuBackend& cpu, const Sweep<T>& sweep, const Pairs<T>& pairs) {
  run_pairs<T>(cpu, sweep, pairs);
}

template void run(const CpuBackend&, const Sweep<float>&, const Window&, const float*);
template void run(const CpuBackend&, const Sweep<double>&, const Window&, const double*);
template void run(const CpuBackend&, const Sweep<float>&, const Pairs<float>&);
template void run(const CpuBackend&, const Sweep<double>&, const Pairs<double>&);

}  // namespace zono::lattice::exact
#endif
