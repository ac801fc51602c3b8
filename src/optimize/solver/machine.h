// The solver as its drivers see it. After `zono_begin`, and until the problem has finished:
// evaluate the points that it wants, store their values, and call `zono_advance`.

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.

ZONO_FUNCTION bool zono_may_use(const zono_Solver* s, int method) {
  return s->settings.method == method || (s->settings.method == ZONO_AUTO && method != ZONO_BRENT);
}

ZONO_FUNCTION bool zono_is_in_progress(const zono_Solver* s) {
  return s->now.phase >= ZONO_STARTING && s->now.phase != ZONO_FINISHED;
}

ZONO_FUNCTION bool zono_is_busy(const zono_Solver* s) {
  return zono_is_in_progress(s) && s->now.iterations < s->settings.pause_at;
}

ZONO_FUNCTION void zono_start_variable(const zono_Solver* s, const zono_Job* job, int i, real x) {
  const zono_long at = (zono_long)s->now.problem * s->settings.bounds_stride + i;
  const real lower = s->settings.is_bounded != 0 ? job->lower[at] : -INFINITY;
  const real upper = s->settings.is_bounded != 0 ? job->upper[at] : INFINITY;
  const real inside = zono_is_finite(x) ? zono_clamp(x, lower, upper) : x;
  zono_vector(s, ZONO_SCALE)[i] = zono_min(inside == 0 ? 1 : fabs(inside), upper - lower);
  zono_vector(s, ZONO_ORIGIN)[i] = inside;
  zono_vector(s, ZONO_DIRECTION)[i] = 0;
  zono_vector(s, ZONO_POINT)[i] =
      s->settings.is_bounded != 0 ? zono_set_bounds(s, i, inside, lower, upper) : inside;
}

ZONO_FUNCTION void zono_begin(zono_Solver* s, const zono_Job* job, unsigned problem) {
  GLOBAL const real* start = job->starts + (zono_long)problem * s->settings.start_stride;
  s->now.problem = problem;
  s->now.iterations = -1;
  s->now.evaluations = 0;
  s->now.age = -1;
  s->now.excursions = 0;
  s->now.rescalings = 0;
  if (s->settings.method == ZONO_BRENT) {
    zono_start_brent(s, start[0], start[1]);
    return;
  }
  ZONO_EACH_OF_LANE(i, s) { zono_start_variable(s, job, i, start[i]); }
  zono_ask(s, ZONO_STARTING, 0, 1);
  zono_sync();
}

/// Of the points from `next_point` to `end_point`, some have their values already.
ZONO_FUNCTION bool zono_wants(const zono_Solver* s, int point) {
  const int phase = s->now.phase;
  if (zono_may_use(s, ZONO_BFGS) && phase == ZONO_PROBING) {
    return zono_vector(s, ZONO_IS_UNSIZED)[point % zono_n(s)] != 0;
  }
  if (zono_may_use(s, ZONO_CHAZAN_MIRANKER) && (phase == ZONO_OPENING || phase == ZONO_SEARCHING)) {
    return zono_search_wants(s, point);
  }
  if (zono_may_use(s, ZONO_BRENT)) {
    return phase != ZONO_BRENT_ENDS || zono_wants_end(s, point);
  }
  return phase != ZONO_SURVEYING || zono_survey_wants(s, point);
}

ZONO_FUNCTION zono_Ray zono_ray_to(const zono_Solver* s, int point) {
  const int phase = s->now.phase;
  const zono_Axis direction = zono_direction(s);
  if (zono_may_use(s, ZONO_BRENT)) {
    return zono_ray(direction, zono_brent_point(s, point));
  }
  if (zono_may_use(s, ZONO_BFGS) && phase == ZONO_PROBING) {
    return zono_probe_ray(s, point);
  }
  if (zono_may_use(s, ZONO_CHAZAN_MIRANKER) && (phase == ZONO_OPENING || phase == ZONO_SEARCHING)) {
    return zono_search_ray(s, point);
  }
  if (phase == ZONO_SURVEYING) {
    return zono_survey_ray(s, point);
  }
  return zono_ray(direction, phase == ZONO_STARTING ? 0 : zono_line_length(s, point));
}

/// For any ray but a survey's. If one of the variables is not finite, the point is not to be
/// evaluated: its value is infinity.
ZONO_FUNCTION real zono_variable_along(const zono_Solver* s, zono_Ray ray, int i) {
  const real y = zono_may_use(s, ZONO_BRENT) ? ray.length : zono_along(s, ray, i);
  return s->settings.is_bounded != 0 && zono_is_finite(y) ? zono_bounded(s, i, y) : y;
}

