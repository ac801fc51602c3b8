// What NVRTC sees before the solver. A problem's team of ZONO_LANES threads is a part of a warp, a
// block, or a cluster of ZONO_BLOCKS blocks.

#define GLOBAL
#define CONSTANT
#define ZONO_WORKSPACE
#define ZONO_FUNCTION static __device__ __forceinline__
#define ZONO_OUT_OF_LINE static __device__ __noinline__
#define ZONO_NOT_UNROLLED _Pragma("unroll 1")
#define ZONO_LANE ((int)(blockIdx.x % ZONO_BLOCKS * ZONO_THREADS + threadIdx.x % ZONO_LANES))

#if ZONO_HOLDS_VECTORS
#define ZONO_UNROLLED_IF_HELD _Pragma("unroll")
#else
#define ZONO_UNROLLED_IF_HELD
#endif

// Lanes that each take an axis then read whole lines of global memory.
#define ZONO_INTERLEAVES_AXES (!ZONO_STAGES_WORKSPACE)

// NVRTC has the functions of <math.h>, but not its constants.
#define INFINITY __int_as_float(0x7F800000)
#define HUGE_VAL ((double)INFINITY)
#define NAN __int_as_float(0x7FFFFFFF)
#define FLT_EPSILON 0x1p-23F
#define DBL_EPSILON 0x1p-52
#define FLT_MIN 0x1p-126F
#define DBL_MIN 0x1p-1022
#define FLT_MAX 0x1.FFFFFEp127F
#define DBL_MAX 0x1.FFFFFFFFFFFFFp1023

typedef long long zono_long;

ZONO_FUNCTION real zono_fma(real a, real b, real c) { return fma(a, b, c); }

// One instruction each, where the exact ones take dozens.

ZONO_FUNCTION float zono_rough_inverse(float a) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

ZONO_FUNCTION double zono_rough_inverse(double a) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(a));
  return a;
}

ZONO_FUNCTION float zono_rough_root(float a) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

ZONO_FUNCTION double zono_rough_root(double a) {
  asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(a));
  return zono_rough_inverse(a);
}

ZONO_FUNCTION float zono_rough_max(float a, float b) { return fmaxf(a, b); }

/// The upper halves of doubles, read as floats, are in the same order. Only those above 1e306 look
/// like NaN, and are passed over.
ZONO_FUNCTION double zono_rough_max(double a, double b) {
  const float upper = fmaxf(__int_as_float(__double2hiint(a)), __int_as_float(__double2hiint(b)));
  return __hiloint2double(__float_as_int(upper), 0);
}

/// Newton's steps without the exact division's branch, which takes its slow way for a dividend of
/// 0.
ZONO_FUNCTION real zono_quotient(real a, real b) {
  real inverse = zono_rough_inverse(b);
  if (sizeof(real) == sizeof(double)) {
    inverse = fma(inverse, fma(-b, inverse, (real)1), inverse);
  }
  const real quotient = a * inverse;
  return fma(fma(-b, quotient, a), inverse, quotient);
}

ZONO_FUNCTION unsigned zono_add(unsigned* counter, unsigned amount) {
  return atomicAdd(counter, amount);
}

#if ZONO_BLOCKS > 1
ZONO_FUNCTION void zono_sync() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Of the numbers that the blocks' first threads have.
ZONO_FUNCTION unsigned zono_sum_of_blocks(unsigned number) {
  __shared__ unsigned own;
  if (threadIdx.x == 0) {
    own = number;
  }
  zono_sync();
  unsigned sum = 0;
  for (int block = 0; block < ZONO_BLOCKS; ++block) {
    const unsigned* theirs;
    asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(&own), "r"(block));
    sum += *theirs;
  }
  zono_sync();
  return sum;
}

ZONO_FUNCTION int zono_count(bool condition) {
  return zono_sum_of_blocks(__syncthreads_count(condition));
}

ZONO_FUNCTION int zono_teams_with(bool condition) { return condition ? 1 : 0; }
ZONO_FUNCTION bool zono_in_any_thread(bool condition) { return zono_count(condition) > 0; }

ZONO_FUNCTION unsigned zono_from_first_lane(unsigned number) {
  return zono_sum_of_blocks(ZONO_LANE == 0 ? number : 0);
}
#elif ZONO_LANES > 32
ZONO_FUNCTION void zono_sync() { __syncthreads(); }
ZONO_FUNCTION int zono_count(bool condition) { return __syncthreads_count(condition); }
ZONO_FUNCTION int zono_teams_with(bool condition) { return condition ? 1 : 0; }
ZONO_FUNCTION bool zono_in_any_thread(bool condition) { return __syncthreads_or(condition); }

ZONO_FUNCTION unsigned zono_from_first_lane(unsigned number) {
  __shared__ unsigned passed;
  if (ZONO_LANE == 0) {
    passed = number;
  }
  __syncthreads();
  return passed;
}
#else
ZONO_FUNCTION unsigned zono_team_mask() {
  return (~0U >> (32 - ZONO_LANES)) << (threadIdx.x % 32 - ZONO_LANE);
}

// Teams that name masks of their own are served one after another. So those that are here whole do
// it together, and only a team that has drifted apart names its own.

ZONO_FUNCTION int zono_count(bool condition) {
  if (ZONO_LANES == 1) {
    return condition;
  }
  const unsigned here = __activemask();
  __syncwarp(here);
  unsigned votes = __ballot_sync(here, condition);
  if ((here & zono_team_mask()) != zono_team_mask()) {
    __syncwarp(zono_team_mask());
    votes = __ballot_sync(zono_team_mask(), condition);
  }
  return __popc(votes & zono_team_mask());
}

ZONO_FUNCTION void zono_sync() {
  if (ZONO_LANES > 1) {
    const unsigned here = __activemask();
    __syncwarp(here);
    if ((here & zono_team_mask()) != zono_team_mask()) {
      __syncwarp(zono_team_mask());
    }
  }
}

ZONO_FUNCTION int zono_teams_with(bool condition) {
  return __popc(__ballot_sync(~0U, condition)) / ZONO_LANES;
}

ZONO_FUNCTION bool zono_in_any_thread(bool condition) { return __any_sync(~0U, condition); }

ZONO_FUNCTION unsigned zono_from_first_lane(unsigned number) {
  return ZONO_LANES > 1 ? __shfl_sync(zono_team_mask(), number, 0, ZONO_LANES) : number;
}
#endif

/// The cycle at which to stop. A request that has begun is served to its end.
typedef long long zono_Budget;

ZONO_FUNCTION zono_Budget zono_budget(int amount) { return clock64() + amount; }
ZONO_FUNCTION bool zono_spend(zono_Budget*) { return true; }
ZONO_FUNCTION bool zono_spend_between_requests(zono_Budget* budget) { return clock64() <= *budget; }

ZONO_FUNCTION bool zono_is_spent(const zono_Budget* budget) {
  return zono_in_any_thread(clock64() > *budget);
}
