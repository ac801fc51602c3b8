// BFGS in factored form, with central differences along its own axes z_j. They are kept conjugate
// and of unit curvature, so Z Z^T estimates the inverse Hessian.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

/// Each has an entry for each axis.
enum {
  ZONO_PROBES = ZONO_VALUES + 2,
  ZONO_IS_UNSIZED,
  ZONO_SLOPE_CHANGES = ZONO_PER_SHORTEST + 1,
  ZONO_RESCALINGS,
  ZONO_NEW_SLOPES,
  ZONO_PACES
};

/// From so many variables on, trying eight steps at once adds little to the 2 n probes.
enum { ZONO_LADDER_FROM = 16, ZONO_RUNGS = 8 };

/// A probe is this share of the last step, in units of curvature.
#define ZONO_PROBE_SHARE 0.01F

ZONO_FUNCTION void zono_start_bfgs(zono_Solver* s) {
  ZONO_EACH_OF_LANE(j, s) {
    for (int i = 0; i < zono_n(s); ++i) {
      *zono_at(zono_axis(s, j), i) = i == j ? 0.1F * s->settings.beta * zono_size(s, j) : 0;
    }
    zono_vector(s, ZONO_SLOPES)[j] = 0;
    zono_vector(s, ZONO_LAST_STEP)[j] = 0;
  }
  s->now.probe = 1;
  s->now.telling_probe = INFINITY;
  s->now.step = 0;
  s->now.small_steps = 0;
}

ZONO_FUNCTION void zono_ask_for_probes(zono_Solver* s) {
  zono_measure_variables(s);
  ZONO_EACH_OF_LANE(j, s) {
    const zono_Range range = zono_probe_range(s, zono_axis(s, j));
    zono_vector(s, ZONO_PROBES)[j] = zono_clamp(s->now.probe, range.shortest, range.longest);
    zono_vector(s, ZONO_LONGEST_PROBES)[j] = range.longest;
    zono_vector(s, ZONO_IS_UNSIZED)[j] = 1;
  }
  s->now.tries = 0;
  zono_ask(s, ZONO_PROBING, 0, 2 * zono_n(s));
}

/// The first n points lie behind, and the next n ahead.
ZONO_FUNCTION zono_Ray zono_probe_ray(const zono_Solver* s, int point) {
  const int j = point < zono_n(s) ? point : point - zono_n(s);
  const real length = zono_vector(s, ZONO_PROBES)[j];
  return zono_ray(zono_axis(s, j), j == point ? -length : length);
}

/// Shortens probes that left the domain and lengthens those lost in the noise. Tells if any
/// changed.
ZONO_FUNCTION bool zono_resize_probes(zono_Solver* s) {
  if (s->now.tries++ == (s->now.age == 0 ? 30 : 4)) {
    return false;
  }
  bool has_changed = false;
  ZONO_EACH_OF_LANE(j, s) {
    const real behind = zono_vector(s, ZONO_VALUES)[j];
    const real ahead = zono_vector(s, ZONO_VALUES + 1)[j];
    const real length = zono_vector(s, ZONO_PROBES)[j];
    real better = length;
    if (behind == INFINITY || ahead == INFINITY) {
      better = length / 8;
      zono_vector(s, ZONO_LONGEST_PROBES)[j] = better;
    } else if (zono_is_flat(s, behind, ahead)) {
      better = zono_min(16 * length, zono_vector(s, ZONO_LONGEST_PROBES)[j]);
    }
    zono_vector(s, ZONO_PROBES)[j] = better;
    zono_vector(s, ZONO_IS_UNSIZED)[j] = better != length ? 1 : 0;
    has_changed = has_changed || better != length;
  }
  return zono_any(has_changed);
}

ZONO_FUNCTION int zono_lowest_point(const zono_Solver* s, int count) {
  int lowest = 0;
  real least = INFINITY;
  for (int point = 0; point < count; ++point) {
    const real value = zono_vector(s, ZONO_VALUES)[point];
    lowest = value < least ? point : lowest;
    least = zono_min(least, value);
  }
  return lowest;
}

ZONO_FUNCTION void zono_save_best_probe(zono_Solver* s) {
  const int lowest = zono_lowest_point(s, 2 * zono_n(s));
  const zono_Ray ray = zono_probe_ray(s, lowest);
  s->now.probe_value = zono_vector(s, ZONO_VALUES)[lowest];
  ZONO_EACH_OF_LANE(i, s) { zono_vector(s, ZONO_SAVED_POINT)[i] = zono_along(s, ray, i); }
}

