// What the methods share: the workspace, the map that removes bounds, scales and tolerances.
// The solver is a state machine. A method asks for points and returns; it is called again once
// their values are in the workspace.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

enum {
  ZONO_IDLE,
  ZONO_RETIRED,

  // Waiting for values.
  ZONO_STARTING,
  ZONO_PROBING,
  ZONO_ON_LINE,
  ZONO_TO_STEP,
  ZONO_TO_END,
  ZONO_OPENING,
  ZONO_SEARCHING,
  ZONO_BRENT_STEP,
  ZONO_BRENT_GRID,
  ZONO_BRENT_LADDER,
  ZONO_BRENT_ENDS,
  ZONO_SURVEYING,

  // Passed through between two evaluations.
  ZONO_TO_CHOOSE,
  ZONO_TO_TURN,
  ZONO_TO_RESTART,
  ZONO_TO_PROBE,
  ZONO_TO_OPEN,
  ZONO_TO_REVIEW,
  ZONO_FINISHED
};

/// The bits of `doubts`: see review.h.
enum {
  ZONO_MAY_BE_PLATEAU = 1,
  ZONO_MAY_BE_SADDLE = 2,
  ZONO_MAY_BE_RIDGE = 4,

  /// Only the last moves were small, by a tolerance that is still that of a far larger start.
  ZONO_MAY_BE_COARSE = 8,

  /// A variable has grown far beyond its start.
  ZONO_MAY_BE_ASTRAY = 16,

  /// The point may lie on the floor of a narrow valley, which the method cannot see along.
  ZONO_MAY_BE_VALLEY = 32,

  /// An update of BFGS has gone so wrong that the axes may be nearly parallel.
  ZONO_MAY_BE_SKEWED = 64,

  /// The method has no way to tell.
  ZONO_MAY_BE_ANYTHING = 128,

  /// No doubt by itself: on the way, BFGS has found no curvature along an axis.
  ZONO_HAS_BEEN_FLAT = 256,

  /// Nor is this: it has hardly begun, or its last probes found other curvatures than it expected.
  /// In a valley they do, as each update lengthens the axes along it.
  ZONO_IS_LEARNING = 512,

  /// Nor this: on an excursion, it has expected to end far above the kept value.
  ZONO_HAS_HALTED = 1024,

  /// The method has not ended, but has been long on its way among sizes that may be the cause.
  ZONO_IS_CRAWLING = 2048,

  ZONO_SIGNS_OF_VALLEY = ZONO_HAS_BEEN_FLAT | ZONO_IS_LEARNING | ZONO_HAS_HALTED,

  ZONO_WORTH_SURVEY = ZONO_MAY_BE_PLATEAU | ZONO_MAY_BE_ASTRAY | ZONO_MAY_BE_ANYTHING
};

/// The kinds of excursion, as bits of `plans`. The lowest goes first.
enum {
  ZONO_SHRINK_ALL = 1,
  ZONO_SHRINK_ALL_FAR = 2,
  ZONO_ONE_KICK = 4,
  ZONO_TWO_KICKS = ZONO_ONE_KICK | 8,
  ZONO_THREE_KICKS = ZONO_TWO_KICKS | 16,

  // By the variables' present sizes: a kick by those of a far larger start would leave a valley.
  ZONO_ONE_FINE_KICK = 32,
  ZONO_TWO_FINE_KICKS = ZONO_ONE_FINE_KICK | 64,

  ZONO_SHRINK_GROWN = 128,
  ZONO_GROW_UNMOVED = 256,

  /// The last resort, which owes nothing to the start or to where it has led.
  ZONO_SET_ALL_TO_ONE = 512,

  /// No excursion: the kept point is no minimum, and its descent has to go on.
  ZONO_RESUME = 1024,

  /// Nor is this: `"auto"` has not yet tried its second method at the kept point.
  ZONO_HAND_OVER = 2048,

