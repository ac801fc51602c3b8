// What happens when a method has come to an end. It may have done so on a plateau, at a saddle, on
// a ridge or in a bent valley. Where there is a sign of one, success has to wait:
//
// - A plateau is surveyed (survey.h), and the method starts afresh from any lower point.
// - From the others there are excursions: the point is kept, and the method starts afresh a little
//   way off, or with some variables resized. The kept point stays the result unless one of them
//   gets clearly below it.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

/// Each makes tolerances a million times finer, until they are below 1e-16 of the start.
enum { ZONO_MOST_RESCALINGS = sizeof(real) == 4 ? 2 : 1 };

ZONO_FUNCTION bool zono_has_grown(const zono_Solver* s, int i, real x) {
  return fabs(x) > (sizeof(real) == 4 ? 1e3F : 1e6F) * zono_vector(s, ZONO_SCALE)[i];
}

ZONO_FUNCTION bool zono_has_shrunk(const zono_Solver* s, int i, real x) {
  return fabs(x) < 1e-3F * zono_vector(s, ZONO_SCALE)[i];
}

ZONO_FUNCTION real zono_present(const zono_Solver* s, int i) {
  return zono_bounded(s, i, zono_vector(s, ZONO_POINT)[i]);
}

ZONO_FUNCTION bool zono_has_stayed(const zono_Solver* s, int i) {
  const real y = fabs(zono_vector(s, ZONO_POINT)[i]);
  const real scale = zono_vector(s, ZONO_SCALE)[i];
  const real least = (sizeof(real) == 4 ? 1e-5F : 1e-8F) * scale;
  if (s->settings.is_bounded != 0) {
    return fabs(y - fabs(zono_vector(s, ZONO_FREE_START)[i])) < least;
  }
  return fabs(y - scale) < least || y == 0 || (scale == 1 && y < least);
}

/// Whether an earlier variable started with the same size, and is still within `share` of this one.
ZONO_FUNCTION bool zono_has_twin(const zono_Solver* s, int i, real share) {
  const real y = fabs(zono_vector(s, ZONO_POINT)[i]);
  bool has_twin = false;
  ZONO_UNROLLED_IF_HELD
  for (int j = 0; j < zono_n(s); ++j) {
    has_twin |= j < i && zono_vector(s, ZONO_SCALE)[j] == zono_vector(s, ZONO_SCALE)[i] &&
                (share == INFINITY || fabs(fabs(zono_vector(s, ZONO_POINT)[j]) - y) < share * y);
  }
  return has_twin;
}

/// A descent ends at a saddle only if a symmetry holds it there. Then a variable has not moved, or
/// two that started alike are still so.
ZONO_FUNCTION bool zono_may_be_held(const zono_Solver* s) {
  bool is_held = false;
  bool started_alike = false;
  ZONO_EACH_OF_LANE(i, s) {
    is_held |= zono_has_stayed(s, i);
    started_alike |= zono_has_twin(s, i, INFINITY);
  }
  if (started_alike) {
    ZONO_EACH_OF_LANE(i, s) {
      is_held |= zono_vector(s, ZONO_SCALE)[i] > 0 && zono_has_twin(s, i, 0.01F);
    }
  }
  return zono_any(is_held);
}

/// From a start that is far too large, some variables bring the value down by many orders while the
/// others stay. A fall that ends in rounding is no sign of that.
ZONO_FUNCTION int zono_doubt_of_fall(const zono_Solver* s) {
  const real share = fabs(s->now.value) * zono_rough_inverse(fabs(s->now.start_value));
  return share < 1e-6F && share > (sizeof(real) == 4 ? 1e-13F : 1e-22F) ? ZONO_MAY_BE_OVERSIZED : 0;
}

ZONO_FUNCTION int zono_doubt_of_tolerance(const zono_Solver* s) {
  bool has_shrunk = false;
  ZONO_EACH_OF_LANE(i, s) { has_shrunk = has_shrunk || zono_has_shrunk(s, i, zono_present(s, i)); }
  return zono_any(has_shrunk) && s->now.rescalings < ZONO_MOST_RESCALINGS ? ZONO_MAY_BE_COARSE : 0;
}

