// A compiled solver on a GPU of NVIDIA's: how many lanes share a problem, and what they keep in
// shared memory.

#include <bit>

#include "core/cuda_device.hpp"
#include "optimize/compiled/cache.hpp"
#include "optimize/compiled/nvrtc.hpp"
#include "optimize/compiled/source.hpp"
#include "optimize/compiled/workers.hpp"

namespace zono::optimize {
namespace {

constexpr int kWarpSize = 32;

/// About 50 ms.
constexpr int kCyclesPerLaunch = 80'000'000;

/// Beyond this many variables, points in local memory would make the driver reserve gigabytes.
constexpr int kMostLocalVariables = 256;

int attribute(const CudaBackend& gpu, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, gpu.context().device.cuda_index()), "asking a GPU");
  return value;
}

/// It does not depend on the number of problems, so one compilation serves any batch.
struct Geometry {
  int lanes;
  int threads;
  bool stages_points = false;
  bool spills_points = false;
  bool stages_workspace = false;
  bool stages_data = false;
  index_t shared_bytes = 0;

  int teams() const { return threads / lanes; }
};

/// A lane for each line search, or for BFGS for a few probes. With many variables a problem has a
/// lane for each point of a request, so that even one problem alone is fast.
int lanes_for(unsigned n, Method method) {
  const bool is_searching = method == Method::kChazanMiranker;
  if (n >= 16) {
    return static_cast<int>(std::min(std::bit_ceil((is_searching ? 3 : 2) * n), 128U));
  }
  return n <= 4 && !is_searching ? 1 : static_cast<int>(std::bit_ceil(n));
}

template <Real T>
Geometry geometry_for(const CudaBackend& gpu, const Task<T>& task) {
  const Settings<T>& settings = task.job.settings;
  const int lanes = lanes_for(settings.n, static_cast<Method>(settings.method));
  Geometry geometry = {.lanes = lanes, .threads = std::max(lanes, 2 * kWarpSize)};
  const index_t room = attribute(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin) - 1024;
  const auto fits = [&](index_t numbers, index_t limit) {
    const index_t total = geometry.shared_bytes + numbers * index_t{sizeof(T)};
    geometry.shared_bytes = total <= limit ? total : geometry.shared_bytes;
    return total <= limit;
  };
  // A few variables stay in registers.
  geometry.stages_points = settings.n >= 16 && fits(geometry.threads * (settings.n | 1), room);
  geometry.spills_points = !geometry.stages_points && settings.n > kMostLocalVariables;
  geometry.stages_workspace =
      fits(index_t{geometry.teams()} * Solver<T>::zono_workspace_size(&settings), room);
  // More data would leave room for too few blocks.
  geometry.stages_data =
      task.extents.data > 0 && fits(geometry.teams() * (task.extents.data | 1), room / 4);
  return geometry;
}

struct Unload {
  void operator()(cudaLibrary_t library) const {
    if (!forked_after_cuda_started()) {
      cudaLibraryUnload(library);
    }
  }
};

struct CudaProgram : Program {
  std::unique_ptr<std::remove_pointer_t<cudaLibrary_t>, Unload> library;
  cudaKernel_t kernel = nullptr;
  int resident_blocks = 0;

  CudaProgram(const CudaBackend& gpu, const std::string& text, const Geometry& geometry) {
    const int capability = 10 * attribute(gpu, cudaDevAttrComputeCapabilityMajor) +
                           attribute(gpu, cudaDevAttrComputeCapabilityMinor);
    code_ = cached_on_disk(concatenate("sm_", capability, '\n', text),
                           [&] { return compile_with_nvrtc(text, capability); });
    constexpr const char* kAction = "loading the compiled objective";
    cudaLibrary_t loaded = nullptr;
    check(cudaLibraryLoadData(&loaded, code_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          kAction);
    library.reset(loaded);
    check(cudaLibraryGetKernel(&kernel, loaded, "zono_entry"), kAction);
    check(cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          static_cast<int>(geometry.shared_bytes),
                                          gpu.context().device.cuda_index()),
          kAction);
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident_blocks, kernel, geometry.threads,
                                                        geometry.shared_bytes),
          kAction);
    resident_blocks = std::max(resident_blocks, 1) * gpu.multiprocessors();
  }

 private:
  /// The driver may read it as late as the first launch.
  std::string code_;
};

