// The method of Chazan and Miranker (1970): n searches along one direction, from n points. Two
// minima on parallel lines differ by a vector that is conjugate to the direction.
//
// The direction is the paper's v_1, and axis j the offset v_2 + ... + v_(j+1) of search j.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

/// Each has an entry for each search. The values of its three points and of its trial are the four
/// vectors of `ZONO_VALUES`.
enum {
  ZONO_PLACES = ZONO_SEARCHES,
  ZONO_TRIALS = ZONO_PLACES + 3,
  ZONO_MINIMA,
  ZONO_BENDS,
  ZONO_FIRST_VALUES,
  ZONO_WIDTHS,
  ZONO_EARLIER_WIDTHS
};

ZONO_FUNCTION void zono_restart(zono_Solver* s) {
  const bool is_start = s->now.age == 0;
  const real share = is_start ? 0.1F * s->settings.beta : sqrt(sqrt(s->settings.epsilon));
  ZONO_EACH_OF_LANE(i, s) {
    const real length = share * (is_start ? zono_size(s, i) : zono_fine(s, i));
    for (int j = 0; j < zono_n(s); ++j) {
      *zono_at(zono_axis(s, j), i) = i > 0 && i <= j ? length : 0;
    }
    zono_vector(s, ZONO_DIRECTION)[i] = i == 0 ? length : 0;
    zono_vector(s, ZONO_SAVED_POINT)[i] = zono_vector(s, ZONO_POINT)[i];
  }
  s->now.sweep_value = s->now.value;
  s->now.recent_gain = 0;
  s->now.small_steps = 0;
  s->now.searches_since_restart = 0;
  s->now.phase = ZONO_TO_OPEN;
}

ZONO_FUNCTION void zono_ask_for_openings(zono_Solver* s) {
  zono_measure_variables(s);
  const zono_Range range = zono_probe_range(s, zono_direction(s));
  s->now.longest_probe = range.longest;
  s->now.probe = zono_clamp(1, range.shortest, range.longest);
  s->now.tries = 0;
  if (ZONO_LANE == 0) {
    zono_vector(s, ZONO_VALUES + 1)[0] = s->now.value;
  }
  zono_ask(s, ZONO_OPENING, 0, 3 * zono_n(s));
}

ZONO_FUNCTION bool zono_search_wants(const zono_Solver* s, int point) {
  const int n = zono_n(s);
  if (s->now.phase == ZONO_SEARCHING) {
    return zono_is_finite(zono_vector(s, ZONO_TRIALS)[point - 3 * n]);
  }
  return point / n != 1 || (point != n && s->now.tries == 0);
}

ZONO_FUNCTION zono_Ray zono_search_ray(const zono_Solver* s, int point) {
  const int j = point % zono_n(s);
  const int side = point / zono_n(s) - 1;
  const real length = side == 2 ? zono_vector(s, ZONO_TRIALS)[j] : (real)side * s->now.probe;
  const zono_Ray ray = {zono_direction(s), length, j};
  return ray;
}

ZONO_FUNCTION zono_Triple zono_triple(const zono_Solver* s, int j) {
  const zono_Triple p = {zono_vector(s, ZONO_PLACES)[j],     zono_vector(s, ZONO_PLACES + 1)[j],
                         zono_vector(s, ZONO_PLACES + 2)[j], zono_vector(s, ZONO_VALUES)[j],
                         zono_vector(s, ZONO_VALUES + 1)[j], zono_vector(s, ZONO_VALUES + 2)[j]};
  return p;
}

ZONO_FUNCTION void zono_read_openings(zono_Solver* s) {
  const int most_tries = s->now.searches_since_restart < zono_n(s) ? 30 : 4;
  const bool is_flat =
      zono_is_flat(s, zono_vector(s, ZONO_VALUES)[0], zono_vector(s, ZONO_VALUES + 2)[0]);
  // Level for so long a way, the direction follows the floor of a valley.
  s->now.doubts |= is_flat && 100 * s->now.probe > s->now.longest_probe ? ZONO_MAY_BE_VALLEY : 0;
  if (is_flat && s->now.probe < s->now.longest_probe && s->now.tries < most_tries) {
    s->now.probe = zono_min(16 * s->now.probe, s->now.longest_probe);
    s->now.tries += 1;
    s->now.next_point = 0;
    return;
  }
  ZONO_EACH_OF_LANE(j, s) {
    for (int k = 0; k < 3; ++k) {
      zono_vector(s, ZONO_PLACES + k)[j] = (real)(k - 1) * s->now.probe;
    }
    const zono_Triple p = zono_triple(s, j);
    zono_vector(s, ZONO_FIRST_VALUES)[j] = zono_is_finite(p.f1) ? p.f1 : zono_least(p);
    zono_vector(s, ZONO_TRIALS)[j] = 0;
    zono_vector(s, ZONO_BENDS)[j] = 0;
    zono_vector(s, ZONO_WIDTHS)[j] = INFINITY;
    zono_vector(s, ZONO_EARLIER_WIDTHS)[j] = INFINITY;
  }
  s->now.tries = 0;
  s->now.phase = ZONO_TO_CHOOSE;
}