/// Finds for each axis the factor that gives it unit curvature, and the slopes along the axes so
/// rescaled. Tells whether f looks smooth: at a kink the curvature grows as the probes shrink.
ZONO_FUNCTION bool zono_take_differences(zono_Solver* s) {
  const real noise = zono_noise(s);
  bool is_rough = false;
  bool is_concave = false;
  bool is_flat = false;
  real least_factor = 1;
  real greatest_factor = 1;
  ZONO_EACH_OF_LANE(j, s) {
    const real behind = zono_vector(s, ZONO_VALUES)[j] - s->now.value;
    const real ahead = zono_vector(s, ZONO_VALUES + 1)[j] - s->now.value;
    const real length = zono_vector(s, ZONO_PROBES)[j];
    const bool is_known = zono_is_finite(ahead + behind) && zono_is_finite(ahead - behind);
    const real rise = is_known ? (ahead - behind) / 2 : 0;
    const real bend = is_known ? ahead + behind : s->now.probe * s->now.probe;
    const real curvature = zono_max(zono_max(fabs(bend), 1e-4F * fabs(rise)), noise);
    real factor = length * zono_rough_inverse(zono_rough_root(curvature));
    factor = s->now.age == 0 ? factor : zono_clamp(factor, 1e-3F, 1e3F);
    const real slope = zono_quotient(rise, length);
    zono_vector(s, ZONO_RESCALINGS)[j] = factor;
    zono_vector(s, ZONO_LAST_STEP)[j] = zono_quotient(zono_vector(s, ZONO_LAST_STEP)[j], factor);
    zono_vector(s, ZONO_SLOPE_CHANGES)[j] = factor * (slope - zono_vector(s, ZONO_SLOPES)[j]);
    zono_vector(s, ZONO_NEW_SLOPES)[j] = factor * slope;
    is_rough = is_rough || !is_known;
    is_concave = is_concave || bend < -noise;
    least_factor = -zono_rough_max(-least_factor, -factor);
    if (zono_vector(s, ZONO_SCALE)[j] > 0) {
      is_flat = is_flat || bend < 16 * noise;
      greatest_factor = zono_rough_max(greatest_factor, factor);
    }
  }
  is_flat = zono_any(is_flat || greatest_factor > 100);
  const bool is_skewed = zono_any(least_factor < (sizeof(real) == 4 ? 0.05F : 0.01F));
  const bool is_learning =
      zono_any(least_factor < 0.75F || greatest_factor > 1.35F) || s->now.age <= 2;
  s->now.doubts &= ZONO_MAY_BE_SKEWED | ZONO_HAS_BEEN_FLAT | ZONO_HAS_HALTED;
  s->now.doubts |= is_flat ? ZONO_MAY_BE_PLATEAU : 0;
  s->now.doubts |= is_learning ? ZONO_IS_LEARNING : 0;
  // The first axes are only guesses.
  if (s->now.age > 0) {
    s->now.doubts |= (is_flat ? ZONO_HAS_BEEN_FLAT : 0) | (is_skewed ? ZONO_MAY_BE_SKEWED : 0);
  }
  s->now.is_concave = zono_any(is_concave) ? 1 : 0;
  is_rough = zono_any(is_rough || least_factor <= 0.6F);
  // Probes that keep their length find the same curvature again, even at a kink. So where another
  // method can take over, only far shorter ones clear a doubt. The first axes are rough anyway.
  if (is_rough && s->settings.method == ZONO_AUTO && s->now.age > 2) {
    s->now.telling_probe = s->now.probe / 256;
  }
  return !is_rough && s->now.is_concave == 0 && s->now.probe <= s->now.telling_probe;
}

/// x = a x + b y. Loads go in batches, since a compiler keeps each behind the store before it.
ZONO_FUNCTION void zono_combine(const zono_Solver* s, real a, zono_Axis x, real b, zono_Vector y) {
  const int n = zono_n(s);
  enum { ZONO_BATCH = 8 };
  for (int first = 0; first < n; first += ZONO_BATCH) {
    real sums[ZONO_BATCH];
    for (int k = 0; k < ZONO_BATCH; ++k) {
      sums[k] = first + k < n ? a * *zono_at(x, first + k) + b * y[first + k] : 0;
    }
    for (int k = 0; k < ZONO_BATCH; ++k) {
      if (first + k < n) {
        *zono_at(x, first + k) = sums[k];
      }
    }
  }
}

