// What NVRTC sees before the solver of curve fits. A curve's team is ZONO_LANES lanes of a warp, or
// if those are all of a block, ZONO_BLOCKS blocks.

#define ZONO_FUNCTION __device__ __forceinline__
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)

// Unrolling the solver takes most of the time to compile. It pays only where the samples are too
// few to outweigh the solver, and beyond a few parameters only in the loops over the factor.
#if ZONO_N <= 8 && ZONO_LANES <= 32
#define ZONO_BULKY ZONO_FUNCTION
#define ZONO_UNROLLED _Pragma("unroll")
#else
#define ZONO_BULKY __device__ __noinline__
#define ZONO_UNROLLED _Pragma("unroll 1")
#endif
#define ZONO_UNROLLED_IF_FEW ZONO_UNROLLED

#if ZONO_N <= 16 && ZONO_LANES <= 32
#define ZONO_UNROLLED_IN_FACTOR _Pragma("unroll")
#else
#define ZONO_UNROLLED_IN_FACTOR _Pragma("unroll 1")
#endif

typedef long long zono_long;

ZONO_FUNCTION float zono_inverse(float a) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

ZONO_FUNCTION float zono_root(float a) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

/// One cubic step from 20 bits. For 0 and infinity the first guess is right, and the error NaN.
ZONO_FUNCTION double zono_inverse(double a) {
  double guess = a;
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(guess));
  const double error = fma(-a, guess, 1.0);
  return fabs(error) < 1 ? fma(guess, fma(error, error, error), guess) : guess;
}

ZONO_FUNCTION double zono_root(double a) {
  asm("rsqrt.approx.ftz.f64 %0, %0; rcp.approx.ftz.f64 %0, %0;" : "+d"(a));
  return a;
}

ZONO_FUNCTION real zono_reciprocal(real a) { return ZONO_STAGE == 0 ? zono_inverse(a) : 1 / a; }

ZONO_FUNCTION unsigned zono_add(unsigned* counter, unsigned amount) {
  return atomicAdd(counter, amount);
}

/// Global memory for all teams.
struct Scratch {
  char* homes;

  /// For teams of several blocks: each block's sums, and a count of arrivals for each team.
  double* partial_sums;
  unsigned* arrivals;
};

class Team {
 public:
  static constexpr int kSize = ZONO_LANES * ZONO_BLOCKS;
  static constexpr int kInBlock = ZONO_THREADS / ZONO_LANES;

  ZONO_FUNCTION explicit Team(const Scratch& scratch) : scratch_(scratch) {}

  ZONO_FUNCTION static int place_in_block() { return threadIdx.x / ZONO_LANES; }
  ZONO_FUNCTION static zono_long index() {
    return zono_long{blockIdx.x / ZONO_BLOCKS} * kInBlock + place_in_block();
  }
  ZONO_FUNCTION static int lane() {
    return blockIdx.x % ZONO_BLOCKS * ZONO_LANES + threadIdx.x % ZONO_LANES;
  }

  ZONO_FUNCTION void sync() {
    if constexpr (ZONO_LANES > 32) {
      __syncthreads();
    } else if constexpr (ZONO_LANES > 1) {
      __syncwarp(mask());
    }
    if constexpr (ZONO_BLOCKS > 1) {
      // A cooperative launch keeps all blocks resident.
      expected_ += ZONO_BLOCKS;
      if (threadIdx.x == 0) {
        unsigned* arrivals = scratch_.arrivals + index();
        __threadfence();
        atomicAdd(arrivals, 1);
        while (static_cast<int>(*static_cast<volatile unsigned*>(arrivals) - expected_) < 0) {
        }
        __threadfence();
      }
      __syncthreads();
    }
  }

  template <int kCount>
  ZONO_FUNCTION void sum(const real (&parts)[kCount], real (&sums)[kCount]) {
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      sums[k] = ZONO_N <= 16 ? sum_in_warp<kInWarp>(parts[k]) : parts[k];
    }
    if constexpr (ZONO_N > 16) {
      sum_many_in_warp(sums, kCount);
    }
    if constexpr (ZONO_LANES > 32) {
      __shared__ real by_warp[kWarps * kCount];
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        if (threadIdx.x % 32 == 0) {
          by_warp[threadIdx.x / 32 * kCount + k] = sums[k];
        }
      }
      sum_over_warps(by_warp, kCount);
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        sums[k] = by_warp[k];
      }
      sync();
    }
  }

 private:
  static constexpr int kWarps = ZONO_THREADS / 32;
  static constexpr int kInWarp = ZONO_LANES < 32 ? ZONO_LANES : 32;

  ZONO_FUNCTION static unsigned mask() {
    return ~0U >> (32 - kInWarp) << (threadIdx.x % 32 / kInWarp * kInWarp);
  }

  template <int kLanes, class T>
  ZONO_FUNCTION static T sum_in_warp(T value) {
#pragma unroll
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(mask(), value, distance);
    }
    return value;
  }

  /// Out of line, so that the sums lie in memory and not in thousands of registers.
  __device__ __noinline__ static void sum_many_in_warp(real* sums, int count) {
    for (int k = 0; k < count; ++k) {
      sums[k] = sum_in_warp<kInWarp>(sums[k]);
    }
  }

  /// Leaves the team's sums in the first row.
  ZONO_FUNCTION void sum_over_warps(real* by_warp, int count) {
    double* partial = scratch_.partial_sums + index() * ZONO_BLOCKS * ZONO_MOST_SUMS;
    __syncthreads();
    if (const int k = threadIdx.x; k < count) {
      double total = 0;
      for (int warp = 0; warp < kWarps; ++warp) {
        total += by_warp[warp * count + k];
      }
      by_warp[k] = total;
      if (ZONO_BLOCKS > 1) {
        partial[k * ZONO_BLOCKS + blockIdx.x % ZONO_BLOCKS] = total;
      }
    }
    sync();
    if constexpr (ZONO_BLOCKS > 1) {
      for (int k = threadIdx.x / 32; k < count; k += kWarps) {
        double total = 0;
        for (int block = threadIdx.x % 32; block < ZONO_BLOCKS; block += 32) {
          total += __ldcg(partial + k * ZONO_BLOCKS + block);
        }
        total = sum_in_warp<32>(total);
        if (threadIdx.x % 32 == 0) {
          by_warp[k] = total;
        }
      }
      __syncthreads();
    }
  }

  Scratch scratch_;
  unsigned expected_ = 0;
};

// For the printed plan.
constexpr int kSamplesAtOnce = ZONO_N <= 8 && ZONO_BUFFER == 0 ? 4 : 1;
#define ZONO_EACH(type, i, size) \
  _Pragma("unroll kSamplesAtOnce") for (type i = Team::lane(); i < (size); i += Team::kSize)
#define ZONO_SYNC() team.sync()
#define ZONO_SUM(parts, sums) team.sum(parts, sums)
#define ZONO_RESULT(index, value) \
  if (Team::lane() == 0) results[index] = (value)
