// What the solver is given, and what it keeps between evaluations.
//
// The files of this folder are in the common subset of C++ and OpenCL C. They are joined into one
// text in the order of src/CMakeLists.txt, behind a prelude that defines:
//
// - real, zono_long: the precision, and a signed type of 64 bits.
// - ZONO_FUNCTION starts a function that is always inlined.
// - ZONO_OUT_OF_LINE, where the text is compiled at run time, starts one that never is.
// - GLOBAL, ZONO_WORKSPACE: the address spaces of arguments and of a problem's workspace.
// - ZONO_LANE, ZONO_LANES: this thread's place among those that share a problem, and their number.
// - ZONO_UNROLLED_IF_HELD stands before a loop, and unrolls it if vectors are kept in registers.
// - ZONO_INTERLEAVES_AXES: whether the same entries of all axes lie together.
// - zono_sync() waits for the lanes, and shows them each other's writes.
// - zono_count(condition) does so too, and tells for how many it holds.
// - zono_fma(a, b, c): a * b + c, rounded alike wherever it stands.
// - zono_quotient(a, b): to a few units in the last place, or not finite if b is 0, subnormal or
//   infinite.
// - zono_rough_inverse(a), zono_rough_root(a), zono_rough_max(a, b): to five digits and for
//   numbers that are not negative, for what only guides the search.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

enum { ZONO_AUTO, ZONO_CHAZAN_MIRANKER, ZONO_BFGS, ZONO_BRENT };

enum {
  ZONO_CONVERGED,
  ZONO_TARGET_REACHED,
  ZONO_OUT_OF_ITERATIONS,
  ZONO_BAD_START,
  ZONO_UNBOUNDED,
  ZONO_STOPPED,
  ZONO_STALLED
};

typedef struct {
  /// A problem waits once it has made this many iterations. Its start counts as iteration 0.
  zono_long pause_at;

  zono_long maxiter;
  real xtol;
  real ftol;
  real target;
  real beta;

  /// q^(2 / n)
  real gain_decay;

  /// Of the type: its epsilon, the least noise of a value, and where a variable counts as infinite.
  real epsilon;
  real least_noise;
  real far;

  int n;
  int method;
  int is_bounded;

  // Numbers from one problem's row to the next; 0 if all share one.
  int start_stride;
  int bounds_stride;
  int data_stride;

  unsigned problems;

  /// Each slot holds a problem in progress.
  unsigned slots;

  /// A slot takes so many problems from the queue at once. With 0 it keeps to that of its number.
  unsigned share;

  /// Whether the slots hold what an earlier launch has left.
  int is_resumed;

  /// How long a launch may work: in evaluations, or on a GPU of NVIDIA's in cycles.
  int budget;
} zono_Settings;

/// All lanes of a problem hold the same.
typedef struct {
  zono_long iterations;
  zono_long evaluations;

  /// At the best point.
  real value;

  /// The length of a probe, in units of its axis.
  real probe;

  /// Longer probes cannot show that f is smooth.
  real telling_probe;

  // The line search of BFGS has the squared slope, the length on trial, the best length and its
  // value, and the value of the best probe. Chazan-Miranker has the longest probe allowed, the
  // fading gain, and the value before this sweep. They take turns, and so share a GPU's registers.
  union {
    real descent;
    real longest_probe;
  };
  union {
    real length;
    real recent_gain;
  };
  union {
    real step;
    real sweep_value;
  };
  real step_value;
  real probe_value;

  /// Where the method last started afresh, other than on an excursion.
  real start_value;

  // During an excursion: the value at the kept point, and the one to beat.
  real kept_value;
  real bar;

  unsigned problem;
  unsigned last_of_share;
  int phase;
  int status;

  /// The points from `next_point` to `end_point` are waiting for their values.
  int next_point;
  int end_point;

  int tries;
  union {
    int may_extend;
    int searches_since_restart;
  };
  int is_settled;
  int is_concave;
  int small_steps;

  /// Iterations since the method last started afresh.
  int age;

  // The review: why the point may be no minimum, the excursions made, the kinds of those to come
  // and of the last one, and how often the tolerance was made finer.
  int doubts;
  int excursions;
  int plans;
  int excursion_kind;
  int rescalings;
} zono_Progress;

enum { ZONO_QUEUE, ZONO_BUSY_SLOTS, ZONO_PAUSED_SLOTS, ZONO_COUNTERS };

typedef struct {
  zono_Settings settings;
  GLOBAL const real* starts;
  GLOBAL const real* data;
  GLOBAL const real* shared;
  GLOBAL const real* lower;
  GLOBAL const real* upper;
  GLOBAL real* x;
  GLOBAL real* fun;
  GLOBAL zono_long* nit;
  GLOBAL zono_long* nfev;
  GLOBAL zono_long* status;
  GLOBAL zono_Progress* progress;
  GLOBAL real* workspaces;
  GLOBAL unsigned* counters;
} zono_Job;

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
