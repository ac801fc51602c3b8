// A search along each variable alone, at all sizes. Where a function looks flat, a method's steps
// may only have been far too short or too long.
//
// A variable x has four tracks, along which it moves by 2^k: up and down in units of its size, and
// as odds towards 0 and towards its origin. A track raises k until the value rises, and then
// bisects. So it crosses plateaus but no hill, and costs a true minimum one or two evaluations.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

enum { ZONO_UP, ZONO_DOWN, ZONO_TO_ZERO, ZONO_TO_ORIGIN, ZONO_TRACKS };

/// Point p is track p / n of variable p % n. The variables themselves are in `ZONO_DIRECTION`.
enum {
  /// For each point: the greatest k at which the value has not risen, and the least at which it
  /// has.
  ZONO_LEVEL_UP_TO = ZONO_SEARCHES,
  ZONO_RISEN_FROM = ZONO_LEVEL_UP_TO + 4,

  ZONO_SIZES = ZONO_RISEN_FROM + 4
};

ZONO_FUNCTION real zono_first_exponent(const zono_Solver* s) {
  const real usual = sizeof(real) == 4 ? -8 : -10;
  return s->settings.xtol < 2e-4F ? usual : -4;
}

ZONO_FUNCTION real zono_exponent(const zono_Solver* s, int point) {
  const real level = zono_vector(s, ZONO_LEVEL_UP_TO)[point];
  const real risen = zono_vector(s, ZONO_RISEN_FROM)[point];
  return risen == INFINITY ? level + zono_clamp(level / 2, 2, 8) : (level + risen) / 2;
}

ZONO_FUNCTION bool zono_survey_wants(const zono_Solver* s, int point) {
  return zono_vector(s, ZONO_RISEN_FROM)[point] - zono_vector(s, ZONO_LEVEL_UP_TO)[point] > 0.5F;
}

/// Where the track leads next. That may be out of bounds.
ZONO_FUNCTION real zono_track(const zono_Solver* s, int point) {
  const int i = point % zono_n(s);
  const int track = point / zono_n(s);
  const real x = zono_vector(s, ZONO_DIRECTION)[i];
  const real power = exp2(zono_exponent(s, point));
  if (track < ZONO_TO_ZERO) {
    return x + (track == ZONO_UP ? power : -power) * zono_vector(s, ZONO_SIZES)[i];
  }
  const real goal = track == ZONO_TO_ZERO ? 0 : zono_vector(s, ZONO_ORIGIN)[i];
  // A divisor that has run off to the other side of its pole comes back through infinity.
  const real from = goal != 0 && fabs(x) > 100 * fabs(goal) ? copysign(x, goal) : x;
  return goal + (from - goal) / (1 + power);
}

ZONO_FUNCTION zono_Ray zono_survey_ray(const zono_Solver* s, int point) {
  const int i = point % zono_n(s);
  const zono_Ray ray = {zono_direction(s), zono_within_bounds(s, i, zono_track(s, point)), -1 - i};
  return ray;
}

/// `ZONO_SAVED_POINT` and `step_value` will hold the best point so far.
ZONO_FUNCTION void zono_start_survey(zono_Solver* s) {
  zono_sync();
  ZONO_EACH_OF_LANE(i, s) {
    const real x = zono_bounded(s, i, zono_vector(s, ZONO_POINT)[i]);
    const real size = zono_within_width(s, i, fabs(x) + zono_vector(s, ZONO_SCALE)[i]);
    zono_vector(s, ZONO_DIRECTION)[i] = zono_vector(s, ZONO_SAVED_POINT)[i] = x;
    zono_vector(s, ZONO_SIZES)[i] = size;
    for (int track = 0; track < ZONO_TRACKS; ++track) {
      const real goal = track == ZONO_TO_ZERO ? 0 : zono_vector(s, ZONO_ORIGIN)[i];
      const bool moves = size > 0 && (track < ZONO_TO_ZERO || x != goal);
      zono_vector(s, ZONO_LEVEL_UP_TO + track)[i] = zono_first_exponent(s) - 2;
      zono_vector(s, ZONO_RISEN_FROM + track)[i] = moves ? INFINITY : -INFINITY;
    }
  }
  s->now.step_value = s->now.value;
  s->now.tries = 0;
  zono_ask(s, ZONO_SURVEYING, 0, ZONO_TRACKS * zono_n(s));
}