/// Adds to the doubts that the method has had, and returns the phase that follows its end.
ZONO_FUNCTION int zono_phase_after_end(zono_Solver* s) {
  bool has_grown = false;
  zono_sync();
  ZONO_EACH_OF_LANE(i, s) { has_grown |= zono_has_grown(s, i, zono_present(s, i)); }
  s->now.doubts |= zono_may_be_held(s) ? ZONO_MAY_BE_SADDLE : 0;
  s->now.doubts |= zono_any(has_grown) ? ZONO_MAY_BE_ASTRAY : 0;
  return s->now.doubts != 0 || s->now.excursions > 0 ? ZONO_TO_REVIEW : ZONO_FINISHED;
}

/// Gives the variables in `ZONO_SAVED_POINT` that have shrunk steps and tolerances of their new
/// size.
ZONO_FUNCTION void zono_rescale(const zono_Solver* s) {
  ZONO_EACH_OF_LANE(i, s) {
    const real x = zono_vector(s, ZONO_SAVED_POINT)[i];
    if (zono_has_shrunk(s, i, x)) {
      zono_vector(s, ZONO_SCALE)[i] = zono_max(fabs(x), 1e-6F * zono_vector(s, ZONO_SCALE)[i]);
    }
  }
}

/// Starts the method again from the variables in `ZONO_SAVED_POINT`.
ZONO_FUNCTION void zono_start_afresh(zono_Solver* s) {
  zono_sync();
  ZONO_EACH_OF_LANE(i, s) {
    const real x = zono_vector(s, ZONO_SAVED_POINT)[i];
    zono_vector(s, ZONO_DIRECTION)[i] = 0;
    zono_vector(s, ZONO_POINT)[i] =
        s->settings.is_bounded != 0
            ? zono_set_bounds(s, i, x, zono_vector(s, ZONO_LOWER)[i], zono_vector(s, ZONO_UPPER)[i])
            : x;
  }
  s->now.age = -1;
  zono_ask(s, ZONO_STARTING, 0, 1);
}

ZONO_FUNCTION real zono_kick_size(const zono_Solver* s, int i) {
  const real size = fabs(zono_vector(s, ZONO_KEPT_POINT)[i]) + zono_vector(s, ZONO_SCALE)[i];
  return 0.02F * zono_within_width(s, i, size);
}

/// A little way off, in no direction that a symmetry could single out. The second kick of four
/// turns the even variables round and the third the odd ones, so each goes both ways, as do
/// neighbours' products.
ZONO_FUNCTION real zono_kicked(const zono_Solver* s, int i, real x) {
  const unsigned excursion = s->now.excursions;
  const unsigned golden = (unsigned)(i + 1) * 0x9E3779B9U + excursion * 0x6A09E667U;
  unsigned bits = (unsigned)(i + 1) * 0x7FEB352DU + excursion / 4 * 0x632BE5ABU;
  bits = (bits ^ bits >> 15) * 0x846CA68BU;
  const real length = zono_kick_size(s, i) * (0.25F + (real)(golden >> 24) / 341);
  const real move = (bits >> 16) % 2 == (excursion >> i % 2) % 2 ? length : -length;
  return zono_within_bounds(s, i, x + move) == x + move ? x + move : x - move;
}

/// Another size for a variable whose own may be the trouble.
ZONO_FUNCTION real zono_resized(const zono_Solver* s, int i, real x) {
  const real scale = zono_vector(s, ZONO_SCALE)[i];
  if (s->now.resizing == ZONO_MAY_BE_ASTRAY) {
    return zono_has_grown(s, i, x) ? copysign(sqrt(fabs(x)) * sqrt(scale), x) : x;
  }
  if (s->now.resizing == ZONO_MAY_BE_OVERSIZED) {
    return fabs(x) > scale / 10 ? x / 1000 : x;
  }
  return x == zono_vector(s, ZONO_ORIGIN)[i] ? copysign(zono_max(1000 * fabs(x), 1), x) : x;
}