  ZONO_LEAVE_VALLEY = ZONO_SHRINK_ALL | ZONO_SHRINK_ALL_FAR
};

/// The workspace is vectors of n numbers, and then the axes. It has three parts, which a driver may
/// put in different kinds of memory.
enum {
  // The held part is indexed only by loops over the variables, so one lane can keep it in
  // registers.
  ZONO_POINT,
  ZONO_SCALE,
  ZONO_SAVED_POINT,
  ZONO_SLOPES,
  ZONO_LAST_STEP,
  ZONO_LONGEST_PROBES,

  /// Six vectors that do not outlast a call of `zono_advance`.
  ZONO_SCRATCH,
  ZONO_PER_LONGEST = ZONO_SCRATCH,
  ZONO_PER_SHORTEST,

  /// The cold part, which most problems never read. Nine vectors serve Chazan-Miranker or a survey.
  ZONO_SEARCHES = ZONO_SCRATCH + 6,

  // The variables as they were given, and as they were before an excursion.
  ZONO_ORIGIN = ZONO_SEARCHES + 9,
  ZONO_KEPT_POINT,

  // The rest.
  ZONO_DIRECTION,

  /// Four vectors.
  ZONO_VALUES,

  // Only with bounds.
  ZONO_LOWER = ZONO_VALUES + 4,
  ZONO_UPPER,
  ZONO_LOWER_EASE,
  ZONO_UPPER_EASE,
  ZONO_START,
  ZONO_FREE_START,
  ZONO_ALL_VECTORS
};

typedef ZONO_WORKSPACE real* zono_Vector;

typedef struct {
  zono_Vector held;
  zono_Vector cold;
  zono_Vector rest;
} zono_Workspace;

typedef struct {
  zono_Settings settings;
  zono_Progress now;
  zono_Workspace workspace;
} zono_Solver;

/// A vector whose entries lie `stride` apart.
typedef struct {
  zono_Vector first;
  int stride;
} zono_Axis;

/// The point `length` along `axis` from the best point, and perhaps moved by `offset` first.
typedef struct {
  zono_Axis axis;
  real length;

  /// The number of an axis; 0 for none. A survey has -1 - i: the point is then `axis` itself, with
  /// `length` as variable i.
  int offset;
} zono_Ray;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares i.
#define ZONO_EACH_OF_LANE(i, s) \
  ZONO_UNROLLED_IF_HELD for (int i = ZONO_LANE; i < zono_n(s); i += ZONO_LANES)
// NOLINTEND(bugprone-macro-parentheses)

/// The number of variables. NVRTC unrolls a function's loops before it sees who calls it.
ZONO_FUNCTION int zono_n(const zono_Solver* s) {
#ifdef ZONO_N
  return ZONO_N;
#else
  return s->settings.n;
#endif
}

ZONO_FUNCTION real zono_min(real a, real b) { return b < a ? b : a; }
ZONO_FUNCTION real zono_max(real a, real b) { return b > a ? b : a; }
ZONO_FUNCTION bool zono_is_finite(real a) { return fabs(a) < INFINITY; }
ZONO_FUNCTION bool zono_any(bool condition) { return zono_count(condition) > 0; }

/// NaN gives `from`.
ZONO_FUNCTION real zono_clamp(real a, real from, real to) {
  return zono_min(zono_max(from, a), to);
}

// Odd strides put the lanes of a GPU in different banks.

ZONO_FUNCTION int zono_axis_offset(const zono_Settings* settings, int j) {
  const int vectors = settings->is_bounded != 0 ? ZONO_ALL_VECTORS : ZONO_LOWER;
  return (vectors - ZONO_DIRECTION) * settings->n + j * (settings->n | 1);
}

ZONO_FUNCTION int zono_rest_size(const zono_Settings* settings) {
  const int of_brent = 11;
  return settings->method == ZONO_BRENT ? of_brent : zono_axis_offset(settings, settings->n) | 1;
}

