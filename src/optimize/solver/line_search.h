// A search along one line that keeps three points around the best, and needs no slope.

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.

/// In the order of `t`.
typedef struct {
  real t0, t1, t2;
  real f0, f1, f2;
} zono_Triple;

/// f = least + bend (t - vertex)^2; `bend` is 0 unless it is convex.
typedef struct {
  real bend;
  real vertex;
} zono_Parabola;

ZONO_FUNCTION real zono_least(zono_Triple p) { return zono_min(p.f1, zono_min(p.f0, p.f2)); }

ZONO_FUNCTION real zono_best(zono_Triple p) {
  const real better_end = p.f0 < p.f2 ? p.t0 : p.t2;
  return p.f1 == zono_least(p) ? p.t1 : better_end;
}

/// Of the four points, drops the end that is farther from the best.
ZONO_FUNCTION zono_Triple zono_insert(zono_Triple p, real t, real f) {
  const real second_if_early = t < p.t0 ? p.f0 : f;
  const real third_if_late = t < p.t2 ? f : p.f2;
  const zono_Triple first = {
      zono_min(t, p.t0),   zono_clamp(t, p.t0, p.t1),         zono_clamp(t, p.t1, p.t2),
      t < p.t0 ? f : p.f0, t < p.t1 ? second_if_early : p.f1, t < p.t1 ? p.f1 : third_if_late};
  const zono_Triple last = {first.t1, first.t2, zono_max(t, p.t2),
                            first.f1, first.f2, t < p.t2 ? p.f2 : f};
  const real best = f < zono_least(p) ? t : zono_best(p);
  return best <= first.t1 ? first : last;
}

ZONO_FUNCTION zono_Parabola zono_fit(zono_Triple p) {
  const real slope = zono_quotient(p.f1 - p.f0, p.t1 - p.t0);
  const real bend = zono_quotient(zono_quotient(p.f2 - p.f1, p.t2 - p.t1) - slope, p.t2 - p.t0);
  const real vertex = (p.t0 + p.t1 - zono_quotient(slope, bend)) / 2;
  const zono_Parabola parabola = {
      bend > 0 && zono_is_finite(bend) && zono_is_finite(vertex) ? bend : 0, vertex};
  return parabola;
}

/// Adds a point that lies beyond one end, and drops the other end.
ZONO_FUNCTION zono_Triple zono_shifted(zono_Triple p, real t, real f) {
  const zono_Triple back = {t, p.t0, p.t1, f, p.f0, p.f1};
  const zono_Triple forth = {p.t1, p.t2, t, p.f1, p.f2, f};
  return t < p.t0 ? back : forth;
}

/// A far end of the bracket slows the parabolas down to a crawl. So the point that was dropped last
/// takes its place if it is lower, as long as the vertex stays in the bracket.
ZONO_FUNCTION zono_Parabola zono_fit_lowest(zono_Triple p, real dropped, real dropped_value) {
  const zono_Parabola whole = zono_fit(p);
  const zono_Parabola near = zono_fit(zono_shifted(p, dropped, dropped_value));
  const bool is_better = dropped_value < (dropped < p.t0 ? p.f2 : p.f0) && p.f1 == zono_least(p) &&
                         near.bend > 0 && near.vertex > p.t0 && near.vertex < p.t2;
  return is_better ? near : whole;
}

/// Where to look next; NaN if that is not worth `least_gain`. `is_slow` tells that two steps have
/// not halved the bracket.
ZONO_FUNCTION real zono_next_trial(zono_Triple p, zono_Parabola fit, real least_gain,
                                   bool is_slow) {
  const real best = zono_best(p);
  const real width = p.t2 - p.t0;
  const bool is_convex = fit.bend > 0;
  if (!zono_is_finite(zono_least(p)) ||
      (is_convex && fit.bend * (fit.vertex - best) * (fit.vertex - best) < least_gain)) {
    return NAN;
  }
  if (best != p.t1) {
    if (zono_max(p.f1, zono_max(p.f0, p.f2)) - zono_least(p) < least_gain) {
      return NAN;
    }
    return is_convex ? zono_clamp(fit.vertex, best - 8 * width, best + 8 * width)
                     : best + (best == p.t0 ? -2 : 2) * width;
  }
  const real farther_end = best - p.t0 > p.t2 - best ? p.t0 : p.t2;
  if (p.f0 == INFINITY || p.f2 == INFINITY) {
    const real infinite_end = p.f0 == INFINITY ? p.t0 : p.t2;
    return best + ((p.f0 == p.f2 ? farther_end : infinite_end) - best) / 4;
  }
  if (!is_convex) {
    return NAN;
  }
  return is_slow ? best + 0.381966F * (farther_end - best) : fit.vertex;
}

// NOLINTEND(modernize-*, readability-identifier-naming)
