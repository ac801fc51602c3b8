// The CUDA kernel. Shared memory holds what is staged: the teams' workspaces, their data, and the
// lanes' points, each with an odd stride.

#if ZONO_BLOCKS > 1
#define ZONO_CLUSTER __cluster_dims__(ZONO_BLOCKS, 1, 1)
#else
#define ZONO_CLUSTER
#endif

// Small searches need fewer registers than the review, which may spill.
#define ZONO_LEAST_BLOCKS (ZONO_METHOD == ZONO_CHAZAN_MIRANKER && ZONO_N < 16 ? 10 : 0)

extern "C" __global__ ZONO_CLUSTER
__launch_bounds__(ZONO_THREADS, ZONO_LEAST_BLOCKS) void zono_entry(zono_Job job) {
  extern __shared__ real stage[];
  constexpr int kTeams = ZONO_BLOCKS * ZONO_THREADS / ZONO_LANES;
  constexpr int kData = ZONO_STAGES_DATA ? ZONO_P | 1 : 0;
  const int team = threadIdx.x / ZONO_LANES;
  const unsigned slot = blockIdx.x / ZONO_BLOCKS * kTeams + team;
  zono_specialise(&job);
#if ZONO_STAGES_POINTS
  real* x = stage + kTeams * (ZONO_STAGED_SIZE + kData) + threadIdx.x * (ZONO_N | 1);
#elif ZONO_SPILLS_POINTS
  real* x =
      zono_home(&job, job.settings.slots) + ((zono_long)slot * ZONO_LANES + ZONO_LANE) * ZONO_N;
#else
  real x[ZONO_N];
#endif
  real* const staged = stage + team * ZONO_STAGED_SIZE;
#if ZONO_HOLDS_VECTORS
  real held[ZONO_SEARCHES * ZONO_N] = {};
  real cold[(ZONO_DIRECTION - ZONO_SEARCHES) * ZONO_N];
  const zono_Workspace workspace = {held, cold, staged};
#else
  const zono_Workspace workspace =
      zono_in_one_piece(&job.settings, ZONO_STAGES_WORKSPACE ? staged : zono_home(&job, slot));
#endif
  zono_work(&job, slot, workspace, x, stage + kTeams * ZONO_STAGED_SIZE + team * kData);
}
