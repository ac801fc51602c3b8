// The CUDA kernel. Shared memory holds what is staged: the teams' workspaces, their data, and the
// lanes' points, each with an odd stride.

extern "C" __global__ __launch_bounds__(ZONO_THREADS) void zono_entry(zono_Job job) {
  extern __shared__ real stage[];
  constexpr int kTeams = ZONO_THREADS / ZONO_LANES;
  constexpr int kWorkspace = ZONO_STAGES_WORKSPACE ? ZONO_WORKSPACE_SIZE : 0;
  constexpr int kData = ZONO_STAGES_DATA ? ZONO_P | 1 : 0;
  const int team = threadIdx.x / ZONO_LANES;
  const unsigned slot = blockIdx.x * kTeams + team;
  zono_specialise(&job);
#if ZONO_STAGES_POINTS
  real* x = stage + kTeams * (kWorkspace + kData) + threadIdx.x * (ZONO_N | 1);
#elif ZONO_SPILLS_POINTS
  real* x =
      zono_home(&job, job.settings.slots) + ((zono_long)slot * ZONO_LANES + ZONO_LANE) * ZONO_N;
#else
  real x[ZONO_N];
#endif
  zono_work(&job, slot, ZONO_STAGES_WORKSPACE ? stage + team * kWorkspace : zono_home(&job, slot),
            x, stage + kTeams * kWorkspace + team * kData);
}