ZONO_FUNCTION real zono_variable(const zono_Solver* s, zono_Ray ray, int i) {
  return ray.offset < 0 ? zono_surveyed(ray, i) : zono_variable_along(s, ray, i);
}

ZONO_FUNCTION real zono_without_nan(real value) { return value < INFINITY ? value : INFINITY; }

ZONO_FUNCTION void zono_store_value(const zono_Solver* s, int point, real value) {
  zono_vector(s, ZONO_VALUES)[point] = zono_without_nan(value);
}

ZONO_FUNCTION void zono_read_start(zono_Solver* s) {
  const bool starts_excursion = s->now.excursions > 0 && s->now.value == INFINITY;
  s->now.value = zono_vector(s, ZONO_VALUES)[0];
  if (starts_excursion) {
    zono_set_bar(s);
  } else {
    s->now.start_value = s->now.value;
  }
  s->now.doubts = 0;
  if (zono_may_use(s, ZONO_BFGS)) {
    zono_start_bfgs(s);
  }
  zono_end_iteration(s, zono_may_use(s, ZONO_BFGS) ? ZONO_TO_PROBE : ZONO_TO_RESTART, ZONO_STOPPED);
  if (s->now.iterations == 0 && !zono_is_finite(s->now.value)) {
    zono_finish(s, ZONO_BAD_START);
  } else if (s->now.value == INFINITY && s->now.phase != ZONO_FINISHED) {
    s->now.phase = zono_give_up_excursion(s);
  }
}

ZONO_FUNCTION void zono_advance_bfgs(zono_Solver* s) {
  if (s->now.phase == ZONO_PROBING) {
    zono_read_probes(s);
  } else if (s->now.phase == ZONO_ON_LINE) {
    zono_read_line(s);
  } else if (s->now.phase == ZONO_TO_STEP) {
    zono_take_step(s);
  } else if (s->now.phase == ZONO_TO_END) {
    zono_end_descent(s);
  }
  if (s->now.phase == ZONO_TO_PROBE) {
    zono_ask_for_probes(s);
  }
}

ZONO_FUNCTION void zono_advance_chazan_miranker(zono_Solver* s) {
  if (s->now.phase == ZONO_OPENING) {
    zono_read_openings(s);
  }
  if (s->now.phase == ZONO_TO_CHOOSE || s->now.phase == ZONO_SEARCHING) {
    zono_choose_trials(s);
  }
  if (s->now.phase == ZONO_TO_TURN) {
    zono_turn(s);
  }
  if (s->now.phase == ZONO_TO_RESTART) {
    zono_restart(s);
  }
  if (s->now.phase == ZONO_TO_OPEN) {
    zono_ask_for_openings(s);
  }
}

/// Writes the results as they stand; a problem that has not finished counts as stopped.
ZONO_FUNCTION void zono_report(const zono_Solver* s, const zono_Job* job) {
  const zono_long problem = s->now.problem;
  const bool is_kept = !zono_may_use(s, ZONO_BRENT) && zono_prefers_kept(s);
  ZONO_EACH_OF_LANE(i, s) {
    job->x[problem * zono_n(s) + i] =
        is_kept ? zono_vector(s, ZONO_KEPT_POINT)[i] : zono_present(s, i);
  }
  if (ZONO_LANE == 0) {
    job->fun[problem] = is_kept ? s->now.kept_value : s->now.value;
    job->nit[problem] = s->now.iterations;
    job->nfev[problem] = s->now.evaluations;
    job->status[problem] = s->now.phase == ZONO_FINISHED ? s->now.status : ZONO_STOPPED;
  }
}

/// All lanes must see the values already.
ZONO_FUNCTION void zono_advance(zono_Solver* s, const zono_Job* job) {
  if (zono_may_use(s, ZONO_BRENT)) {
    zono_read_brent(s);
  } else if (s->now.phase == ZONO_STARTING) {
    zono_read_start(s);
  } else if (s->now.phase == ZONO_TO_REVIEW || s->now.phase == ZONO_SURVEYING) {
    zono_review(s);
  }
  if (zono_may_use(s, ZONO_BFGS)) {
    zono_advance_bfgs(s);
  }
  if (zono_may_use(s, ZONO_CHAZAN_MIRANKER) && s->now.phase >= ZONO_OPENING) {
    zono_advance_chazan_miranker(s);
  }
  if (!zono_is_busy(s)) {
    zono_report(s, job);
  }
  zono_sync();
}

// NOLINTEND(modernize-*, readability-identifier-naming)
