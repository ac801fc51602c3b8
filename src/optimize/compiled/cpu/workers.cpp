// A compiled solver on the host's threads.

#include <utility>

#include "optimize/compiled/cpu/compiler.hpp"
#include "optimize/compiled/opencl/device.hpp"
#include "optimize/compiled/source.hpp"
#include "optimize/compiled/workers.hpp"

namespace zono::optimize {
namespace {

template <Real T>
class HostWorkers : public Workers<T> {
 public:
  using Counters = typename Workers<T>::Counters;

  HostWorkers(const CpuBackend& cpu, const Objective& objective, const Task<T>& task) {
    const Recipe recipe = recipe_for(Dialect::kHost, objective, task);
    const HostCompiler compiler = find_host_compiler();
    const auto compile = [&] { return std::make_shared<HostProgram>(compiler, recipe.text()); };
    program_ = std::static_pointer_cast<const HostProgram>(
        cached_in_memory(compiler.identity + recipe.key(), compile));
    this->plan(task.job.settings, num_threads(), kMostShare);
    progress_ = cpu.allocate<Progress<T>>(this->slots());
    workspaces_ = cpu.allocate<T>(this->workspace_numbers(task.job.settings));
  }

 protected:
  Counters launch(const Backend& backend, Job<T>& job) override {
    counters_ = {counters_[Solver<T>::ZONO_QUEUE]};
    job.progress = progress_.data();
    job.workspaces = workspaces_.data();
    job.counters = counters_.data();
    const index_t grain = std::min(this->slots() / num_threads() / 8, kMostShare);
    static_cast<const CpuBackend&>(backend).parallel_for(
        this->slots(), grain, [&](index_t begin, index_t end) {
          for (index_t slot = begin; slot < end; ++slot) {
            program_->entry()(&job, static_cast<unsigned>(slot));
          }
        });
    return counters_;
  }

 private:
  static constexpr index_t kMostShare = 128;

  std::shared_ptr<const HostProgram> program_;
  Array<Progress<T>, 1> progress_;
  Array<T, 1> workspaces_;
  Counters counters_{};
};

}  // namespace

template <Real T>
std::unique_ptr<Workers<T>> compile(const CpuBackend& cpu, const Objective& objective,
                                    const Task<T>& task, std::optional<int> opencl_device) {
  if (opencl_device) {
    return compile_for_opencl(objective, task, *opencl_device);
  }
  try {
    return std::make_unique<HostWorkers<T>>(cpu, objective, task);
  } catch (const NoCompilerError&) {
    if (const std::optional<int> device = OpenclDevice::first_cpu()) {
      return compile_for_opencl(objective, task, *device);
    }
    throw;
  } catch (const CompileError&) {
    cpu.poll();  // Ctrl-C ends the compiler too.
    throw;
  }
}

template std::unique_ptr<Workers<float>> compile(const CpuBackend&, const Objective&,
                                                 const Task<float>&, std::optional<int>);
template std::unique_ptr<Workers<double>> compile(const CpuBackend&, const Objective&,
                                                  const Task<double>&, std::optional<int>);

}  // namespace zono::optimize
