// The CUDA kernels of curve fits. A team's first lane runs the solver, and all share the samples.

/// What a team keeps: in registers if it is one lane, else in shared or global memory.
struct Home {
#if ZONO_IS_FIT
  LevenbergMarquardt<real, Stored, ZONO_N> solver;
#endif
  real buffer[Team::kSize == 1 ? 1 : ZONO_BUFFER + 1];
  int is_busy;
};

static_assert(sizeof(Home) <= ZONO_HOME_BYTES);

extern __shared__ __align__(8) char stage[];

ZONO_FUNCTION Home& home_of(Home& local, const Scratch& scratch) {
  if (Team::kSize == 1) {
    return local;
  }
  return *reinterpret_cast<Home*>(ZONO_STAGES_HOME
                                      ? stage + Team::place_in_block() * ZONO_HOME_BYTES
                                      : scratch.homes + Team::index() * ZONO_HOME_BYTES);
}

template <class Y>
ZONO_FUNCTION void evaluate_curve(Team& team, const Samples<Stored>& samples, zono_long curve, Y y,
                                  const real* parameters, real* buffer, real* results,
                                  Stored* output) {
  // An array with computed indices would take a lone lane's whole home out of its registers.
  real apart[Team::kSize == 1 ? ZONO_BUFFER + 1 : 1];
  buffer = Team::kSize == 1 ? apart : buffer;
  evaluate_plan(team, samples.constants, samples.shared, parameters, samples.own.row(curve),
                samples.known.row(curve), y, samples.sigma.row(curve), buffer, results, output);
}

#if ZONO_IS_FIT

/// Lanes with a curve each would read a cache line each, so they keep their samples interleaved.
struct StagedSamples {
  ZONO_FUNCTION Stored& operator[](int i) const {
    return reinterpret_cast<Stored*>(stage)[i * ZONO_THREADS + threadIdx.x];
  }

  ZONO_FUNCTION void fill(const Stored* y) const {
    constexpr int kInPack = 16 / sizeof(Stored);
    struct __align__(16) Pack {
      Stored numbers[kInPack];
    };
    if (ZONO_M % kInPack == 0 && reinterpret_cast<zono_long>(y) % 16 == 0) {
#pragma unroll 8
      for (int i = 0; i < ZONO_M / kInPack; ++i) {
        const Pack pack = reinterpret_cast<const Pack*>(y)[i];
        for (int k = 0; k < kInPack; ++k) {
          (*this)[i * kInPack + k] = pack.numbers[k];
        }
      }
    } else {
#pragma unroll 16
      for (int i = 0; i < ZONO_M; ++i) {
        (*this)[i] = __ldg(y + i);
      }
    }
  }
};

/// With few parameters in float, 128 registers are enough.
constexpr int kLeastBlocks =
    sizeof(real) == 4 && ZONO_N <= 5 && ZONO_STAGE == kFastStage ? 512 / ZONO_THREADS : 1;

/// A team that has finished a curve takes the next, until the launch has had its time. Only one
/// team in `spacing` works, so that a few curves need not wait for each other's branches.
extern "C" __global__ __launch_bounds__(ZONO_THREADS,
                                        kLeastBlocks) void zono_entry(FitJob<Stored> job,
                                                                      Scratch scratch,
                                                                      int spacing) {
  job.stage = ZONO_STAGE == kCarefulStage ? job.stage : ZONO_STAGE;
  if (!ZONO_IS_BOUNDED) {
    job.lower.data = nullptr;
  }
  __builtin_assume(!ZONO_IS_BOUNDED || job.lower.data != nullptr);
  Team team(scratch);
  Home local;
  Home& home = home_of(local, scratch);
  const zono_long deadline = clock64() + ZONO_CYCLES;
  bool is_busy = false;
  bool is_done = Team::place_in_block() % spacing != 0;
  while (true) {
    if (Team::lane() == 0) {
      if (!is_busy && !is_done) {
        const unsigned place =
            clock64() < deadline ? zono_add(job.counters + kQueueCounter, 1) : ~0U;
        is_done = place >= job.count;
        if (!is_done) {
          home.solver.begin(job, job.curves == nullptr ? place : job.curves[place]);
          if (Team::kSize == 1) {
            StagedSamples().fill(job.samples.y.row(home.solver.curve()));
          }
        }
      }
      home.is_busy = !is_done;
    }
    team.sync();
    is_busy = home.is_busy != 0;
    // The teams of a warp stay in step.
    if (!__any_sync(~0U, is_busy)) {
      return;
    }
    if (is_busy) {
      const zono_long curve = home.solver.curve();
#if ZONO_LANES == 1
      const StagedSamples y;
#else
      const Stored* y = job.samples.y.row(curve);
#endif
      evaluate_curve(team, job.samples, curve, y, home.solver.trial, home.buffer,
                     home.solver.totals, nullptr);
    }
    team.sync();
    if (is_busy && Team::lane() == 0) {
      is_busy = home.solver.advance(job);
    }
  }
}

#else

extern "C" __global__ __launch_bounds__(ZONO_THREADS) void zono_entry(EvaluationJob<Stored> job,
                                                                      Scratch scratch) {
  Team team(scratch);
  Home local;
  Home& home = home_of(local, scratch);
  const zono_long teams = gridDim.x / ZONO_BLOCKS * Team::kInBlock;
  for (zono_long curve = Team::index(); curve < job.count; curve += teams) {
    evaluate_curve(team, job.samples, curve, job.samples.y.row(curve), job.parameters.row(curve),
                   home.buffer, job.results + curve * ZONO_RESULTS, job.output + curve * ZONO_M);
    team.sync();
  }
}

#endif
