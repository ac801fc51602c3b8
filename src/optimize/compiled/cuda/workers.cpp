// A compiled solver on a GPU of NVIDIA's: how many lanes share a problem, and what they keep in
// shared memory.

#include <bit>

#include "core/math/integers.hpp"
#include "optimize/compiled/cuda/program.hpp"
#include "optimize/compiled/source.hpp"
#include "optimize/compiled/workers.hpp"

namespace zono::optimize {
namespace {

constexpr int kWarpSize = 32;

/// Up to so many, a problem always has one lane.
constexpr int kFewVariables = 4;

/// The block of lanes that hold their vectors. Smaller ones lose more shared memory to the driver.
constexpr int kHeldThreads = 128;

/// Beyond this many variables, points in local memory would make the driver reserve gigabytes.
constexpr int kMostLocalVariables = 256;

struct Geometry {
  int lanes;
  int threads;

  /// Of a problem.
  int blocks = 1;

  bool holds_vectors = false;
  bool stages_points = false;
  bool spills_points = false;
  bool stages_data = false;

  /// The numbers of a workspace that are in shared memory.
  index_t staged_size = 0;

  index_t shared_bytes = 0;

  int teams() const { return blocks * threads / lanes; }
};

/// One lane a problem takes the fewest instructions. With more than a few variables it needs
/// problems enough to fill the GPU, and shared memory for their axes and data.
template <Real T>
bool suits_one_lane(const CudaBackend& gpu, const Task<T>& task) {
  constexpr int kMostVariables = 8;
  constexpr index_t kMostBytes = 1200;
  constexpr index_t kLeastPerMultiprocessor = 256;
  const Settings<T>& settings = task.job.settings;
  const index_t bytes = (Solver<T>::zono_rest_size(&settings) + task.extents.data) * sizeof(T);
  return settings.n <= kFewVariables ||
         (settings.n <= kMostVariables && bytes <= kMostBytes &&
          kHeldThreads * bytes <= shared_room(gpu) &&
          settings.problems >= kLeastPerMultiprocessor * gpu.multiprocessors());
}

/// A lane for each line search, or for BFGS for a few probes. With many variables a problem has a
/// lane for each point of a request, so that even one problem alone is fast.
template <Real T>
int lanes_for(const CudaBackend& gpu, const Task<T>& task) {
  const unsigned n = task.job.settings.n;
  const bool is_searching = task.job.settings.method == Solver<T>::ZONO_CHAZAN_MIRANKER;
  if (n >= 16) {
    return static_cast<int>(std::min(std::bit_ceil((is_searching ? 3 : 2) * n), 128U));
  }
  return !is_searching && suits_one_lane(gpu, task) ? 1 : static_cast<int>(std::bit_ceil(n));
}

/// Where a block has no room for all the points of a request, idle multiprocessors can take some.
template <Real T>
int blocks_for(const CudaBackend& gpu, const Settings<T>& settings, const Geometry& geometry) {
  constexpr int kMostBlocks = 4;
  const int blocks = std::min(ceil_div(2 * settings.n, geometry.lanes), kMostBlocks);
  const bool can_spread = geometry.stages_points && geometry.staged_size == 0 &&
                          geometry.lanes == geometry.threads &&
                          attribute(gpu, cudaDevAttrClusterLaunch) != 0;
  return can_spread && 2 * index_t{settings.problems} * blocks <= gpu.multiprocessors() ? blocks
                                                                                        : 1;
}

template <Real T>
Geometry geometry_for(const CudaBackend& gpu, const Task<T>& task) {
  const Settings<T>& settings = task.job.settings;
  const int lanes = lanes_for(gpu, task);
  const index_t room = shared_room(gpu);
  const index_t rest = Solver<T>::zono_rest_size(&settings);
  const bool holds = lanes == 1 && kHeldThreads * rest * index_t{sizeof(T)} <= room;
  Geometry geometry = {.lanes = lanes,
                       .threads = holds ? kHeldThreads : std::max(lanes, 2 * kWarpSize),
                       .holds_vectors = holds};
  const auto fits = [&](index_t numbers, index_t limit) {
    const index_t total = geometry.shared_bytes + numbers * index_t{sizeof(T)};
    geometry.shared_bytes = total <= limit ? total : geometry.shared_bytes;
    return total <= limit;
  };
  // A few variables stay in registers.
  geometry.stages_points = settings.n >= 16 && fits(geometry.threads * (settings.n | 1), room);
  geometry.spills_points = !geometry.stages_points && settings.n > kMostLocalVariables;
  const index_t size = holds ? rest : Solver<T>::zono_workspace_size(&settings);
  geometry.staged_size = fits(geometry.teams() * size, room) ? size : 0;
  geometry.blocks = blocks_for<T>(gpu, settings, geometry);
  geometry.lanes *= geometry.blocks;
  // More data would leave room for too few blocks.
  const index_t data_room = std::min((holds ? geometry.shared_bytes : 0) + room / 4, room);
  geometry.stages_data = task.extents.data > 0 && geometry.blocks == 1 &&
                         fits(geometry.teams() * (task.extents.data | 1), data_room);
  return geometry;
}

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
    recipe.define("ZONO_IS_LONE_LANE",
                  index_t{geometry_.holds_vectors && settings.n > kFewVariables});
    recipe.define("ZONO_BLOCKS", geometry_.blocks);
    recipe.define("ZONO_THREADS", geometry_.threads);
    recipe.define("ZONO_QUORUM", std::max(teams_in_warp / 3, 1));
    recipe.define("ZONO_STAGES_POINTS", index_t{geometry_.stages_points});
    recipe.define("ZONO_SPILLS_POINTS", index_t{geometry_.spills_points});
    recipe.define("ZONO_STAGES_WORKSPACE", index_t{geometry_.staged_size > 0});
    recipe.define("ZONO_STAGED_SIZE", geometry_.staged_size);
    recipe.define("ZONO_HOLDS_VECTORS", index_t{geometry_.holds_vectors});
    recipe.define("ZONO_STAGES_DATA", index_t{geometry_.stages_data});
    program_ = std::static_pointer_cast<const CudaProgram>(
        cached_in_memory(gpu.context().device.name() + recipe.key(), [&] {
          return std::make_shared<CudaProgram>(gpu, recipe.text(), geometry_.threads,
                                               geometry_.shared_bytes, geometry_.blocks > 1);
        }));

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
    const auto blocks = static_cast<unsigned>(ceil_div<index_t>(this->slots(), geometry_.teams()) *
                                              geometry_.blocks);
    check(cudaLaunchKernel(program_->kernel, blocks, geometry_.threads, &argument,
                           geometry_.shared_bytes, gpu.queue()),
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
std::unique_ptr<Workers<T>> compile(const CudaBackend& gpu, const Objective& objective,
                                    const Task<T>& task, std::optional<int> opencl_device) {
  if (opencl_device) {
    throw_invalid("OpenCL takes its arrays from the host, not from ", gpu.context().device.name());
  }
  return std::make_unique<CudaWorkers<T>>(gpu, objective, task);
}

template std::unique_ptr<Workers<float>> compile(const CudaBackend&, const Objective&,
                                                 const Task<float>&, std::optional<int>);
template std::unique_ptr<Workers<double>> compile(const CudaBackend&, const Objective&,
                                                  const Task<double>&, std::optional<int>);

}  // namespace zono::optimize