/// Keeps the point in `ZONO_SAVED_POINT`, and counts the excursions that its doubts call for.
ZONO_FUNCTION void zono_plan_excursions(zono_Solver* s) {
  const int doubts = s->now.doubts;
  const bool is_ridge = (doubts & ZONO_MAY_BE_RIDGE) != 0;
  const bool is_stuck = (doubts & ZONO_MAY_BE_PLATEAU) != 0 && (doubts & ZONO_MAY_BE_SADDLE) != 0;
  s->now.resizing = is_stuck ? ZONO_MAY_BE_PLATEAU : 0;
  if ((doubts & ZONO_MAY_BE_ASTRAY) != 0) {
    s->now.resizing = ZONO_MAY_BE_ASTRAY;
  } else if ((doubts & ZONO_MAY_BE_OVERSIZED) != 0 && !is_ridge) {
    s->now.resizing = ZONO_MAY_BE_OVERSIZED;
  }
  const bool wants_kick = (doubts & (ZONO_MAY_BE_SADDLE | ZONO_MAY_BE_SKEWED)) != 0;
  const int kicks = (is_stuck || is_ridge ? 2 : (int)wants_kick) + (int)is_stuck;
  s->now.chances = kicks + (s->now.resizing != 0 ? 1 : 0);
  ZONO_EACH_OF_LANE(i, s) {
    zono_vector(s, ZONO_KEPT_POINT)[i] = zono_vector(s, ZONO_SAVED_POINT)[i];
    // A finer tolerance has not moved it off 0, and must not shrink its kick.
    if (zono_vector(s, ZONO_SAVED_POINT)[i] == 0 && zono_vector(s, ZONO_ORIGIN)[i] == 0) {
      zono_vector(s, ZONO_SCALE)[i] = zono_within_width(s, i, 1);
    }
  }
  s->now.bar = s->now.kept_value = s->now.value;
}

/// The kicks come first.
ZONO_FUNCTION bool zono_is_resizing(const zono_Solver* s) {
  return s->now.chances == 0 && s->now.resizing != 0;
}

ZONO_FUNCTION void zono_start_excursion(zono_Solver* s) {
  s->now.chances -= 1;
  ZONO_EACH_OF_LANE(i, s) {
    const real x = zono_vector(s, ZONO_KEPT_POINT)[i];
    const real start = zono_within_bounds(
        s, i, zono_is_resizing(s) ? zono_resized(s, i, x) : zono_kicked(s, i, x));
    zono_vector(s, ZONO_SAVED_POINT)[i] = start;
    if (zono_is_resizing(s) && fabs(start) < fabs(x)) {
      zono_vector(s, ZONO_SCALE)[i] = zono_min(zono_vector(s, ZONO_SCALE)[i], fabs(start));
    }
  }
  s->now.excursions += 1;
  s->now.value = INFINITY;
  zono_start_afresh(s);
}

/// With the value at an excursion's start. To gain far less than a kick lost is only to converge
/// again.
ZONO_FUNCTION void zono_set_bar(zono_Solver* s) {
  const real kept = s->now.kept_value;
  const bool is_far = zono_is_resizing(s) && s->now.resizing != ZONO_MAY_BE_PLATEAU;
  const real rise = zono_is_finite(s->now.value) && !is_far ? zono_max(s->now.value - kept, 0) : 0;
  s->now.bar = kept - (1e-4F * rise + (s->settings.ftol + 16 * s->settings.epsilon) * fabs(kept));
}

/// Whether an excursion is back within a hundredth of a kick, and has gained nothing.
ZONO_FUNCTION bool zono_has_come_back(const zono_Solver* s) {
  if (!zono_prefers_kept(s)) {
    return false;
  }
  bool is_away = false;
  ZONO_EACH_OF_LANE(i, s) {
    const real gap = zono_present(s, i) - zono_vector(s, ZONO_KEPT_POINT)[i];
    is_away = is_away || fabs(gap) > zono_kick_size(s, i) / 100;
  }
  return !zono_any(is_away);
}