template <Real T>
class CudaWorkers : public Workers<T> {
 public:
  using Counters = typename Workers<T>::Counters;

  CudaWorkers(const CudaBackend& gpu, const Objective& objective, const Task<T>& task)
      : geometry_(geometry_for(gpu, task)) {
    const Settings<T>& settings = task.job.settings;
    const int teams_in_warp = std::max(kWarpSize / geometry_.lanes, 1);
    Recipe recipe = recipe_for(Dialect::kCuda, objective, task);
    recipe.define("ZONO_LANES", geometry_.lanes);
    recipe.define("ZONO_THREADS", geometry_.threads);
    recipe.define("ZONO_QUORUM", std::max(teams_in_warp * 3 / 8, 1));
    recipe.define("ZONO_STAGES_POINTS", index_t{geometry_.stages_points});
    recipe.define("ZONO_SPILLS_POINTS", index_t{geometry_.spills_points});
    recipe.define("ZONO_STAGES_WORKSPACE", index_t{geometry_.stages_workspace});
    recipe.define("ZONO_STAGES_DATA", index_t{geometry_.stages_data});
    program_ = std::static_pointer_cast<const CudaProgram>(cached_in_memory(
        gpu.context().device.name() + recipe.key(),
        [&] { return std::make_shared<CudaProgram>(gpu, recipe.text(), geometry_); }));

    this->plan(settings, index_t{program_->resident_blocks} * geometry_.teams(), 1);
    this->fix_budget(kCyclesPerLaunch);
    const index_t spilled =
        geometry_.spills_points ? this->slots() * geometry_.lanes * settings.n : 0;
    workspaces_ = gpu.allocate<T>(this->workspace_numbers(settings) + spilled);
    progress_ = gpu.allocate<Progress<T>>(this->slots());
    counters_ = zeros<Counters>(gpu, 1);
  }

 protected:
  Counters launch(const Backend& backend, Job<T>& job) override {
    const auto& gpu = static_cast<const CudaBackend&>(backend);
    job.progress = progress_.data();
    job.workspaces = workspaces_.data();
    job.counters = reinterpret_cast<unsigned*>(counters_.data());
    if (job.settings.is_resumed != 0) {
      gpu.zero(job.counters + Solver<T>::ZONO_BUSY_SLOTS, sizeof(Counters) - sizeof(unsigned));
    }
    void* argument = &job;
    const auto blocks = static_cast<unsigned>(ceil_div<index_t>(this->slots(), geometry_.teams()));
    check(cudaLaunchKernel(program_->kernel, blocks, geometry_.threads, &argument,
                           geometry_.shared_bytes, static_cast<cudaStream_t>(gpu.context().stream)),
          "launching the solver");
    return fetch(gpu, counters_.data());
  }

 private:
  Geometry geometry_;
  std::shared_ptr<const CudaProgram> program_;
  Array<Progress<T>, 1> progress_;
  Array<T, 1> workspaces_;
  Array<Counters, 1> counters_;
};

}  // namespace

template <Real T>
std::unique_ptr<Workers<T>> hire(const CudaBackend& gpu, const Objective& objective,
                                 const Task<T>& task, std::optional<int> opencl_device) {
  if (opencl_device) {
    throw_invalid("OpenCL takes its arrays from the host, not from ", gpu.context().device.name());
  }
  return std::make_unique<CudaWorkers<T>>(gpu, objective, task);
}

template std::unique_ptr<Workers<float>> hire(const CudaBackend&, const Objective&,
                                              const Task<float>&, std::optional<int>);
template std::unique_ptr<Workers<double>> hire(const CudaBackend&, const Objective&,
                                               const Task<double>&, std::optional<int>);

}  // namespace zono::optimize
