// Brent's method (1973) on a closed interval. It has one lane. Until it finishes, the solver's
// point is 0 and its direction 1, so the length of a ray is the variable itself.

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

ZONO_FUNCTION ZONO_WORKSPACE zono_Brent* zono_brent(const zono_Solver* s) {
  return (ZONO_WORKSPACE zono_Brent*)(zono_vector(s, ZONO_VALUES) + ZONO_GRID_POINTS);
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
  zono_vector(s, ZONO_DIRECTION)[0] = 1;
  s->now.length = zono_share_of_bracket(s, 0.381966F);
  zono_ask(s, ZONO_BRENT_STEP, 0, 1);
}

ZONO_FUNCTION real zono_brent_point(const zono_Solver* s, int point) {
  if (s->now.phase == ZONO_BRENT_STEP) {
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

/// The step to the vertex through the three best points, or NaN if that is not to be trusted.
ZONO_FUNCTION real zono_parabolic_step(const zono_Solver* s, real tolerance) {
  const ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const real with_second = (b->best - b->second) * (s->now.value - b->third_value);
  const real with_third = (b->best - b->third) * (s->now.value - b->second_value);
  const real step = ((b->best - b->second) * with_second - (b->best - b->third) * with_third) /
                    (2 * (with_third - with_second));
  const bool is_trusted = fabs(b->earlier_step) > tolerance &&
                          fabs(step) < fabs(b->earlier_step) / 2 && b->best + step > b->low &&
                          b->best + step < b->high;
  return is_trusted ? step : NAN;
}

ZONO_FUNCTION void zono_ask_brent(zono_Solver* s) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const real half_width = b->last / 2 - b->first / 2;
  const real scale = zono_min(fabs(b->best), 2 * half_width) + 0.002F * half_width;
  const real tolerance = s->settings.xtol * scale + 2 * s->settings.epsilon * fabs(b->best);
  const real farther_end = b->best - b->low > b->high - b->best ? b->low : b->high;
  if (s->now.value == -INFINITY) {
    zono_finish_brent(s, ZONO_UNBOUNDED);
    return;
  }
  if (fabs(farther_end - b->best) <= 2 * tolerance) {
    zono_ask(s, ZONO_BRENT_ENDS, 0, 2);
    if (!zono_wants_end(s, 0) && !zono_wants_end(s, 1)) {
      zono_finish_brent(s, ZONO_CONVERGED);
    }
    return;
  }
  if (s->now.iterations >= s->settings.maxiter) {
    zono_finish_brent(s, ZONO_OUT_OF_ITERATIONS);
    return;
  }
  real step = zono_parabolic_step(s, tolerance);
  if (zono_is_finite(step)) {
    b->earlier_step = b->step;
    const real margin = zono_min(b->best + step - b->low, b->high - b->best - step);
    step = margin < 2 * tolerance ? copysign(tolerance, farther_end - b->best) : step;
  } else {
    b->earlier_step = farther_end - b->best;
    step = 0.381966F * farther_end - 0.381966F * b->best;
  }
  b->step = step;
  s->now.length =
      zono_clamp(b->best + copysign(zono_max(fabs(step), tolerance), step), b->low, b->high);
  zono_ask(s, ZONO_BRENT_STEP, 0, 1);
}

ZONO_FUNCTION void zono_take_first_point(zono_Solver* s, real x, real value) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  b->best = b->second = b->third = x;
  s->now.value = b->second_value = b->third_value = value;
  b->step = b->earlier_step = 0;
}

ZONO_FUNCTION void zono_take_point(zono_Solver* s, real x, real value) {
  ZONO_WORKSPACE zono_Brent* b = zono_brent(s);
  const bool is_best = value <= s->now.value;
  const real loser = is_best ? b->best : x;
  const real loser_value = is_best ? s->now.value : value;
  b->best = is_best ? x : b->best;
  s->now.value = is_best ? value : s->now.value;
  b->low = loser < b->best ? loser : b->low;
  b->high = loser < b->best ? b->high : loser;
  if (loser_value <= b->second_value || b->second == b->best) {
    b->third = b->second;
    b->third_value = b->second_value;
    b->second = loser;
    b->second_value = loser_value;
  } else if (loser_value <= b->third_value || b->third == b->best || b->third == b->second) {
    b->third = loser;
    b->third_value = loser_value;
  }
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

ZONO_FUNCTION void zono_read_brent(zono_Solver* s) {
  if (s->now.phase == ZONO_BRENT_ENDS) {
    zono_read_ends(s);
    return;
  }
  const int lowest = s->now.phase == ZONO_BRENT_GRID ? zono_lowest_point(s, ZONO_GRID_POINTS) : 0;
  const real x = zono_brent_point(s, lowest);
  const real value = zono_vector(s, ZONO_VALUES)[lowest];
  if (s->now.iterations >= 0) {
    zono_take_point(s, x, value);
  } else if (s->now.phase == ZONO_BRENT_STEP && !zono_is_finite(value)) {
    zono_ask(s, ZONO_BRENT_GRID, 0, ZONO_GRID_POINTS);
    return;
  } else {
    zono_take_first_point(s, x, value);
  }
  s->now.iterations += 1;
  if (s->now.iterations == 0 && !zono_is_finite(value)) {
    zono_finish_brent(s, value < 0 ? ZONO_UNBOUNDED : ZONO_BAD_START);
  } else {
    zono_ask_brent(s);
  }
}

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
