// Brent's method (1973) on a closed interval. It has one lane, and the length of a ray is the
// variable itself. Of the progress, `probe` is the size below which |x| no longer refines the
// tolerance, `probe_value` the highest value so far, and `tries` tells whether the ladder was
// tried.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

enum { ZONO_GRID_POINTS = 9 };

typedef struct {
  /// The bracket as it was given, and what is left of it.
  real first, last;
  real low, high;

  /// The three best points so far, and the values of the lesser two.
  real best, second, third;
  real second_value, third_value;

  real step, earlier_step;
} zono_Brent;

/// It takes all of the held part but the point.
ZONO_FUNCTION ZONO_WORKSPACE zono_Brent* zono_brent(const zono_Solver* s) {
  return (ZONO_WORKSPACE zono_Brent*)zono_vector(s, ZONO_POINT + 1);
}

ZONO_FUNCTION real zono_share_of_bracket(const zono_Solver* s, real share) {
  const ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  return zono_clamp(zono_fma(share, b->last, (1 - share) * b->first), b->first, b->last);
}

ZONO_FUNCTION void zono_start_brent(zono_Solver* s, real one_end, real other_end) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  b->low = b->first = zono_min(one_end, other_end);
  b->high = b->last = zono_max(one_end, other_end);
  zono_vector(s, ZONO_POINT)[0] = 0;
  s->now.probe = 1e-12F * zono_min(b->last - b->first, 1);
  s->now.tries = 0;
  s->now.length = zono_share_of_bracket(s, 0.381966F);
  zono_ask(s, ZONO_STARTING, 0, 1);
}

/// From the end that is farther from 0, geometrically towards the point that is nearest to it.
ZONO_FUNCTION real zono_rung(const zono_Solver* s, int rung) {
  const ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const real centre = zono_clamp(0, b->first, b->last);
  const real end = b->last - centre >= centre - b->first ? b->last : b->first;
  const real share = exp2((real)(sizeof(real) == 4 ? -8 : -16) * (real)rung);
  return zono_clamp(centre + (end - centre) * share, b->first, b->last);
}

ZONO_FUNCTION real zono_brent_point(const zono_Solver* s, int point) {
  if (s->now.phase == ZONO_BRENT_LADDER) {
    return zono_rung(s, point + 1);
  }
  if (s->now.phase == ZONO_STARTING || s->now.phase == ZONO_BRENT_STEP) {
    return s->now.length;
  }
  const int last_point = s->now.phase == ZONO_BRENT_GRID ? ZONO_GRID_POINTS - 1 : 1;
  return zono_share_of_bracket(s, (real)point / (real)last_point);
}

/// An end is worth a look if it still bounds the interval.
ZONO_FUNCTION bool zono_wants_end(const zono_Solver* s, int point) {
  const ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  return point == 0 ? b->low == b->first : b->high == b->last;
}

ZONO_FUNCTION void zono_finish_brent(zono_Solver* s, int status) {
  zono_vector(s, ZONO_POINT)[0] = zono_brent(s)->best;
  zono_finish(s, status);
}

/// The step to the vertex through the three best points. It may be anything, NaN too.
ZONO_FUNCTION real zono_parabolic_step(const zono_Solver* s) {
  const ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const real with_second = (b->best - b->second) * (s->now.value - b->third_value);
  const real with_third = (b->best - b->third) * (s->now.value - b->second_value);
  return zono_quotient((b->best - b->second) * with_second - (b->best - b->third) * with_third,
                       2 * (with_third - with_second));
}

ZONO_FUNCTION void zono_ask_for_ends(zono_Solver* s) {
  zono_ask(s, ZONO_BRENT_ENDS, 0, 2);
  if (!zono_wants_end(s, 0) && !zono_wants_end(s, 1)) {
    zono_finish_brent(s, ZONO_CONVERGED);
  }
}

/// What follows when the interval has shrunk to the tolerance. If all values were alike, the
/// bracket may be so wide that the function is flat in nearly all of it.
ZONO_FUNCTION void zono_leave_interval(zono_Solver* s) {
  const bool was_flat = s->now.probe_value - s->now.value <= 64 * zono_noise(s);
  if (was_flat && s->now.tries == 0) {
    s->now.tries = 1;
    zono_ask(s, ZONO_BRENT_LADDER, 0, ZONO_GRID_POINTS);
  } else {
    zono_ask_for_ends(s);
  }
}

