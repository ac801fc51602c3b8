#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <memory>
#include <optional>

#include "optimize/task.hpp"

namespace zono::optimize {

/// A compiled solver on its device, with the slots in which it keeps problems in progress.
template <Real T>
class Workers {
 public:
  Workers() = default;
  virtual ~Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Launches until all problems have finished or paused, and returns how many have paused. The
  /// back end is of the kind that they were compiled for.
  index_t work(const Backend& backend, Job<T>& job) {
    using S = Solver<T>;
    job.settings.slots = slots_;
    job.settings.share = share_;
    Counters counters{};
    for (bool is_busy = slots_ > 0; is_busy; is_busy = counters[S::ZONO_BUSY_SLOTS] > 0) {
      job.settings.budget = budget_;
      const auto start = Clock::now();
      counters = launch(backend, job);
      adapt_budget(Clock::now() - start);
      job.settings.is_resumed = 1;
      backend.poll();
    }
    collect();
    return counters[S::ZONO_PAUSED_SLOTS];
  }

 protected:
  using Clock = std::chrono::steady_clock;
  using Counters = std::array<unsigned, Solver<T>::ZONO_COUNTERS>;

  /// Clears the counters but that of the queue, runs each slot once, and returns them.
  virtual Counters launch(const Backend& backend, Job<T>& job) = 0;

  /// Brings the results to the job's outputs, if they are not there already.
  virtual void collect() {}

  /// Chooses the slots for a device that runs `at_once`, and takes up to `most_share` problems from
  /// the queue at a time. Problems that can pause need a slot each.
  void plan(const Settings<T>& settings, index_t at_once, index_t most_share) {
    constexpr index_t kMostBytes = index_t{2} << 30;
    const index_t bytes = Solver<T>::zono_workspace_size(&settings) * index_t{sizeof(T)};
    const index_t count = settings.problems;
    const bool can_pause = settings.pause_at < std::numeric_limits<index_t>::max();
    const index_t slots = can_pause ? count : std::min({count, at_once, kMostBytes / bytes});
    slots_ = static_cast<unsigned>(slots);
    share_ = slots == count ? 0 : std::clamp<index_t>(count / slots / 64, 1, most_share);
  }

  /// For a device with a clock of its own.
  void fix_budget(int budget) {
    budget_ = budget;
    is_budget_fixed_ = true;
  }

  index_t slots() const { return slots_; }

  index_t workspace_numbers(const Settings<T>& settings) const {
    return slots() * Solver<T>::zono_workspace_size(&settings);
  }

 private:
  /// An evaluation may take any time, so launches start with one and grow until they are long.
  void adapt_budget(Clock::duration taken) {
    using std::chrono_literals::operator""ms;
    if (!is_budget_fixed_ && taken < 15ms) {
      budget_ = std::min(4 * budget_, 1 << 22);
    } else if (!is_budget_fixed_ && taken > 120ms) {
      budget_ = std::max(budget_ / 2, 1);
    }
  }

  unsigned slots_ = 0;
  unsigned share_ = 0;
  int budget_ = 1;
  bool is_budget_fixed_ = false;
};

/// Compiles the objective, unless it is cached, and makes the slots. On the host it takes the
/// system's compiler, or failing that an OpenCL device that is a CPU.
template <Real T>
std::unique_ptr<Workers<T>> compile(const CpuBackend& cpu, const Objective& objective,
                                    const Task<T>& task, std::optional<int> opencl_device);
template <Real T>
std::unique_ptr<Workers<T>> compile(const CudaBackend& gpu, const Objective& objective,
                                    const Task<T>& task, std::optional<int> opencl_device);

template <Real T>
std::unique_ptr<Workers<T>> compile_for_opencl(const Objective& objective, const Task<T>& task,
                                               int device);

}  // namespace zono::optimize