/// With p the last step and y the change of the slopes g: Z += (Z p) u^T and g += (p.g) u, for
/// u = p / (|p| sqrt(p.y)) - y / p.y. Every lane sums for itself, so their number changes no bit.
ZONO_FUNCTION void zono_update_axes(const zono_Solver* s) {
  zono_Vector p = zono_vector(s, ZONO_LAST_STEP);
  zono_Vector y = zono_vector(s, ZONO_SLOPE_CHANGES);
  zono_Vector g = zono_vector(s, ZONO_NEW_SLOPES);
  real pp = 0;
  real py = 0;
  real yy = 0;
  real pg = 0;
  ZONO_UNROLLED_IF_HELD
  for (int j = 0; j < zono_n(s); ++j) {
    pp += p[j] * p[j];
    py += p[j] * y[j];
    yy += y[j] * y[j];
    pg += p[j] * g[j];
  }
  const bool is_curved =
      s->now.step > 0 && pp > 0 && py > 1e-4F * zono_rough_root(pp) * zono_rough_root(yy);
  const real per_py = is_curved ? 1 / py : 0;
  const real of_p = is_curved ? sqrt(py / pp) * per_py : 0;
  ZONO_EACH_OF_LANE(j, s) {
    const real u = is_curved ? of_p * p[j] - per_py * y[j] : 0;
    // Z p is the last move.
    zono_combine(s, zono_vector(s, ZONO_RESCALINGS)[j], zono_axis(s, j), s->now.step * u,
                 zono_vector(s, ZONO_DIRECTION));
    zono_vector(s, ZONO_SLOPES)[j] = is_curved ? g[j] + u * pg : g[j];
  }
  zono_sync();
}

/// Sets the direction -Z g and its first length. Tells whether the model expects a small step.
ZONO_FUNCTION bool zono_aim(zono_Solver* s) {
  zono_Vector g = zono_vector(s, ZONO_SLOPES);
  bool is_large = false;
  ZONO_EACH_OF_LANE(i, s) {
    real move = 0;
    ZONO_UNROLLED_IF_HELD
    for (int j = 0; j < zono_n(s); ++j) {
      move -= *zono_at(zono_axis(s, j), i) * g[j];
    }
    const real size = zono_size(s, i);
    zono_vector(s, ZONO_DIRECTION)[i] = zono_is_finite(move) ? move : 0;
    zono_vector(s, ZONO_PACES)[i] = fabs(move) > size ? size * zono_rough_inverse(fabs(move)) : 1;
    is_large = is_large || zono_is_large_move(s, i, move);
  }
  is_large = zono_any(is_large);
  s->now.descent = 0;
  s->now.length = 1;
  ZONO_UNROLLED_IF_HELD
  for (int j = 0; j < zono_n(s); ++j) {
    s->now.descent += g[j] * g[j];
    s->now.length = zono_min(s->now.length, zono_vector(s, ZONO_PACES)[j]);
  }
  return !is_large || s->now.descent / 2 <= zono_least_change(s);
}

ZONO_FUNCTION void zono_read_probes(zono_Solver* s) {
  if (zono_resize_probes(s)) {
    s->now.next_point = 0;
    return;
  }
  zono_save_best_probe(s);
  const bool is_smooth = zono_take_differences(s);
  zono_update_axes(s);
  s->now.is_settled = zono_aim(s) && is_smooth ? 1 : 0;
  s->now.step = 0;
  s->now.step_value = s->now.value;
  s->now.tries = 0;
  s->now.may_extend = 1;
  const int rungs = zono_n(s) >= ZONO_LADDER_FROM ? ZONO_RUNGS : 1;
  const bool has_slope = s->now.descent > 0;
  zono_ask(s, has_slope ? ZONO_ON_LINE : ZONO_TO_STEP, 0, has_slope ? rungs : 0);
}

ZONO_FUNCTION bool zono_is_ladder(const zono_Solver* s) {
  return zono_n(s) >= ZONO_LADDER_FROM && s->now.end_point > 1;
}

/// A ladder goes from a sixteenth of the length to four times it.
ZONO_FUNCTION real zono_line_length(const zono_Solver* s, int point) {
  const real rung = (real)(point + 1) / 4;
  return zono_is_ladder(s) ? s->now.length * (rung * rung) : s->now.length;
}