/// Takes in the value of the search's last trial, and returns its next.
ZONO_FUNCTION real zono_continue_search(const zono_Solver* s, int j) {
  zono_Triple p = zono_triple(s, j);
  real dropped = 0;
  real dropped_value = INFINITY;
  if (s->now.tries > 0) {
    const zono_Triple before = p;
    p = zono_insert(p, zono_vector(s, ZONO_TRIALS)[j], zono_vector(s, ZONO_VALUES + 3)[j]);
    const real of_dropped_end = p.t2 < before.t2 ? before.f2 : INFINITY;
    dropped = p.t0 > before.t0 ? before.t0 : before.t2;
    dropped_value = p.t0 > before.t0 ? before.f0 : of_dropped_end;
    zono_vector(s, ZONO_PLACES)[j] = p.t0;
    zono_vector(s, ZONO_PLACES + 1)[j] = p.t1;
    zono_vector(s, ZONO_PLACES + 2)[j] = p.t2;
    zono_vector(s, ZONO_VALUES)[j] = p.f0;
    zono_vector(s, ZONO_VALUES + 1)[j] = p.f1;
    zono_vector(s, ZONO_VALUES + 2)[j] = p.f2;
  }
  const zono_Parabola fit = zono_fit_lowest(p, dropped, dropped_value);
  const real width = p.t2 - p.t0;
  const real best = zono_best(p);
  const bool is_slow = width > zono_vector(s, ZONO_EARLIER_WIDTHS)[j] / 2;
  zono_vector(s, ZONO_EARLIER_WIDTHS)[j] = zono_vector(s, ZONO_WIDTHS)[j];
  zono_vector(s, ZONO_WIDTHS)[j] = best == p.t1 ? width : INFINITY;
  // Before the variables have moved together, a long step in one often leads into a wrong valley.
  const bool is_early = s->now.age < zono_n(s) && s->now.age < 4;
  const real reach = is_early ? zono_max(s->now.probe, s->now.longest_probe / 2) : INFINITY;
  const real minimum = fit.bend > 0 ? zono_clamp(fit.vertex, best - width, best + width) : best;
  zono_vector(s, ZONO_MINIMA)[j] = zono_clamp(minimum, -reach, reach);
  if (fit.bend > 0) {
    zono_vector(s, ZONO_BENDS)[j] = fit.bend;
  }
  const real gain = zono_vector(s, ZONO_FIRST_VALUES)[j] - zono_least(p);
  const real noise = zono_max(zono_noise(s), 4 * s->settings.epsilon * fabs(zono_least(p)));
  const real wanted = zono_next_trial(p, fit, 1e-6F * gain + noise, is_slow);
  const real trial = zono_clamp(wanted, -reach, reach);
  const bool is_new = trial != p.t0 && trial != p.t1 && trial != p.t2;
  return zono_is_finite(wanted) && is_new && s->now.tries < 30 ? trial : NAN;
}

ZONO_FUNCTION void zono_choose_trials(zono_Solver* s) {
  bool goes_on = false;
  // Too long to be unrolled, and it uses no held vector.
  for (int j = ZONO_LANE; j < zono_n(s); j += ZONO_LANES) {
    if (zono_is_finite(zono_vector(s, ZONO_TRIALS)[j])) {
      const real trial = zono_continue_search(s, j);
      zono_vector(s, ZONO_TRIALS)[j] = trial;
      goes_on = goes_on || zono_is_finite(trial);
    }
  }
  s->now.tries += 1;
  const int n = zono_n(s);
  zono_ask(s, zono_any(goes_on) ? ZONO_SEARCHING : ZONO_TO_TURN, 3 * n, 4 * n);
}

/// The multiple of the old direction that becomes the last vector: it is to gain a tenth of
/// what searches have gained of late.
ZONO_FUNCTION real zono_last_length(const zono_Solver* s, zono_Triple first) {
  const real moved = fabs(zono_vector(s, ZONO_MINIMA)[0]);
  const real bend = zono_vector(s, ZONO_BENDS)[0];
  const real rise =
      zono_max(0.3F * zono_rough_root(2 * s->now.recent_gain), 10 * zono_rough_root(zono_noise(s)));
  const real least = first.f0 == INFINITY || first.f2 == INFINITY ? s->now.probe / 4 : s->now.probe;
  const real length =
      bend > 0 ? rise * zono_rough_inverse(zono_rough_root(2 * bend)) : zono_max(moved / 10, least);
  return zono_min(length, zono_max(4 * s->now.probe, moved));
}