ZONO_FUNCTION void zono_ask_brent(zono_Solver* s) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const real scale = zono_min(fabs(b->best), b->last - b->first) + s->now.probe;
  const real tolerance = s->settings.xtol * scale + 2 * s->settings.epsilon * fabs(b->best);
  const real farther_end = b->best - b->low > b->high - b->best ? b->low : b->high;
  if (s->now.value == -INFINITY) {
    zono_finish_brent(s, ZONO_UNBOUNDED);
    return;
  }
  if (fabs(farther_end - b->best) <= 2 * tolerance) {
    zono_leave_interval(s);
    return;
  }
  if (s->now.iterations >= s->settings.maxiter) {
    zono_finish_brent(s, ZONO_OUT_OF_ITERATIONS);
    return;
  }
  const real to_vertex = zono_parabolic_step(s);
  const real margin = zono_min(b->best + to_vertex - b->low, b->high - b->best - to_vertex);
  const bool is_trusted = fabs(b->earlier_step) > tolerance &&
                          fabs(to_vertex) < fabs(b->earlier_step) / 2 && margin > 0;
  const real parabolic =
      margin < 2 * tolerance ? copysign(tolerance, farther_end - b->best) : to_vertex;
  const real step = is_trusted ? parabolic : 0.381966F * farther_end - 0.381966F * b->best;
  b->earlier_step = is_trusted ? b->step : farther_end - b->best;
  b->step = step;
  s->now.length =
      zono_clamp(b->best + copysign(zono_max(fabs(step), tolerance), step), b->low, b->high);
  zono_ask(s, ZONO_BRENT_STEP, 0, 1);
}

ZONO_FUNCTION void zono_take_first_point(zono_Solver* s, real x, real value) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  b->best = b->second = b->third = x;
  s->now.value = b->second_value = b->third_value = value;
  s->now.probe_value = value;
  b->step = b->earlier_step = 0;
}

/// It has choices in place of branches, at which a GPU's problems would part ways.
ZONO_FUNCTION void zono_take_point(zono_Solver* s, real x, real value) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const bool is_best = value <= s->now.value;
  s->now.probe_value = zono_max(s->now.probe_value, value);
  const real loser = is_best ? b->best : x;
  const real loser_value = is_best ? s->now.value : value;
  b->best = is_best ? x : b->best;
  s->now.value = is_best ? value : s->now.value;
  b->low = loser < b->best ? loser : b->low;
  b->high = loser < b->best ? b->high : loser;
  const bool is_second = loser_value <= b->second_value || b->second == b->best;
  const bool is_third =
      loser_value <= b->third_value || b->third == b->best || b->third == b->second;
  const real third = is_third ? loser : b->third;
  const real third_value = is_third ? loser_value : b->third_value;
  b->third = is_second ? b->second : third;
  b->third_value = is_second ? b->second_value : third_value;
  b->second = is_second ? loser : b->second;
  b->second_value = is_second ? loser_value : b->second_value;
}

/// All steps but the first and the last end here.
ZONO_FUNCTION void zono_step_brent(zono_Solver* s, real value) {
  zono_take_point(s, s->now.length, value);
  s->now.iterations += 1;
  zono_ask_brent(s);
}

ZONO_FUNCTION void zono_read_ends(zono_Solver* s) {
  for (int point = 0; point < 2; ++point) {
    if (zono_wants_end(s, point) && zono_vector(s, ZONO_VALUES)[point] <= s->now.value) {
      zono_brent(s)->best = zono_brent_point(s, point);
      s->now.value = zono_vector(s, ZONO_VALUES)[point];
    }
  }
  zono_finish_brent(s, s->now.value == -INFINITY ? ZONO_UNBOUNDED : ZONO_CONVERGED);
}

ZONO_FUNCTION void zono_read_first_points(zono_Solver* s) {
  const int lowest = s->now.phase == ZONO_BRENT_GRID ? zono_lowest_point(s, ZONO_GRID_POINTS) : 0;
  const real value = zono_vector(s, ZONO_VALUES)[lowest];
  if (s->now.phase == ZONO_STARTING && !zono_is_finite(value)) {
    zono_ask(s, ZONO_BRENT_GRID, 0, ZONO_GRID_POINTS);
    return;
  }
  zono_take_first_point(s, zono_brent_point(s, lowest), value);
  s->now.iterations = 0;
  if (zono_is_finite(value)) {
    zono_ask_brent(s);
  } else {
    zono_finish_brent(s, value < 0 ? ZONO_UNBOUNDED : ZONO_BAD_START);
  }
}

/// Starts again between the neighbours of the lowest rung, if that is clearly lower.
ZONO_FUNCTION void zono_read_ladder(zono_Solver* s) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const int rung = zono_lowest_point(s, ZONO_GRID_POINTS) + 1;
  const real value = zono_vector(s, ZONO_VALUES)[rung - 1];
  if (!(value < s->now.value - 4 * zono_noise(s))) {
    zono_ask_for_ends(s);
    return;
  }
  const real outer = zono_rung(s, rung - 1);
  const real inner =
      rung < ZONO_GRID_POINTS ? zono_rung(s, rung + 1) : zono_clamp(0, b->first, b->last);
  b->low = zono_min(inner, outer);
  b->high = zono_max(inner, outer);
  zono_take_first_point(s, zono_rung(s, rung), value);
  zono_ask_brent(s);
}

ZONO_FUNCTION void zono_read_brent(zono_Solver* s) {
  if (s->now.phase == ZONO_BRENT_STEP) {
    zono_step_brent(s, zono_vector(s, ZONO_VALUES)[0]);
  } else if (s->now.phase == ZONO_BRENT_LADDER) {
    zono_read_ladder(s);
  } else if (s->now.phase == ZONO_BRENT_ENDS) {
    zono_read_ends(s);
  } else {
    zono_read_first_points(s);
  }
}

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
