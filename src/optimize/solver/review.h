// What happens when a method has come to an end. It may have done so on a plateau, at a saddle, on
// a ridge or in a bent valley. Where there is a sign of one, success has to wait:
//
// - A plateau is surveyed (survey.h), and the method starts afresh from any lower point.
// - From the others there are excursions: the point is kept, and the method starts afresh a little
//   way off (a kick), or with variables resized. The kept point stays the result unless one of them
//   gets clearly below it.
// - A kick that ends elsewhere at much the same value has found a valley. Most lead to where all
//   variables are smaller: it is from starts too large that they make up for each other.
// - A descent that crawls along such a valley is interrupted for the same excursions.

// NOLINTBEGIN(modernize-*, *-enum-*, readability-identifier-naming): this is C.

/// Each makes tolerances a million times finer, until they are below 1e-16 of the start.
enum { ZONO_MOST_RESCALINGS = sizeof(real) == 4 ? 2 : 1 };

/// An excursion has come back once it is within this share of a kick.
#define ZONO_NEAR 0.05F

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

/// Whether some variable has grown or shrunk by more than these factors.
ZONO_FUNCTION bool zono_has_other_size(const zono_Solver* s, real growth, real shrinkage) {
  bool is_other = false;
  ZONO_EACH_OF_LANE(i, s) {
    const real x = fabs(zono_present(s, i));
    const real scale = zono_vector(s, ZONO_SCALE)[i];
    is_other |= x > growth * scale || shrinkage * x < scale;
  }
  return zono_any(is_other);
}

/// Whether some variable is so large that the objective's other numbers may be lost beside it.
ZONO_FUNCTION bool zono_is_remote(const zono_Solver* s) {
  bool is_remote = false;
  ZONO_EACH_OF_LANE(i, s) {
    is_remote |= fabs(zono_present(s, i)) > (sizeof(real) == 4 ? 1e5F : 1e8F);
  }
  return zono_any(is_remote);
}

/// A method learns only from its steps, and on the floor of a narrow valley none goes along it.
/// So a descent is trusted only if it began fairly near its end, and yet had some way to fall.
ZONO_FUNCTION int zono_doubt_of_descent(const zono_Solver* s) {
  const real value = fabs(s->now.value);
  const real start = fabs(s->now.start_value);
  const bool is_trusted = !zono_has_other_size(s, 5, 3) && value > 1e-5F * start &&
                          value < 0.7F * start && (s->now.doubts & ZONO_SIGNS_OF_VALLEY) == 0;
  return is_trusted && !zono_is_remote(s) ? 0 : ZONO_MAY_BE_VALLEY;
}

ZONO_FUNCTION int zono_doubt_of_tolerance(const zono_Solver* s) {
  const bool has_shrunk = zono_has_other_size(s, INFINITY, 1000);
  return has_shrunk && s->now.rescalings < ZONO_MOST_RESCALINGS ? ZONO_MAY_BE_COARSE : 0;
}

/// The map that removes the bounds is sized by the start. Far below a huge one, a variable's steps
/// are so coarse that any method stops.
ZONO_FUNCTION bool zono_has_gaps(const zono_Solver* s) {
  if (s->settings.is_bounded == 0) {
    return false;
  }
  bool has_gaps = false;
  ZONO_EACH_OF_LANE(i, s) {
    has_gaps |= zono_vector(s, ZONO_SCALE)[i] > 1e6F * zono_max(fabs(zono_present(s, i)), 1);
  }
  return zono_any(has_gaps);
}

/// Adds to the doubts that the method has had, and returns the phase that follows its end.
ZONO_FUNCTION int zono_phase_after_end(zono_Solver* s) {
  bool has_grown = false;
  zono_sync();
  ZONO_EACH_OF_LANE(i, s) { has_grown |= zono_has_grown(s, i, zono_present(s, i)); }
  s->now.doubts |= zono_may_be_held(s) ? ZONO_MAY_BE_SADDLE : 0;
  s->now.doubts |= zono_any(has_grown) ? ZONO_MAY_BE_ASTRAY : 0;
  s->now.doubts |= zono_has_gaps(s) ? ZONO_MAY_BE_COARSE : 0;
  s->now.doubts &= ~ZONO_SIGNS_OF_VALLEY;
  return s->now.doubts != 0 || s->now.excursions > 0 ? ZONO_TO_REVIEW : ZONO_FINISHED;
}