/// The first two rounds go up and down by h and by 4 h. The second rise is 16 times the first at a
/// smooth minimum, but 4 times at a kink.
ZONO_FUNCTION bool zono_finds_kink(const zono_Solver* s, int i) {
  const int down = i + zono_n(s);
  zono_Vector first_rise = zono_at(zono_axis(s, 0), i);
  const bool is_inside = zono_survey_wants(s, i) && zono_survey_wants(s, down) &&
                         zono_survey_ray(s, i).length == zono_track(s, i) &&
                         zono_survey_ray(s, down).length == zono_track(s, down);
  const real rise = is_inside ? (zono_vector(s, ZONO_VALUES)[i] - s->now.value) +
                                    (zono_vector(s, ZONO_VALUES)[down] - s->now.value)
                              : INFINITY;
  const bool is_kink =
      s->now.tries == 1 && *first_rise > 8 * zono_noise(s) && rise < 10 * *first_rise;
  *first_rise = rise;
  return is_kink;
}

/// Takes in the point's value, and tells whether its track goes on.
ZONO_FUNCTION bool zono_follow_track(const zono_Solver* s, int point) {
  const real exponent = zono_exponent(s, point);
  const real reached = zono_track(s, point);
  const bool has_risen = zono_vector(s, ZONO_VALUES)[point] - s->now.value > zono_least_change(s);
  const bool is_last = has_risen ? s->now.tries <= 1 || exponent <= -2
                                 : exponent > 120 || !(fabs(reached) < 1e-6F * s->settings.far) ||
                                       reached != zono_survey_ray(s, point).length;
  const bool looks_for_kink = has_risen && s->now.tries == 0 && point < ZONO_TO_ZERO * zono_n(s);
  zono_vector(s, has_risen && !looks_for_kink ? ZONO_RISEN_FROM : ZONO_LEVEL_UP_TO)[point] =
      exponent;
  if (is_last && !looks_for_kink) {
    zono_vector(s, ZONO_RISEN_FROM)[point] = -INFINITY;
  }
  return zono_survey_wants(s, point);
}

/// Moves near the tolerance would only go on converging. After a stall, as at a kink, all short
/// ones are left to a method that is made for them.
ZONO_FUNCTION bool zono_is_long_move(const zono_Solver* s, int point) {
  const int i = point % zono_n(s);
  const real move = zono_survey_ray(s, point).length - zono_vector(s, ZONO_DIRECTION)[i];
  return fabs(move) > s->settings.xtol * zono_vector(s, ZONO_SIZES)[i] &&
         (s->now.status != ZONO_STALLED || zono_exponent(s, point) >= 0);
}

/// Keeps the round's lowest point if it gains, and tells whether it does.
ZONO_FUNCTION bool zono_keep_lowest(zono_Solver* s) {
  int lowest = -1;
  real least = s->now.step_value - zono_least_change(s);
  for (int point = 0; point < ZONO_TRACKS * zono_n(s); ++point) {
    if (zono_survey_wants(s, point) && zono_vector(s, ZONO_VALUES)[point] < least &&
        zono_is_long_move(s, point)) {
      lowest = point;
      least = zono_vector(s, ZONO_VALUES)[point];
    }
  }
  if (lowest >= 0) {
    const zono_Ray ray = zono_survey_ray(s, lowest);
    ZONO_EACH_OF_LANE(i, s) { zono_vector(s, ZONO_SAVED_POINT)[i] = zono_surveyed(ray, i); }
    s->now.step_value = least;
  }
  zono_sync();
  return lowest >= 0;
}

/// Asks for another round, or tells that the survey is over: when all tracks have ended, or its
/// gains have.
ZONO_FUNCTION bool zono_read_survey(zono_Solver* s) {
  const bool gains = zono_keep_lowest(s);
  bool is_rough = false;
  bool is_flat = false;
  bool goes_on = false;
  // Too long to be unrolled, and it uses no held vector.
  for (int i = ZONO_LANE; i < zono_n(s); i += ZONO_LANES) {
    is_rough = (s->now.tries <= 1 && zono_finds_kink(s, i)) || is_rough;
    for (int point = i; point < ZONO_TRACKS * zono_n(s); point += zono_n(s)) {
      goes_on = (zono_survey_wants(s, point) && zono_follow_track(s, point)) || goes_on;
    }
    is_flat = is_flat || (zono_survey_wants(s, i) && zono_vector(s, ZONO_LEVEL_UP_TO)[i] >= 2);
  }
  s->now.doubts |= zono_any(is_rough) ? ZONO_MAY_BE_RIDGE : 0;
  s->now.doubts |= zono_any(is_flat) ? ZONO_MAY_BE_PLATEAU : 0;
  s->now.tries += 1;
  s->now.next_point = 0;
  const bool has_found = s->now.step_value < s->now.value;
  return !zono_any(goes_on) || (has_found && !gains && s->now.tries > 8);
}

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