/// Backs off or extends, by the parabola that has the slope at the start.
ZONO_FUNCTION void zono_read_line(zono_Solver* s) {
  const int lowest = zono_is_ladder(s) ? zono_lowest_point(s, ZONO_RUNGS) : 0;
  const bool has_gained = zono_vector(s, ZONO_VALUES)[lowest] < s->now.step_value;
  const int point = has_gained ? lowest : 0;
  const real length = zono_line_length(s, point);
  const real value = zono_vector(s, ZONO_VALUES)[point];
  const real promised = s->now.descent * length;
  const real shortfall = value - s->now.value + promised;
  const real vertex = shortfall > 0 ? promised * zono_rough_inverse(2 * shortfall) : INFINITY;
  bool goes_on = false;
  s->now.tries += 1;
  if (has_gained) {
    s->now.step = length;
    s->now.step_value = value;
    s->now.length = length * zono_min(vertex, 4);
    const bool falls_short =
        s->now.may_extend != 0 && point + 1 == s->now.end_point && vertex > 1.5F;
    // A step to a probe would teach the axes nothing, and the next line would overshoot again.
    const bool overshoots = vertex < 0.75F && s->now.probe_value < value;
    goes_on = (falls_short || overshoots) && s->now.tries <= 12 && s->now.is_settled == 0;
  } else {
    s->now.may_extend = 0;
    s->now.length = length * zono_clamp(vertex, 0.1F, 0.5F);
    goes_on = s->now.step == 0 && s->now.tries <= 12 &&
              s->now.descent * s->now.length > zono_noise(s) / 4;
  }
  // The step is a request without points, so that the problems of a warp can take theirs together.
  zono_ask(s, goes_on ? ZONO_ON_LINE : ZONO_TO_STEP, 0, goes_on ? 1 : 0);
}

/// Whether the value is a rounded 0. The probes then had to be lengthened for the variables to move
/// at all, and rose by more than it.
ZONO_FUNCTION bool zono_is_rounded_zero(const zono_Solver* s) {
  bool is_more = false;
  ZONO_EACH_OF_LANE(j, s) {
    const real length = zono_vector(s, ZONO_PROBES)[j];
    is_more |= length <= s->now.probe || fabs(s->now.value) > length * length;
  }
  return !zono_any(is_more);
}

/// In double precision a long descent sees along a valley too, unless sizes have changed much.
ZONO_FUNCTION bool zono_has_explored(const zono_Solver* s) {
  return sizeof(real) == 8 && s->now.age >= zono_n(s) + 12 && !zono_has_other_size(s, 1000, 3);
}

/// Whether the value doubles within a small share of the variables' sizes along every axis. So it
/// does where a good fit ends, but also if all axes cross a steep valley.
ZONO_FUNCTION bool zono_is_narrow(const zono_Solver* s) {
  const real least = (sizeof(real) == 4 ? 1e5F : 1e6F) * fabs(s->now.value);
  bool is_wide = fabs(s->now.value) < s->settings.ftol * fabs(s->now.start_value);
  ZONO_EACH_OF_LANE(j, s) {
    const real length = zono_vector(s, ZONO_LONGEST_PROBES)[j];
    is_wide |= length * length < least;
  }
  return !zono_any(is_wide);
}

/// Of a descent that has ended with this gain, made or expected.
ZONO_FUNCTION int zono_doubts_of_end(const zono_Solver* s, bool has_converged, real gain) {
  const bool is_narrow = zono_is_narrow(s);
  const bool has_explored = has_converged && !is_narrow && zono_has_explored(s);
  const bool is_level =
      !has_explored && gain < 0.25F * fabs(s->now.value) && !zono_is_rounded_zero(s);
  int doubts = s->now.doubts;
  if (is_level) {
    doubts |= is_narrow ? ZONO_MAY_BE_VALLEY : zono_doubt_of_descent(s);
  }
  if (!has_converged) {
    // Rounding alone stalls many a sound descent in single precision, but hardly one in double.
    doubts |= is_level && sizeof(real) == 8 ? ZONO_MAY_BE_VALLEY : 0;
    return doubts | (s->settings.method == ZONO_AUTO ? ZONO_MAY_BE_RIDGE : ZONO_MAY_BE_ANYTHING);
  }
  if (has_explored) {
    doubts &= ~(ZONO_MAY_BE_VALLEY | ZONO_MAY_BE_SKEWED);
  }
  const bool has_met_ftol = zono_is_small_gain(s, gain) && s->now.value != s->now.start_value;
  return doubts | (has_met_ftol ? 0 : zono_doubt_of_tolerance(s));
}

