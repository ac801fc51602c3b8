// What the host's compiler sees before the solver.

#include <float.h>
#include <math.h>

#define GLOBAL
#define CONSTANT
#define ZONO_WORKSPACE
#define ZONO_FUNCTION static inline __attribute__((always_inline))
#define ZONO_OUT_OF_LINE static __attribute__((noinline, cold))
#define ZONO_NOT_UNROLLED
#define ZONO_STAGES_WORKSPACE (ZONO_N <= 16)

typedef long long zono_long;

ZONO_FUNCTION real zono_fma(real a, real b, real c) { return a * b + c; }

ZONO_FUNCTION unsigned zono_add(unsigned* counter, unsigned amount) {
  return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}
