// A traced objective on the host. Each thread keeps a block of problems in progress, so that the
// points which they want fill the interpreter's lanes.

#include <algorithm>
#include <limits>
#include <utility>

#include "optimize/model/cpu/interpreter.hpp"
#include "optimize/traced.hpp"

namespace zono::optimize {
namespace {

template <Real T>
using OneSolver = typename Solver<T>::zono_Solver;

/// Collects points, and gives the solvers their values once the lanes are full.
template <Real T>
class Evaluator {
 public:
  using S = Solver<T>;

  Evaluator(const CpuBackend& cpu, const Code& code, const T* constants, const Job<T>& job)
      : interpreter_(cpu, code, false), job_(job), points_(interpreter_.rows() * job.settings.n) {
    interpreter_.load(0, Source::kConstants, constants);
    interpreter_.load(0, Source::kShared, job.shared);
    interpreter_.borrow(Source::kParameters, points_.data());
    waiting_.reserve(interpreter_.rows());
  }

  ZONO_FLATTENED void add_request(OneSolver<T>& solver) {
    for (int point = solver.now.next_point; point < solver.now.end_point; ++point) {
      if (!S::zono_wants(&solver, point)) {
        continue;
      }
      const int row = static_cast<int>(waiting_.size());
      if (!write_point(solver, point, points_.data() + row)) {
        S::zono_store_value(&solver, point, std::numeric_limits<T>::infinity());
        continue;
      }
      interpreter_.load(row, Source::kOwn,
                        job_.data + index_t{solver.now.problem} * job_.settings.data_stride);
      waiting_.push_back(S::zono_vector(&solver, S::ZONO_VALUES) + point);
      ++solver.now.evaluations;
      if (row + 1 == interpreter_.rows()) {
        evaluate();
      }
    }
    solver.now.next_point = solver.now.end_point;
  }

  [[gnu::noinline]] void evaluate() {
    interpreter_.run(static_cast<int>(waiting_.size()));
    for (int row = 0; row < std::ssize(waiting_); ++row) {
      interpreter_.read(row, waiting_[row]);
      *waiting_[row] = S::zono_without_nan(*waiting_[row]);
    }
    waiting_.clear();
  }

 private:
  /// Returns whether all its variables are finite.
  bool write_point(const OneSolver<T>& solver, int point, T* x) const {
    const auto ray = S::zono_ray_to(&solver, point);
    const int rows = interpreter_.rows();
    const bool is_plain = ray.offset == 0 && solver.settings.is_bounded == 0 &&
                          solver.settings.method != S::ZONO_BRENT;
    bool is_finite = true;
    const auto write = [&](const auto& variable) {
      for (int i = 0; i < solver.settings.n; ++i) {
        x[i * rows] = variable(&solver, ray, i);
        is_finite &= S::zono_is_finite(x[i * rows]);
      }
    };
    is_plain ? write(S::zono_along) : write(S::zono_variable);
    return is_finite;
  }

  Interpreter<T> interpreter_;
  const Job<T>& job_;
  std::vector<T> points_;

  /// Where each row's value goes.
  std::vector<T*> waiting_;
};

template <Real T>
class InterpretedWorkers : public Workers<T> {
 public:
  using Counters = typename Workers<T>::Counters;
  using S = Solver<T>;

  InterpretedWorkers(std::shared_ptr<const TracedObjective> objective, std::vector<T> constants,
                     const Task<T>& task)
      : objective_(std::move(objective)),
        constants_(std::move(constants)),
        block_size_(std::clamp<index_t>(task.extents.problems / 4 / num_threads(), 1,
                                        ceil_div<index_t>(256, task.extents.variables))) {
    this->plan(task.job.settings, 1, 1);
    if (task.job.settings.pause_at < std::numeric_limits<index_t>::max()) {
      const index_t size = S::zono_workspace_size(&task.job.settings);
      require_room(static_cast<double>(task.extents.problems) *
                   (sizeof(OneSolver<T>) + size * sizeof(T)));
      paused_.resize(ceil_div(task.extents.problems, block_size_));
    }
  }

 protected:
  Counters launch(const Backend& backend, Job<T>& job) override {
    const auto& cpu = static_cast<const CpuBackend&>(backend);
    cpu.parallel_for(job.settings.problems, block_size_, [&](index_t begin, index_t end) {
      Block fresh;
      Block& block = paused_.empty() ? fresh : paused_[begin / block_size_];
      if (job.settings.is_resumed == 0) {
        start(cpu, job, begin, end, block);
      }
      run(cpu, job, block.solvers);
    });
    Counters counters{};
    for (const Block& block : paused_) {
      counters[S::ZONO_PAUSED_SLOTS] += block.solvers.size();
    }
    return counters;
  }

 private:
  struct Block {
    /// Those that have not finished.
    std::vector<OneSolver<T>> solvers;

    Array<T, 1> workspaces;
  };

  static void start(const CpuBackend& cpu, const Job<T>& job, index_t begin, index_t end,
                    Block& block) {
    const index_t size = S::zono_workspace_size(&job.settings);
    block.workspaces = cpu.allocate<T>((end - begin) * size);
    for (index_t problem = begin; problem < end; ++problem) {
      T* workspace = block.workspaces.data() + (problem - begin) * size;
      block.solvers.push_back({job.settings, {}, S::zono_in_one_piece(&job.settings, workspace)});
      S::zono_begin(&block.solvers.back(), &job, static_cast<unsigned>(problem));
    }
  }

  /// Goes on to a request for values, unless the problem finishes or pauses before.
  ZONO_FLATTENED static void advance(OneSolver<T>& solver, const Job<T>& job) {
    while (S::zono_is_busy(&solver) && solver.now.next_point >= solver.now.end_point) {
      S::zono_advance(&solver, &job);
    }
  }

  void run(const CpuBackend& cpu, const Job<T>& job, std::vector<OneSolver<T>>& solvers) const {
    Evaluator<T> evaluator(cpu, objective_->code, constants_.data(), job);
    std::vector<OneSolver<T>*> busy;
    for (OneSolver<T>& solver : solvers) {
      solver.settings.pause_at = job.settings.pause_at;
      busy.push_back(&solver);
    }
    while (!busy.empty()) {
      for (OneSolver<T>*& solver : busy) {
        advance(*solver, job);
        if (S::zono_is_busy(solver)) {
          evaluator.add_request(*solver);
        } else {
          solver = nullptr;
        }
      }
      evaluator.evaluate();
      std::erase(busy, nullptr);
      cpu.poll();
    }
    std::erase_if(solvers, [](const auto& solver) { return !S::zono_is_in_progress(&solver); });
  }

  std::shared_ptr<const TracedObjective> objective_;
  std::vector<T> constants_;
  index_t block_size_;

  /// All blocks, if problems can pause.
  std::vector<Block> paused_;
};

}  // namespace

template <Real T>
std::unique_ptr<Workers<T>> interpret(std::shared_ptr<const TracedObjective> objective,
                                      std::vector<T> constants, const Task<T>& task) {
  return std::make_unique<InterpretedWorkers<T>>(std::move(objective), std::move(constants), task);
}

template decltype(interpret<float>) interpret<float>;
template decltype(interpret<double>) interpret<double>;

}  // namespace zono::optimize