/// Replaces variable i of the direction and of the offsets by the differences of the minima.
ZONO_FUNCTION void zono_shift_vectors(const zono_Solver* s, int i, real last_length) {
  const int n = zono_n(s);
  const real old = zono_vector(s, ZONO_DIRECTION)[i];
  real minimum = zono_vector(s, ZONO_MINIMA)[0];
  real second_minimum = minimum;
  real second_offset = 0;
  real offset = 0;
  zono_vector(s, ZONO_DIRECTION)[i] = last_length * old;
  for (int j = 1; j < n; ++j) {
    minimum = zono_vector(s, ZONO_BENDS)[j] > 0 ? zono_vector(s, ZONO_MINIMA)[j] : minimum;
    if (j == 1) {
      second_offset = *zono_at(zono_axis(s, 1), i);
      zono_vector(s, ZONO_DIRECTION)[i] = second_offset + (minimum - second_minimum) * old;
      second_minimum = minimum;
    }
    offset = (*zono_at(zono_axis(s, j), i) - second_offset) + (minimum - second_minimum) * old;
    *zono_at(zono_axis(s, j - 1), i) = offset;
  }
  *zono_at(zono_axis(s, n - 1), i) = offset + last_length * old;
}

/// Whether rounding has ended the fall of the value, and no start of the wrong size explains it.
ZONO_FUNCTION bool zono_has_fallen_to_zero(const zono_Solver* s) {
  const real share = sizeof(real) == 4 ? 1e-13F : 1e-22F;
  return fabs(s->now.value) <= share * fabs(s->now.start_value) && !zono_has_other_size(s, 30, 10);
}

/// A sweep is n iterations. Returns the phase that follows it.
ZONO_FUNCTION int zono_end_sweep(zono_Solver* s) {
  bool is_large = false;
  ZONO_EACH_OF_LANE(i, s) {
    const real now = zono_vector(s, ZONO_POINT)[i];
    is_large = is_large || zono_is_large_move(s, i, now - zono_vector(s, ZONO_SAVED_POINT)[i]);
    zono_vector(s, ZONO_SAVED_POINT)[i] = now;
  }
  const bool is_small =
      !zono_any(is_large) || zono_is_small_gain(s, s->now.sweep_value - s->now.value);
  s->now.sweep_value = s->now.value;
  s->now.small_steps = is_small ? s->now.small_steps + 1 : 0;
  const bool is_second_sweep = s->now.searches_since_restart == 2 * zono_n(s);
  if (s->now.searches_since_restart == 3 * zono_n(s)) {
    s->now.searches_since_restart = 2 * zono_n(s);  // Later sweeps are all alike.
  }
  if (zono_has_come_back(s) || zono_is_in_vain(s)) {
    return zono_phase_after_return(s);
  }
  if (zono_is_crawling(s)) {
    s->now.doubts = ZONO_IS_CRAWLING;
    return ZONO_TO_REVIEW;
  }
  if (s->now.small_steps < 2) {
    return ZONO_TO_OPEN;
  }
  if (!is_second_sweep) {
    return ZONO_TO_RESTART;
  }
  s->now.doubts = ZONO_MAY_BE_ANYTHING | (s->now.doubts & ZONO_MAY_BE_VALLEY);
  s->now.doubts |= zono_has_fallen_to_zero(s) ? 0 : zono_doubt_of_descent(s);
  s->now.doubts |= s->now.value == s->now.start_value ? zono_doubt_of_tolerance(s) : 0;
  return zono_phase_after_end(s);
}

/// Moves to the best point of the first search, and turns to the next direction.
ZONO_FUNCTION void zono_turn(zono_Solver* s) {
  const zono_Triple first = zono_triple(s, 0);
  const real gain = s->now.value - zono_least(first);
  const zono_Ray ray = zono_ray(zono_direction(s), zono_best(first));
  s->now.value = zono_least(first);
  s->now.recent_gain = zono_max(gain, s->now.recent_gain * s->settings.gain_decay);
  const real last_length = zono_last_length(s, first);
  ZONO_EACH_OF_LANE(i, s) {
    if (gain > 0) {
      zono_vector(s, ZONO_POINT)[i] = zono_along(s, ray, i);
    }
    zono_shift_vectors(s, i, last_length);
  }
  s->now.searches_since_restart += 1;
  const bool ends_sweep = s->now.searches_since_restart % zono_n(s) == 0;
  zono_end_iteration(s, ends_sweep ? zono_end_sweep(s) : ZONO_TO_OPEN, ZONO_CONVERGED);
}

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