ZONO_FUNCTION int zono_workspace_size(const zono_Settings* settings) {
  return (ZONO_DIRECTION * settings->n + zono_rest_size(settings)) | 1;
}

ZONO_FUNCTION zono_Workspace zono_in_one_piece(const zono_Settings* settings, zono_Vector piece) {
  const zono_Workspace parts = {piece, piece + ZONO_SEARCHES * settings->n,
                                piece + ZONO_DIRECTION * settings->n};
  return parts;
}

ZONO_FUNCTION zono_Vector zono_vector(const zono_Solver* s, int which) {
  if (which < ZONO_SEARCHES) {
    return s->workspace.held + which * zono_n(s);
  }
  return which < ZONO_DIRECTION ? s->workspace.cold + (which - ZONO_SEARCHES) * zono_n(s)
                                : s->workspace.rest + (which - ZONO_DIRECTION) * zono_n(s);
}

ZONO_FUNCTION zono_Axis zono_axis(const zono_Solver* s, int j) {
  const zono_Axis along = {s->workspace.rest + zono_axis_offset(&s->settings, j), 1};
  const zono_Axis across = {s->workspace.rest + zono_axis_offset(&s->settings, 0) + j,
                            zono_n(s) | 1};
  return ZONO_INTERLEAVES_AXES ? across : along;
}

ZONO_FUNCTION zono_Axis zono_direction(const zono_Solver* s) {
  const zono_Axis direction = {zono_vector(s, ZONO_DIRECTION), 1};
  return direction;
}

ZONO_FUNCTION zono_Vector zono_at(zono_Axis axis, int i) { return axis.first + i * axis.stride; }

ZONO_FUNCTION void zono_ask(zono_Solver* s, int phase, int first_point, int end_point) {
  s->now.phase = phase;
  s->now.next_point = first_point;
  s->now.end_point = end_point;
}

ZONO_FUNCTION void zono_finish(zono_Solver* s, int status) {
  s->now.phase = ZONO_FINISHED;
  s->now.status = status;
}

ZONO_FUNCTION zono_Ray zono_ray(zono_Axis axis, real length) {
  const zono_Ray ray = {axis, length, 0};
  return ray;
}

ZONO_FUNCTION real zono_along(const zono_Solver* s, zono_Ray ray, int i) {
  const real from = zono_vector(s, ZONO_POINT)[i];
  return zono_fma(ray.length, *zono_at(ray.axis, i),
                  ray.offset > 0 ? from + *zono_at(zono_axis(s, ray.offset), i) : from);
}

ZONO_FUNCTION real zono_surveyed(zono_Ray ray, int i) {
  return ray.offset == -1 - i ? ray.length : *zono_at(ray.axis, i);
}

/// Folds a free variable into `from` to `to`, one of which may be infinite. The first reflection
/// leaves the far end out of its sums, which would round to the width.
ZONO_FUNCTION real zono_mirrored(real y, real from, real to) {
  const real period = 2 * (to - from);
  const real reflected = y < from ? from + (from - y) : to - (y - to);
  if (!zono_is_finite(period) || (reflected >= from && reflected <= to)) {
    return reflected;
  }
  const real phase = zono_fma(-period, floor((y - from) / period), y - from);
  return from + zono_min(phase, period - phase);
}

/// The variable for which the methods' free `y` stands. The map is smooth, is the identity away
/// from the bounds, and meets each in a parabola.
ZONO_FUNCTION real zono_bounded(const zono_Solver* s, int i, real y) {
  if (s->settings.is_bounded == 0) {
    return y;
  }
  const real lower = zono_vector(s, ZONO_LOWER)[i];
  const real upper = zono_vector(s, ZONO_UPPER)[i];
  if (y == zono_vector(s, ZONO_FREE_START)[i] || lower == upper) {
    return zono_vector(s, ZONO_START)[i];
  }
  const real lower_ease = zono_vector(s, ZONO_LOWER_EASE)[i];
  const real upper_ease = zono_vector(s, ZONO_UPPER_EASE)[i];
  const real from = lower - lower_ease;
  const real to = upper + upper_ease;
  real x = y < from || y > to ? zono_mirrored(y, from, to) : y;
  if (x < lower + lower_ease) {
    x = zono_fma(x - from, (x - from) / (4 * lower_ease), lower);
  } else if (x > upper - upper_ease) {
    x = zono_fma(x - to, (to - x) / (4 * upper_ease), upper);
  }
  return zono_clamp(x, lower, upper);
}

