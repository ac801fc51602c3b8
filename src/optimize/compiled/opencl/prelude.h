// What an OpenCL compiler sees before the solver.

#define GLOBAL __global
#define CONSTANT __constant
#define ZONO_FUNCTION static inline __attribute__((always_inline))
#define ZONO_OUT_OF_LINE static __attribute__((noinline, cold))
#define ZONO_NOT_UNROLLED _Pragma("unroll 1")

#if ZONO_N <= 16
#define ZONO_STAGES_WORKSPACE 1
#define ZONO_WORKSPACE __private
#else
#define ZONO_STAGES_WORKSPACE 0
#define ZONO_WORKSPACE __global
#endif

typedef long zono_long;

ZONO_FUNCTION real zono_fma(real a, real b, real c) { return fma(a, b, c); }

ZONO_FUNCTION unsigned zono_add(GLOBAL unsigned* counter, unsigned amount) {
  return atomic_add(counter, amount);
}