/// True once in a descent, if it is asked every n iterations.
ZONO_FUNCTION bool zono_is_crawling(const zono_Solver* s) {
  const int left = 300 * zono_n(s) - s->now.age;
  return left > 0 && left <= zono_n(s) && !zono_prefers_kept(s) &&
         (zono_is_remote(s) || zono_has_gaps(s));
}

/// Gives a variable that has shrunk to `x` steps and tolerances of its new size.
ZONO_FUNCTION void zono_rescale(const zono_Solver* s, int i, real x) {
  if (zono_has_shrunk(s, i, x)) {
    zono_vector(s, ZONO_SCALE)[i] = zono_max(fabs(x), 1e-6F * zono_vector(s, ZONO_SCALE)[i]);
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

ZONO_FUNCTION real zono_kick_size(const zono_Solver* s, int i, real share_of_start) {
  const real size =
      fabs(zono_vector(s, ZONO_KEPT_POINT)[i]) + share_of_start * zono_vector(s, ZONO_SCALE)[i];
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
  const real length = zono_kick_size(s, i, 1) * (0.25F + (real)(golden >> 24) / 341);
  const real move = (bits >> 16) % 2 == (excursion >> i % 2) % 2 ? length : -length;
  return zono_within_bounds(s, i, x + move) == x + move ? x + move : x - move;
}

/// Another size for a variable whose own may be the trouble.
ZONO_FUNCTION real zono_resized(const zono_Solver* s, int i, real x) {
  const real scale = zono_vector(s, ZONO_SCALE)[i];
  switch (s->now.excursion_kind) {
    case ZONO_SHRINK_GROWN:
      return zono_has_grown(s, i, x) ? copysign(sqrt(fabs(x)) * sqrt(scale), x) : x;
    case ZONO_GROW_UNMOVED:
      return x == zono_vector(s, ZONO_ORIGIN)[i] ? copysign(zono_max(1000 * fabs(x), 1), x) : x;
    case ZONO_SHRINK_ALL:
      return x * 1e-3F;
    case ZONO_SET_ALL_TO_ONE:
      return zono_vector(s, ZONO_ORIGIN)[i] < 0 ? -1 : 1;
    default:
      return x * 1e-9F;
  }
}

ZONO_FUNCTION int zono_plans_for(int doubts) {
  if (doubts == ZONO_IS_CRAWLING) {
    return ZONO_LEAVE_VALLEY | ZONO_RESUME;
  }
  const int stuck = ZONO_MAY_BE_PLATEAU | ZONO_MAY_BE_SADDLE;
  // One kick may go straight across a valley, and single precision would not notice the rest.
  const int for_valley = sizeof(real) == 4 ? ZONO_TWO_FINE_KICKS : ZONO_ONE_FINE_KICK;
  int plans = (doubts & ZONO_MAY_BE_SADDLE) != 0 ? ZONO_ONE_KICK : 0;
  if ((doubts & ZONO_MAY_BE_RIDGE) != 0) {
    plans = ZONO_TWO_KICKS;
  } else if ((doubts & (ZONO_MAY_BE_VALLEY | ZONO_MAY_BE_SKEWED)) != 0) {
    plans |= for_valley;
  }
  plans |= (doubts & ZONO_MAY_BE_ASTRAY) != 0 ? ZONO_SHRINK_GROWN : 0;
  return plans | ((doubts & stuck) == stuck ? ZONO_THREE_KICKS | ZONO_GROW_UNMOVED : 0);
}

/// Keeps the point in `ZONO_SAVED_POINT`, and plans the excursions that its doubts call for.
ZONO_FUNCTION void zono_plan_excursions(zono_Solver* s) {
  bool is_far = false;
  ZONO_EACH_OF_LANE(i, s) {
    const real x = fabs(zono_vector(s, ZONO_SAVED_POINT)[i]);
    is_far |= x > 1e4F && zono_vector(s, ZONO_SCALE)[i] > 0;
    zono_vector(s, ZONO_KEPT_POINT)[i] = zono_vector(s, ZONO_SAVED_POINT)[i];
    // A finer tolerance has not moved it off 0, and must not shrink its kick.
    if (zono_vector(s, ZONO_SAVED_POINT)[i] == 0 && zono_vector(s, ZONO_ORIGIN)[i] == 0) {
      zono_vector(s, ZONO_SCALE)[i] = zono_within_width(s, i, 1);
    }
  }
  s->now.plans = zono_plans_for(s->now.doubts);
  s->now.plans |= zono_any(is_far) && s->now.plans != 0 ? ZONO_SET_ALL_TO_ONE : 0;
  const bool is_by_bfgs = (s->now.doubts & (ZONO_MAY_BE_ANYTHING | ZONO_IS_CRAWLING)) == 0;
  s->now.plans |= is_by_bfgs && s->settings.method == ZONO_AUTO ? ZONO_HAND_OVER : 0;
  s->now.bar = s->now.kept_value = s->now.value;
}

ZONO_FUNCTION int zono_pending_plans(const zono_Solver* s) {
  return s->now.plans & ~ZONO_HAND_OVER;
}

ZONO_FUNCTION bool zono_is_resizing(const zono_Solver* s) {
  return (s->now.excursion_kind & (ZONO_THREE_KICKS | ZONO_TWO_FINE_KICKS)) == 0;
}

ZONO_FUNCTION void zono_start_excursion(zono_Solver* s) {
  s->now.excursion_kind = s->now.plans & -s->now.plans;
  s->now.plans -= s->now.excursion_kind;
  ZONO_EACH_OF_LANE(i, s) {
    const real x = zono_vector(s, ZONO_KEPT_POINT)[i];
    if (s->now.excursion_kind == ZONO_ONE_FINE_KICK && x != 0) {
      zono_rescale(s, i, x);
    }
    const real start = zono_within_bounds(
        s, i, zono_is_resizing(s) ? zono_resized(s, i, x) : zono_kicked(s, i, x));
    zono_vector(s, ZONO_SAVED_POINT)[i] = start;
    if (zono_is_resizing(s) && fabs(start) < fabs(x) && start != 0) {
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
  const bool is_far = zono_is_resizing(s) && s->now.excursion_kind != ZONO_GROW_UNMOVED;
  const real rise = zono_is_finite(s->now.value) && !is_far ? zono_max(s->now.value - kept, 0) : 0;
  s->now.bar = kept - (1e-4F * rise + (s->settings.ftol + 16 * s->settings.epsilon) * fabs(kept));
}

/// Whether the variable is further from the kept point than this share of a kick. After a fine one,
/// a far larger start has no say in what is near.
ZONO_FUNCTION bool zono_is_away(const zono_Solver* s, int i, real share) {
  const real gap = zono_present(s, i) - zono_vector(s, ZONO_KEPT_POINT)[i];
  const bool is_fine = share < 1 && (s->now.excursion_kind & ZONO_TWO_FINE_KICKS) != 0;
  return fabs(gap) > share * zono_kick_size(s, i, is_fine ? 1e-3F : 1);
}

/// Whether an excursion has ended elsewhere. One variable that has fallen to about 0 shows nothing,
/// since it may hardly matter at that size.
ZONO_FUNCTION bool zono_is_elsewhere(const zono_Solver* s, real share) {
  int evidence = 0;
  ZONO_UNROLLED_IF_HELD
  for (int i = 0; i < zono_n(s); ++i) {
    const real origin = fabs(zono_vector(s, ZONO_ORIGIN)[i]);
    const real least = 1e-3F * (origin > 0 ? origin : 1);
    const int weight = fabs(zono_vector(s, ZONO_KEPT_POINT)[i]) < least ? 1 : 2;
    evidence += zono_is_away(s, i, share) ? weight : 0;
  }
  return evidence >= 2;
}

ZONO_FUNCTION bool zono_has_come_back(const zono_Solver* s) {
  if (!zono_prefers_kept(s)) {
    return false;
  }
  bool is_away = false;
  ZONO_EACH_OF_LANE(i, s) { is_away = is_away || zono_is_away(s, i, ZONO_NEAR); }
  return !zono_any(is_away);
}

/// A resized start that is of use soon gets below the kept value. Others may crawl for good.
ZONO_FUNCTION bool zono_is_in_vain(const zono_Solver* s) {
  return s->now.age >= 40 + 4 * zono_n(s) && zono_prefers_kept(s) && zono_is_resizing(s);
}

/// With the value at an excursion's end. Far from the kept point, a gain is not just convergence.
ZONO_FUNCTION void zono_lift_bar(zono_Solver* s) {
  const real kept = s->now.kept_value;
  if (s->now.value < kept - 1e-3F * fabs(kept) && zono_is_elsewhere(s, 1)) {
    s->now.bar = kept;
  }
}

/// The plans that follow from an excursion's end in a valley. Gains too small to lead out of it
/// must not put off those that have been made.
ZONO_FUNCTION int zono_plans_for_valley(const zono_Solver* s) {
  const real kept = s->now.kept_value;
  const bool is_near_floor = !zono_is_resizing(s) || !zono_prefers_kept(s);
  if (!is_near_floor || !(fabs(s->now.value - kept) < fabs(kept) / 2) ||
      !zono_is_elsewhere(s, ZONO_NEAR)) {
    return 0;
  }
  return (s->now.plans & ZONO_LEAVE_VALLEY) != 0 ? s->now.plans & ZONO_LEAVE_VALLEY
                                                 : ZONO_LEAVE_VALLEY;
}

/// Returns the phase that follows.
ZONO_FUNCTION int zono_give_up_excursion(zono_Solver* s) {
  s->now.doubts = 0;
  return ZONO_TO_REVIEW;
}

/// Of an excursion that has come back. A review would hold up the other problems of a warp.
ZONO_FUNCTION int zono_phase_after_return(zono_Solver* s) {
  return zono_pending_plans(s) == 0 ? ZONO_FINISHED : zono_give_up_excursion(s);
}

/// BFGS goes on with its axes, unless a survey has used their room, they have learnt nothing, or
/// the map that removes the bounds must change.
ZONO_FUNCTION void zono_refine_tolerance(zono_Solver* s) {
  s->now.rescalings += 1;
  ZONO_EACH_OF_LANE(i, s) { zono_rescale(s, i, zono_vector(s, ZONO_SAVED_POINT)[i]); }
  if ((s->now.doubts & ZONO_WORTH_SURVEY) == 0 && s->now.value != s->now.start_value &&
      s->settings.is_bounded == 0) {
    s->now.small_steps = 0;
    s->now.phase = ZONO_TO_PROBE;
  } else {
    zono_start_afresh(s);
  }
}

/// Whether BFGS has ended at two heights of one valley, and so cannot see that its floor slopes.
ZONO_FUNCTION bool zono_has_found_slope(const zono_Solver* s) {
  const real share = sizeof(real) == 4 ? 1e-3F : 1e-6F;
  return (s->now.plans & ZONO_HAND_OVER) != 0 && !zono_is_resizing(s) &&
         (s->now.doubts & ZONO_MAY_BE_ANYTHING) == 0 &&
         fabs(s->now.value - s->now.kept_value) > share * fabs(s->now.kept_value);
}

/// Chazan-Miranker goes on from the kept point, or from the present one if that is lower. An
/// excursion may have left scales far below the kept point's sizes.
ZONO_FUNCTION void zono_resume_descent(zono_Solver* s) {
  if (s->now.kept_value < s->now.value) {
    ZONO_EACH_OF_LANE(i, s) {
      const real x = zono_vector(s, ZONO_KEPT_POINT)[i];
      const real scale = zono_max(zono_vector(s, ZONO_SCALE)[i], fabs(x));
      zono_vector(s, ZONO_SAVED_POINT)[i] = x;
      zono_vector(s, ZONO_SCALE)[i] = zono_within_width(s, i, scale);
    }
    s->now.value = s->now.kept_value;
    zono_start_afresh(s);
  }
  s->now.excursions = 0;
  s->now.age = 1;
  s->now.doubts = 0;
  s->now.phase = ZONO_TO_RESTART;
}

/// After any survey has found nothing. A review that ends the problem counts as its last iteration.
ZONO_FUNCTION void zono_conclude(zono_Solver* s) {
  // A finer tolerance that cannot be met takes nothing from the convergence before it.
  const bool is_stalled = s->now.status == ZONO_STALLED && s->now.rescalings == 0;
  if (is_stalled && s->settings.method == ZONO_AUTO) {
    // The other method may crawl back along the valley that this one has found.
    s->now.plans |= s->now.excursions > 0 ? zono_plans_for_valley(s) : 0;
    s->now.phase = ZONO_TO_RESTART;
    return;
  }
  ZONO_EACH_OF_LANE(i, s) { zono_vector(s, ZONO_SAVED_POINT)[i] = zono_present(s, i); }
  int for_valley = 0;
  if (s->now.excursions > 0) {
    zono_lift_bar(s);
    for_valley = zono_plans_for_valley(s);
    zono_sync();  // Each lane has read all scales, which may now change.
  }
  if (for_valley != 0 && zono_has_found_slope(s)) {
    zono_resume_descent(s);
    return;
  }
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
  // Once a valley is found, another kick could only find it again.
  s->now.plans &= for_valley != 0 ? ~ZONO_TWO_FINE_KICKS : ~0;
  s->now.plans |= for_valley;
  if (s->now.plans == ZONO_RESUME) {
    zono_resume_descent(s);
  } else if (zono_pending_plans(s) != 0) {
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
    ZONO_EACH_OF_LANE(i, s) { zono_rescale(s, i, zono_vector(s, ZONO_SAVED_POINT)[i]); }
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