/// Notes a variable's bounds, and returns the free value that stands for its start `x`.
ZONO_FUNCTION real zono_set_bounds(const zono_Solver* s, int i, real x, real lower, real upper) {
  const real scale = zono_vector(s, ZONO_SCALE)[i];
  const real most = upper / 4 - lower / 4;
  const real lower_ease =
      zono_is_finite(lower) ? zono_min(most, 0.1F * zono_max(scale, fabs(lower))) : 0;
  const real upper_ease =
      zono_is_finite(upper) ? zono_min(most, 0.1F * zono_max(scale, fabs(upper))) : 0;
  real y = zono_is_finite(x) ? x : 0;
  if (y < lower + lower_ease && y >= lower) {
    y = lower - lower_ease + 2 * sqrt(lower_ease) * sqrt(y - lower);
  } else if (y > upper - upper_ease && y <= upper) {
    y = upper + upper_ease - 2 * sqrt(upper_ease) * sqrt(upper - y);
  }
  zono_vector(s, ZONO_LOWER)[i] = lower;
  zono_vector(s, ZONO_UPPER)[i] = upper;
  zono_vector(s, ZONO_LOWER_EASE)[i] = lower_ease;
  zono_vector(s, ZONO_UPPER_EASE)[i] = upper_ease;
  zono_vector(s, ZONO_START)[i] = x;
  zono_vector(s, ZONO_FREE_START)[i] = y;
  return y;
}

ZONO_FUNCTION real zono_within_bounds(const zono_Solver* s, int i, real x) {
  return s->settings.is_bounded == 0
             ? x
             : zono_clamp(x, zono_vector(s, ZONO_LOWER)[i], zono_vector(s, ZONO_UPPER)[i]);
}

ZONO_FUNCTION real zono_within_width(const zono_Solver* s, int i, real length) {
  return s->settings.is_bounded == 0
             ? length
             : zono_min(length, zono_vector(s, ZONO_UPPER)[i] - zono_vector(s, ZONO_LOWER)[i]);
}

/// A variable's magnitude, with `share` of that of its start, so that it is never 0.
ZONO_FUNCTION real zono_magnitude(const zono_Solver* s, int i, real share) {
  const real own = fabs(zono_vector(s, ZONO_POINT)[i]);
  return zono_within_width(s, i, own + share * zono_vector(s, ZONO_SCALE)[i]);
}

ZONO_FUNCTION real zono_size(const zono_Solver* s, int i) { return zono_magnitude(s, i, 1); }
ZONO_FUNCTION real zono_fine(const zono_Solver* s, int i) { return zono_magnitude(s, i, 1e-3F); }

ZONO_FUNCTION bool zono_is_large_move(const zono_Solver* s, int i, real move) {
  return fabs(move) > s->settings.xtol * zono_fine(s, i);
}

ZONO_FUNCTION bool zono_is_small_gain(const zono_Solver* s, real gain) {
  return gain <= s->settings.ftol * fabs(s->now.value);
}

/// How much of a value may be rounding.
ZONO_FUNCTION real zono_noise(const zono_Solver* s) {
  return 4 * s->settings.epsilon * fabs(s->now.value) + s->settings.least_noise;
}

/// What is neither rounding nor too small to care about.
ZONO_FUNCTION real zono_least_change(const zono_Solver* s) {
  return 4 * zono_noise(s) + s->settings.ftol * fabs(s->now.value);
}

