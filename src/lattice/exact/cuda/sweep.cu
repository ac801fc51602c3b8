// Sweeps on a GPU. Arithmetic sets the time of all pairs, provided that each number which the cache
// broadcasts to a warp serves two points of every thread.

#include "core/cuda/launch.cuh"
#include "core/cuda/slices.hpp"
#include "core/cuda/warp.cuh"
#include "core/math/pack.hpp"
#include "lattice/exact/sweep.hpp"

namespace zono::lattice::exact {
namespace {

#include "lattice/exact/collectors_inl.hpp"
#include "lattice/exact/neighbours_inl.hpp"

constexpr int kThreads = 128;

template <Real T, int kLanes>
struct ThreadLanes {
  static constexpr int kCount = kLanes;
  [[maybe_unused]] static constexpr int kNeighbours = 64 / sizeof(T);

  struct Vector : Pack<T, kCount> {
    ZONO_INLINE Vector operator+(const Vector& other) const {
      return make([&](int i) { return this->lanes[i] + other.lanes[i]; });
    }
    ZONO_INLINE Vector operator-(const Vector& other) const {
      return make([&](int i) { return this->lanes[i] - other.lanes[i]; });
    }
    ZONO_INLINE Vector operator*(const Vector& other) const {
      return make([&](int i) { return this->lanes[i] * other.lanes[i]; });
    }
  };

  template <class Lane>
  ZONO_INLINE static Vector make(const Lane& lane) {
    Vector made;
    each<kCount>([&](int i) { made.lanes[i] = lane(i); });
    return made;
  }

  ZONO_INLINE static Vector all(T number) {
    return make([=](int) { return number; });
  }

  ZONO_INLINE static Vector load(const T* from) { return {Pack<T, kCount>::load(from)}; }

  ZONO_INLINE static Vector multiply_add(const Vector& a, const Vector& b, const Vector& c) {
    return make([&](int i) { return zono::multiply_add(a.lanes[i], b.lanes[i], c.lanes[i]); });
  }

  ZONO_INLINE static Vector greater(const Vector& a, const Vector& b) {
    return make([&](int i) { return zono::greater(a.lanes[i], b.lanes[i]); });
  }

  ZONO_INLINE static Vector exp2(const Vector& x) {
    return make([&](int i) { return quick_exp2(x.lanes[i]); });
  }

  ZONO_INLINE static bool any_above(const Vector& a, const Vector& b) {
    bool is_above = false;
    each<kCount>([&](int i) { is_above |= a.lanes[i] > b.lanes[i]; });
    return is_above;
  }

  ZONO_INLINE static bool any_in_group(bool condition) {
#ifdef __CUDA_ARCH__
    condition = __any_sync(kWholeWarp, condition) != 0;
#endif
    return condition;
  }

  ZONO_INLINE static std::array<T, kCount> numbers(const Vector& vector) { return vector.lanes; }

  /// No other thread adds there, but an atomic is not waited for.
  ZONO_INLINE static void deposit(const Vector& amounts, int /*count*/, double* sums) {
    each<kCount>([&](int i) { zono::deposit(sums[i], amounts.lanes[i]); });
  }
};

struct NoPace {
  ZONO_INLINE void operator()() const {}
};

template <Real T, Task kTask>
__global__ __launch_bounds__(kThreads) void window_kernel(Predecessor predecessor, index_t first,
                                                          const __grid_constant__ Sweep<T> sweep,
                                                          const __grid_constant__ Window window,
                                                          const T* scales) {
  predecessor.await();
  const index_t pixel = first + thread_index();
  const index_t row = pixel / window.extents[0];
  if (row < window.items * window.rows()) {
    sweep_window<ThreadLanes<T, 1>, kTask>(sweep, window, scales, row,
                                           pixel - row * window.extents[0], NoPace());
  }
}

constexpr int kPointsOfThread = Pairs<float>::kGroup / kWarpSize;

template <Real T, Task kTask>
__global__ __launch_bounds__(kThreads) void pairs_kernel(Predecessor predecessor, index_t first,
                                                         const __grid_constant__ Sweep<T> sweep,
                                                         const __grid_constant__ Pairs<T> pairs) {
  predecessor.await();
  const index_t places = pairs.items * pairs.own_places;
  const index_t task = (first + thread_index()) * kPointsOfThread;
  const index_t part = task / places;
  if (part < pairs.parts) {
    sweep_pairs<ThreadLanes<T, kPointsOfThread>, kTask>(sweep, pairs, part, task - part * places,
                                                        NoPace());
  }
}

}  // namespace

template <Real T>
void run(const CudaBackend& gpu, const Sweep<T>& sweep, const Window& window, const T* scales) {
  constexpr std::array kKernels = {window_kernel<T, Task::kPeaks>, window_kernel<T, Task::kSums>,
                                   window_kernel<T, Task::kSlopes>};
  // One thread must not take so long over a large window that an interrupt waits for it.
  constexpr double kMostCostOfThread = 5e6;
  // Each pair has loads of its own, which take longer than its arithmetic.
  const double cost = 3 * window.size() * sweep.cost_of_pair();
  const index_t radius = window.radii[window.axes - 1];
  const double share = std::min(kMostCostOfThread / cost, 1.0);
  const auto step = static_cast<index_t>(std::ceil(share * static_cast<double>(2 * radius + 1)));
  Window part = window;
  for (part.first_offset = -radius; part.first_offset <= radius; part.first_offset += step) {
    if (part.continues()) {
      wait_and_poll(gpu);
    }
    part.last_offset = part.first_offset + step - 1;
    in_slices(gpu, ceil_div<index_t>(window.pixels(), kThreads), kThreads * share * cost,
              [&](index_t first, index_t blocks) {
                launch(gpu, "exact.window", kKernels[static_cast<int>(sweep.task)],
                       {blocks, kThreads}, first * kThreads, sweep, part, scales);
              });
  }
}

template <Real T>
void run(const CudaBackend& gpu, const Sweep<T>& sweep, const Pairs<T>& pairs) {
  constexpr std::array kKernels = {pairs_kernel<T, Task::kPeaks>, pairs_kernel<T, Task::kSums>,
                                   pairs_kernel<T, Task::kSlopes>};
  constexpr index_t kPointsOfBlock = kThreads * kPointsOfThread;
  const double cost = kPointsOfBlock * pairs.places_in_part() * sweep.cost_of_pair();
  in_slices(gpu, ceil_div(pairs.parts * pairs.items * pairs.own_places, kPointsOfBlock), cost,
            [&](index_t first, index_t blocks) {
              launch(gpu, "exact.pairs", kKernels[static_cast<int>(sweep.task)], {blocks, kThreads},
                     first * kThreads, sweep, pairs);
            });
}

template void run(const CudaBackend&, const Sweep<float>&, const Window&, const float*);
template void run(const CudaBackend&, const Sweep<double>&, const Window&, const double*);
template void run(const CudaBackend&, const Sweep<float>&, const Pairs<float>&);
template void run(const CudaBackend&, const Sweep<double>&, const Pairs<double>&);

}  // namespace zono::lattice::exact
