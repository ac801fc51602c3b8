// Fits on a GPU: how many lanes share a curve, and where they keep its state. That depends on the
// model and the device alone, so a curve's result does not depend on its batch.

#include <algorithm>
#include <array>
#include <bit>

#include "core/math/integers.hpp"
#include "core/runtime/text.hpp"
#include "optimize/compiled/cuda/program.hpp"
#include "optimize/compiled/source.hpp"
#include "optimize/fit/plans.hpp"
#include "optimize/model/printer.hpp"

namespace zono::optimize {
namespace {

constexpr const char* kSolverHead = R"(
template <class real, class Stored, int kSize>
class LevenbergMarquardt {
)";

constexpr const char* kPlanHead = R"(
template <class Y>
ZONO_FUNCTION void evaluate_plan(Team& team, const Stored* __restrict__ constants,
    const Stored* __restrict__ shared, const real* parameters, const Stored* __restrict__ own,
    const Stored* __restrict__ known, Y y, const Stored* __restrict__ sigma, real* buffer,
    real* results, Stored* output) {
)";

/// Which kernel of a plan.
struct Variant {
  bool is_fit;
  int stage;
  bool is_bounded;
  index_t real_bytes;
  index_t stored_bytes;
};

struct Geometry {
  int threads = 128;
  int lanes = 1;

  /// Of a curve.
  int blocks = 1;

  index_t home_bytes = 0;
  bool stages_home = false;
  index_t shared_bytes = 0;

  int teams_in_block() const { return threads / lanes; }
};

/// Each lane of a team waits for the solver, so it should have samples enough to outweigh that.
/// But a team's state must leave shared memory for many.
int lanes_in_warp(const FitPlan& plan, index_t home_bytes) {
  constexpr index_t kMostBytesOfLane = 400;
  const index_t n = plan.parameters;
  if (plan.samples <= 64 && n <= 8 && plan.plan.extent(Source::kBuffer) <= 32) {
    return 1;
  }
  const index_t lanes = std::max({ceil_div<index_t>(plan.samples, n <= 8 ? 32 : 128),
                                  ceil_div(home_bytes, kMostBytesOfLane), index_t{2}});
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<index_t>(lanes, 32))));
}

Geometry geometry_for(const CudaBackend& gpu, const FitPlan& plan, const Variant& variant) {
  constexpr index_t kMostSamplesOfWarp = 4096;
  constexpr index_t kSamplesOfBlock = 16384;
  const index_t n = plan.parameters;
  const index_t solver = variant.is_fit ? 2 * n * (n + 1) + 5 * n + 34 : 0;
  Geometry geometry;
  // An odd number of words keeps the teams of a warp in different banks.
  geometry.home_bytes =
      8 *
      (ceil_div<index_t>((solver + plan.plan.extent(Source::kBuffer) + 2) * variant.real_bytes, 8) |
       1);
  if (plan.samples > kMostSamplesOfWarp) {
    geometry.lanes = geometry.threads = 256;
    geometry.blocks = static_cast<int>(
        std::min<index_t>(ceil_div(plan.samples, kSamplesOfBlock), gpu.multiprocessors()));
  } else {
    geometry.lanes = lanes_in_warp(plan, geometry.home_bytes);
  }
  if (geometry.lanes == 1) {
    geometry.threads = 64;
    geometry.shared_bytes = geometry.threads * plan.samples * variant.stored_bytes;
    return geometry;
  }
  const index_t homes = geometry.teams_in_block() * geometry.home_bytes;
  geometry.stages_home = geometry.blocks == 1 && homes <= shared_room(gpu) / 2;
  geometry.shared_bytes = geometry.stages_home ? homes : 0;
  return geometry;
}

/// The iterations of one curve that take about a fifth of a second, and at least 32.
index_t patience_for(const FitPlan& plan, int lanes) {
  const index_t n = plan.parameters;
  const index_t nanoseconds =
      10'000 + 20 * n * n * n +
      5 * std::ssize(plan.plan.nodes) * ceil_div<index_t>(plan.samples, lanes);
  return static_cast<index_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<index_t>(200'000'000 / nanoseconds, 32))));
}

std::string text_for(const FitPlan& plan, const Variant& variant, const Geometry& geometry) {
  const auto type = [](index_t bytes) { return bytes == 4 ? "float" : "double"; };
  std::string text = concatenate("typedef ", type(variant.real_bytes), " real;\ntypedef ",
                                 type(variant.stored_bytes), " Stored;\n");
  const std::initializer_list<std::pair<const char*, index_t>> definitions = {
      {"IS_FIT", variant.is_fit},
      {"STAGE", variant.stage},
      {"IS_BOUNDED", variant.is_bounded},
      {"N", plan.parameters},
      {"M", plan.samples},
      {"BUFFER", plan.plan.extent(Source::kBuffer)},
      {"RESULTS", std::ssize(plan.plan.results)},
      {"MOST_SUMS", Loop::kMostSums},
      {"THREADS", geometry.threads},
      {"LANES", geometry.lanes},
      {"BLOCKS", geometry.blocks},
      {"HOME_BYTES", geometry.home_bytes},
      {"STAGES_HOME", geometry.stages_home},
      {"CYCLES", kCyclesPerLaunch}};
  for (const auto& [name, value] : definitions) {
    text += concatenate("#define ZONO_", name, ' ', value, '\n');
  }
  return concatenate(text, embedded::kFitPrelude, embedded::kSpecial, embedded::kFitJob,
                     kSolverHead, embedded::kFitSolver, "};\n", kPlanHead, print(plan.plan), "}\n",
                     embedded::kFitEntry);
}

