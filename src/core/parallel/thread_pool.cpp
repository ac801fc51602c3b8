#include "core/parallel/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "core/math/integers.hpp"
#include "core/runtime/control_groups.hpp"
#include "core/runtime/process.hpp"
#include "zono/context.hpp"

namespace zono {
namespace {

/// GCC may leave wide vectors in their registers when it returns. Until they are cleared, all
/// scalar arithmetic on that thread takes about a fifth longer, the caller's too.
void clear_wide_registers() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) {
    asm volatile("vzeroupper");
  }
#endif
}

constexpr int kMaxThreads = 1024;

/// Loops follow one another closely, and waking a sleeping thread takes longer than many of them.
constexpr std::chrono::microseconds kSpinTime{200};

int default_thread_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  long count = setting == nullptr ? 0 : std::strtol(setting, nullptr, 10);
  if (count < 1) {
    cpu_set_t cores;
    const bool known = sched_getaffinity(0, sizeof(cores), &cores) == 0;
    count = known ? CPU_COUNT(&cores) : long{std::thread::hardware_concurrency()};
    count = std::lround(std::min<double>(count, std::ceil(cpu_quota())));
  }
  return static_cast<int>(std::clamp<long>(count, 1, kMaxThreads));
}

/// Zero until it is first needed.
std::atomic<int> thread_count{0};

/// Each thread starts on a share of consecutive tasks, and then helps with the others. So in loop
/// after loop it meets the same data, which its cache still holds.
class Job {
 public:
  Job(index_t count, int shares, const std::function<void(index_t)>& task)
      : share_count_(std::min(shares, kMostShares)), task_(task) {
    for (int k = 0; k < share_count_; ++k) {
      shares_[k].next = ceil_div<index_t>(count * k, share_count_);
      shares_[k].end = ceil_div<index_t>(count * (k + 1), share_count_);
    }
  }

  void work(index_t rank, const std::function<void()>& poll) noexcept {
    try {
      for (int k = 0; k < share_count_; ++k) {
        Share& share = shares_[(rank + k) % share_count_];
        for (index_t i = share.take(); i < share.end && !failed_; i = share.take()) {
          task_(i);
          clear_wide_registers();
          poll();
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) {
        failure_ = std::current_exception();
      }
    }
  }

  void rethrow_failure() const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  static constexpr int kMostShares = 64;

  struct alignas(64) Share {
    index_t next;
    index_t end;

    /// Looks first, which spares the line of a finished share a trip to every core.
    index_t take() {
      const std::atomic_ref counter(next);
      return counter < end ? counter++ : end;
    }
  };

  std::array<Share, kMostShares> shares_;
  int share_count_;
  const std::function<void(index_t)>& task_;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

class Pool {
 public:
  /// A forked child has the parent's pool without its threads, perhaps with a lock held, so it
  /// makes its own. No pool is ever destroyed, which keeps exit prompt.
  static Pool& of_this_process() {
    static std::atomic<Pool*> current{nullptr};
    Pool* pool = current;
    while (pool == nullptr || pool->process_ != this_process()) {
      auto fresh = std::make_unique<Pool>();
      if (current.compare_exchange_strong(pool, fresh.get())) {
        pool = fresh.release();
      }
    }
    return *pool;
  }

  void run(Job& job, const std::function<void()>& poll) noexcept {
    if (busy_.exchange(true)) {
      job.work(0, poll);
      return;
    }
    resize(num_threads() - 1);
    job_ = &job;
    wake_workers();
    job.work(0, poll);
    // A worker counts itself before it looks for the job, so none can still find it after this.
    job_ = nullptr;
    while (working_ != 0) {
      std::this_thread::yield();
    }
    busy_ = false;
  }

 private:
  void resize(int size) {
    size_ = size;
    if (std::ssize(workers_) > size) {
      wake_workers();
      workers_.resize(size);
    }
    try {
      while (std::ssize(workers_) < size) {
        workers_.emplace_back([this, rank = std::ssize(workers_)] { serve(rank); });
      }
    } catch (const std::system_error&) {
      size_ = static_cast<int>(workers_.size());  // The system allows no more threads.
    }
  }

  void wake_workers() {
    {
      const std::scoped_lock lock(mutex_);
      ++round_;
    }
    wake_.notify_all();
  }

  void serve(index_t rank) {
    const std::function<void()> no_poll = [] {};
    for (std::uint64_t round = round_; rank < size_; round = next_round(round)) {
      ++working_;
      if (Job* job = job_) {
        job->work(rank + 1, no_poll);
      }
      --working_;
    }
  }

  std::uint64_t next_round(std::uint64_t round) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (round_ == round && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    if (round_ == round) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return round_ != round; });
    }
    return round_;
  }

  pid_t process_ = this_process();
  std::vector<std::jthread> workers_;
  std::atomic<int> size_{0};
  std::atomic<bool> busy_{false};
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> working_{0};
  std::atomic<std::uint64_t> round_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace

int num_threads() {
  if (thread_count == 0) {
    int unset = 0;
    thread_count.compare_exchange_strong(unset, default_thread_count());
  }
  return thread_count;
}

void set_num_threads(index_t count) {
  if (count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("the number of threads n must be from 1 to " +
                                std::to_string(kMaxThreads) + ", not " + std::to_string(count));
  }
  thread_count = static_cast<int>(count);
}

void run_tasks(index_t count, const std::function<void(index_t)>& task,
               const std::function<void()>& poll) {
  if (count == 1) {
    task(0);
    clear_wide_registers();
    poll();
  } else if (count > 1) {
    Job job(count, static_cast<int>(std::min<index_t>(count, num_threads())), task);
    Pool::of_this_process().run(job, poll);
    job.rethrow_failure();
  }
}

}  // namespace zono