/// Steps are also short on the floor of a steep valley, but there their gains do not fall off.
ZONO_FUNCTION bool zono_may_be_creeping(const zono_Solver* s, real gain) {
  const real last_gain = s->now.probe * s->now.probe / (2 * ZONO_PROBE_SHARE * ZONO_PROBE_SHARE);
  const bool is_level = gain > zono_least_change(s) && gain < 1e-3F * fabs(s->now.value);
  return is_level && (s->now.small_steps < 2 || gain > last_gain / 4);
}

ZONO_FUNCTION void zono_take_step(zono_Solver* s) {
  const bool is_to_probe = s->now.probe_value < s->now.step_value;
  const real value = is_to_probe ? s->now.probe_value : s->now.step_value;
  const zono_Ray ray = zono_ray(zono_direction(s), s->now.step);
  bool is_large = false;
  ZONO_EACH_OF_LANE(i, s) {
    const real next = is_to_probe ? zono_vector(s, ZONO_SAVED_POINT)[i] : zono_along(s, ray, i);
    is_large = is_large || zono_is_large_move(s, i, next - zono_vector(s, ZONO_POINT)[i]);
    zono_vector(s, ZONO_POINT)[i] = next;
    zono_vector(s, ZONO_LAST_STEP)[i] = -s->now.step * zono_vector(s, ZONO_SLOPES)[i];
  }
  const real gain = s->now.value - value;
  s->now.value = value;
  s->now.step = is_to_probe ? 0 : s->now.step;
  const bool is_small = !zono_any(is_large) || zono_is_small_gain(s, gain);
  // On a ridge, as at a bound that the minimum lies away from, only longer probes lead downhill.
  const bool is_leaving_ridge = is_small && gain > 0 && s->now.is_concave != 0;
  s->now.small_steps = is_small ? s->now.small_steps + (int)!is_leaving_ridge : 0;

  const bool has_converged =
      is_small && s->now.is_settled != 0 && s->now.age > 0 && !zono_may_be_creeping(s, gain);
  // A crawl along a bent valley is a stall too, if another method can take over.
  const bool is_crawling = s->settings.method == ZONO_AUTO && s->now.age == 250 * zono_n(s);
  const bool has_halted = s->now.excursions > 0 && s->now.age > 0 &&
                          s->now.descent < 0.01F * (s->now.value + gain - s->now.kept_value);
  s->now.doubts |= has_halted ? ZONO_HAS_HALTED : 0;
  // After so long, or after a halt on a valley's floor, an excursion is only passing by.
  const bool may_pass_by =
      s->now.age >= 8 + 2 * zono_n(s) || (s->now.doubts & ZONO_HAS_HALTED) != 0;
  const bool has_come_back = may_pass_by ? zono_is_in_vain(s) : zono_has_come_back(s);
  const real by_gain = gain > 0 ? ZONO_PROBE_SHARE * zono_rough_root(2 * gain) : s->now.probe / 16;
  const real probe =
      zono_max(is_leaving_ridge ? 16 * s->now.probe : by_gain, 10 * zono_rough_root(zono_noise(s)));
  s->now.status = has_converged || has_come_back ? ZONO_CONVERGED : ZONO_STALLED;
  if (!has_come_back && (has_converged || s->now.small_steps == 3 || is_crawling)) {
    s->now.step_value = zono_max(gain, s->now.descent / 2);
    s->now.probe_value = probe;
    zono_ask(s, ZONO_TO_END, 0, 0);
    return;
  }
  s->now.probe = probe;
  zono_end_iteration(s, has_come_back ? zono_phase_after_return(s) : ZONO_TO_PROBE, s->now.status);
}

/// The rest of a descent's last step, which has left its gain in `step_value` and the next probe in
/// `probe_value`. It is a request of its own, so that the problems of a warp can end together.
ZONO_FUNCTION void zono_end_descent(zono_Solver* s) {
  s->now.doubts = zono_doubts_of_end(s, s->now.status == ZONO_CONVERGED, s->now.step_value);
  const int next_phase = zono_phase_after_end(s);
  s->now.probe = s->now.probe_value;
  zono_end_iteration(s, next_phase, s->now.status);
}

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