/// A kernel, with scratch for as many teams as can work at once.
class Teams {
 public:
  Teams(const CudaBackend& gpu, const FitPlan& plan, const Variant& variant, index_t curves)
      : gpu_(gpu), geometry_(geometry_for(gpu, plan, variant)) {
    const std::string kinds = {static_cast<char>(variant.stage),
                               static_cast<char>(variant.is_bounded),
                               static_cast<char>(variant.stored_bytes)};
    const auto compile = [&] {
      return std::make_shared<CudaProgram>(gpu, text_for(plan, variant, geometry_),
                                           geometry_.threads, geometry_.shared_bytes);
    };
    program_ = std::static_pointer_cast<const CudaProgram>(
        cached_in_memory(gpu.context().device.name() + kinds + plan.key, compile));

    const index_t teams_in_warp = std::max(32 / geometry_.lanes, 1);
    const auto spare = static_cast<std::uint64_t>(gpu.workers() * teams_in_warp / curves);
    spacing_ = variant.is_fit
                   ? static_cast<int>(std::clamp<index_t>(std::bit_floor(spare), 1, teams_in_warp))
                   : 1;

    constexpr index_t kMostBytes = index_t{1} << 30;
    const bool has_homes = geometry_.lanes > 1 && !geometry_.stages_home;
    const index_t bytes = has_homes ? geometry_.teams_in_block() * geometry_.home_bytes : 0;
    groups_ = std::min({ceil_div<index_t>(curves * spacing_, geometry_.teams_in_block()),
                        index_t{program_->resident_blocks / geometry_.blocks},
                        kMostBytes / (bytes + 1) + 1});
    homes_ = gpu.allocate<char>(groups_ * bytes);
    if (geometry_.blocks > 1) {
      partial_sums_ = gpu.allocate<double>(groups_ * geometry_.blocks * Loop::kMostSums);
      arrivals_ = gpu.allocate<unsigned>(groups_);
    }
  }

  /// The lanes of each.
  int size() const { return geometry_.lanes * geometry_.blocks; }

  template <class Job>
  void launch(Job job) {
    std::array<void*, 3> scratch = {homes_.data(), partial_sums_.data(), arrivals_.data()};
    std::array<void*, 3> arguments = {&job, &scratch, &spacing_};
    const auto blocks = static_cast<unsigned>(groups_ * geometry_.blocks);
    constexpr const char* kAction = "launching the fit";
    if (geometry_.blocks == 1) {
      check(cudaLaunchKernel(program_->kernel, blocks, geometry_.threads, arguments.data(),
                             geometry_.shared_bytes, gpu_.queue()),
            kAction);
      return;
    }
    gpu_.zero(arrivals_.data(), groups_ * sizeof(unsigned));
    check(cudaLaunchCooperativeKernel(program_->kernel, blocks, geometry_.threads, arguments.data(),
                                      geometry_.shared_bytes, gpu_.queue()),
          kAction);
  }

 private:
  const CudaBackend& gpu_;
  Geometry geometry_;
  std::shared_ptr<const CudaProgram> program_;

  /// Blocks, or teams of several.
  index_t groups_;
  int spacing_;

  Array<char, 1> homes_;
  Array<double, 1> partial_sums_;
  Array<unsigned, 1> arrivals_;
};

}  // namespace

template <Real T>
Handed run_stage(const CudaBackend& gpu, const FitPlan& plan, const FitJob<T>& job) {
  using Counters = std::array<unsigned, kFitCounters>;
  const Variant variant = {.is_fit = true,
                           .stage = job.stage == kFlooredStage ? kCarefulStage : job.stage,
                           .is_bounded = job.lower.data != nullptr,
                           .real_bytes = job.stage == kWideStage ? 8 : index_t{sizeof(T)},
                           .stored_bytes = sizeof(T)};
  Teams teams(gpu, plan, variant, job.count);
  FitJob<T> round = job;
  round.patience = patience_for(plan, teams.size());
  const bool may_pause = round.patience < job.maxiter;
  auto lists = gpu.allocate<unsigned>(may_pause ? 2 * index_t{job.count} : 0);
  Counters counters{};
  for (int turn = 0; true; turn = 1 - turn) {
    round.paused_curves = may_pause ? lists.data() + turn * index_t{job.count} : nullptr;
    do {
      teams.launch(round);
      counters = fetch(gpu, reinterpret_cast<const Counters*>(job.counters));
    } while (counters[kQueueCounter] < round.count);
    if (counters[kPausedCounter] == 0) {
      break;
    }
    round.curves = round.paused_curves;
    round.count = counters[kPausedCounter];
    gpu.zero(job.counters + kQueueCounter, sizeof(unsigned));
    gpu.zero(job.counters + kPausedCounter, sizeof(unsigned));
  }
  return {counters[kCarefulCounter], counters[kWideCounter]};
}

template <Real T>
void evaluate(const CudaBackend& gpu, const FitPlan& plan, const EvaluationJob<T>& job) {
  Teams teams(gpu, plan, {false, kWideStage, false, sizeof(double), sizeof(T)}, job.count);
  teams.launch(job);
  gpu.wait("keep its kernel loaded");
}

template Handed run_stage(const CudaBackend&, const FitPlan&, const FitJob<float>&);
template Handed run_stage(const CudaBackend&, const FitPlan&, const FitJob<double>&);
template void evaluate(const CudaBackend&, const FitPlan&, const EvaluationJob<float>&);
template void evaluate(const CudaBackend&, const FitPlan&, const EvaluationJob<double>&);

}  // namespace zono::optimize