/// Returns the phase that follows.
ZONO_FUNCTION int zono_give_up_excursion(zono_Solver* s) {
  s->now.doubts = 0;
  return ZONO_TO_REVIEW;
}

/// BFGS goes on with its axes, unless a survey has used their room, they have learnt nothing, or
/// the map that removes the bounds must change.
ZONO_FUNCTION void zono_refine_tolerance(zono_Solver* s) {
  s->now.rescalings += 1;
  zono_rescale(s);
  if ((s->now.doubts & ZONO_WORTH_SURVEY) == 0 && s->now.value != s->now.start_value &&
      s->settings.is_bounded == 0) {
    s->now.small_steps = 0;
    s->now.phase = ZONO_TO_PROBE;
  } else {
    zono_start_afresh(s);
  }
}

/// After any survey has found nothing. A review that ends the problem counts as its last iteration.
ZONO_FUNCTION void zono_conclude(zono_Solver* s) {
  // A finer tolerance that cannot be met takes nothing from the convergence before it.
  const bool is_stalled = s->now.status == ZONO_STALLED && s->now.rescalings == 0;
  if (is_stalled && s->settings.method == ZONO_AUTO) {
    s->now.phase = ZONO_TO_RESTART;
    return;
  }
  ZONO_EACH_OF_LANE(i, s) { zono_vector(s, ZONO_SAVED_POINT)[i] = zono_present(s, i); }
  if (!zono_prefers_kept(s)) {
    if ((s->now.doubts & ZONO_MAY_BE_COARSE) != 0) {
      zono_refine_tolerance(s);
      return;
    }
    if (is_stalled) {
      zono_end_iteration(s, ZONO_FINISHED, ZONO_STALLED);
      return;
    }
    zono_plan_excursions(s);
  }
  if (s->now.chances > 0) {
    zono_start_excursion(s);
  } else {
    zono_end_iteration(s, ZONO_FINISHED, ZONO_CONVERGED);
  }
}

/// For the phases `ZONO_TO_REVIEW` and `ZONO_SURVEYING`.
ZONO_FUNCTION void zono_take_review_step(zono_Solver* s) {
  const bool is_surveying = s->now.phase == ZONO_SURVEYING;
  if (!is_surveying && (s->now.doubts & ZONO_WORTH_SURVEY) != 0) {
    zono_start_survey(s);
  } else if (is_surveying && !zono_read_survey(s)) {
    return;
  } else if (is_surveying && s->now.step_value < s->now.value) {
    s->now.value = s->now.step_value;
    zono_rescale(s);
    zono_start_afresh(s);
  } else {
    zono_conclude(s);
  }
}

#ifdef ZONO_OUT_OF_LINE
ZONO_OUT_OF_LINE void zono_review_copy(zono_Solver* s) {
  s->settings.is_bounded = ZONO_IS_BOUNDED;
  zono_take_review_step(s);
}

/// Few problems come here, but inlined it would cost all of them a quarter more registers, and
/// double the time to compile. It works on a copy, since what has an address cannot stay in
/// registers.
ZONO_FUNCTION void zono_review(zono_Solver* s) {
  zono_Solver copy = *s;
#if ZONO_HOLDS_VECTORS
  real held[ZONO_SCRATCH * ZONO_N];
  copy.workspace.held = held;
  ZONO_UNROLLED_IF_HELD
  for (int i = 0; i < ZONO_SCRATCH * ZONO_N; ++i) {
    held[i] = s->workspace.held[i];
  }
#endif
  zono_review_copy(&copy);
  s->now = copy.now;
#if ZONO_HOLDS_VECTORS
  ZONO_UNROLLED_IF_HELD
  for (int i = 0; i < ZONO_SCRATCH * ZONO_N; ++i) {
    s->workspace.held[i] = held[i];
  }
#endif
}
#else
ZONO_FUNCTION void zono_review(zono_Solver* s) { zono_take_review_step(s); }
#endif

// NOLINTEND(modernize-*, *-enum-*, readability-identifier-naming)