/// Whether the result would be the point from before an excursion.
ZONO_FUNCTION bool zono_prefers_kept(const zono_Solver* s) {
  return s->now.excursions > 0 && s->now.value >= s->now.bar && s->now.value > s->settings.target;
}

ZONO_FUNCTION bool zono_prefers_kept_minimum(const zono_Solver* s) {
  return zono_prefers_kept(s) && (s->now.plans & ZONO_RESUME) == 0;
}

ZONO_FUNCTION bool zono_is_flat(const zono_Solver* s, real behind, real ahead) {
  const real noise = 4 * zono_noise(s);
  return fabs(behind - s->now.value) <= noise && fabs(ahead - s->now.value) <= noise;
}

/// Prepares for `zono_probe_range`.
ZONO_FUNCTION void zono_measure_variables(const zono_Solver* s) {
  zono_sync();
  ZONO_EACH_OF_LANE(i, s) {
    const real longest = zono_within_width(s, i, zono_max(zono_size(s, i), 1));
    const real shortest = 16 * s->settings.epsilon * fabs(zono_vector(s, ZONO_POINT)[i]);
    zono_vector(s, ZONO_PER_LONGEST)[i] = longest > 0 ? zono_rough_inverse(longest) : 0;
    zono_vector(s, ZONO_PER_SHORTEST)[i] = zono_rough_inverse(shortest + s->settings.least_noise);
  }
  zono_sync();
}

typedef struct {
  real shortest;
  real longest;
} zono_Range;

/// The lengths along `axis` at which a first variable has moved enough, and too far.
ZONO_FUNCTION zono_Range zono_probe_range(const zono_Solver* s, zono_Axis axis) {
  real per_shortest = 0;
  real per_longest = 0;
  ZONO_UNROLLED_IF_HELD
  for (int i = 0; i < zono_n(s); ++i) {
    const real pace = fabs(*zono_at(axis, i));
    per_shortest = zono_rough_max(per_shortest, pace * zono_vector(s, ZONO_PER_SHORTEST)[i]);
    per_longest = zono_rough_max(per_longest, pace * zono_vector(s, ZONO_PER_LONGEST)[i]);
  }
  const zono_Range range = {per_shortest > 0 ? zono_rough_inverse(per_shortest) : 1,
                            per_longest > 0 ? zono_rough_inverse(per_longest) : 1};
  return range;
}

/// Ends an iteration, after which `next_phase` follows unless the problem has finished.
ZONO_FUNCTION void zono_end_iteration(zono_Solver* s, int next_phase, int status) {
  bool is_far = s->now.value == -INFINITY;
  ZONO_EACH_OF_LANE(i, s) {
    is_far = is_far || fabs(zono_vector(s, ZONO_POINT)[i]) > s->settings.far;
  }
  s->now.iterations += 1;
  s->now.age += s->now.age < 1 << 30 ? 1 : 0;
  // A review is a request without points. Every other phase makes its own.
  zono_ask(s, next_phase, 0, 0);
  s->now.status = status;
  if (zono_any(is_far)) {
    zono_finish(s, zono_prefers_kept_minimum(s) ? ZONO_CONVERGED : ZONO_UNBOUNDED);
  } else if (s->now.value <= s->settings.target) {
    zono_finish(s, ZONO_TARGET_REACHED);
  } else if (next_phase != ZONO_FINISHED && s->now.iterations >= s->settings.maxiter) {
    // An excursion that has gained nothing in so long is a vain one.
    const real kept = s->now.kept_value;
    s->now.bar = s->now.value < kept - 1e-3F * fabs(kept) ? kept : s->now.bar;
    const bool has_converged = zono_prefers_kept_minimum(s) && s->now.age >= 200 * zono_n(s);
    zono_finish(s, has_converged ? ZONO_CONVERGED : ZONO_OUT_OF_ITERATIONS);
  }
}

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
