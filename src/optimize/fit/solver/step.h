// Whether the descent has ended, and else its next trial point.

/// L D L^T of the normal matrix plus `damping`, without the parameters that are `held`. The
/// diagonal keeps the inverse of D. A pivot that is lost in rounding stays positive, and false is
/// returned.
ZONO_BULKY bool factorise(Set held, real damping, bool is_corrected) {
  bool is_definite = true;
  ZONO_EACH_PIVOT(j, n()) {
    real scaled[kMost];
    real pivot = curvature(j, j, is_corrected) + damping * scale_[j];
    ZONO_EACH_PIVOT(k, j) {
      scaled[k] = curvature(j, k, is_corrected);
      ZONO_EACH_PIVOT(i, k) { scaled[k] -= scaled[i] * factor_[at(k, i)]; }
      const real entry = scaled[k] * factor_[at(k, k)];
      pivot -= entry * scaled[k];
      factor_[at(j, k)] = has(held, j) ? 0 : entry;
    }
    factor_[at(j, j)] = has(held, j) ? 0 : zono_inverse(greater(pivot, kEpsilon * diagonal(j)));
    is_definite = is_definite && (has(held, j) || pivot > 0);
  }
  return is_definite;
}

/// Replaces v by D^-1 L^-1 v, and returns v^T (L D L^T)^-1 v.
ZONO_FUNCTION real solve_forwards(real* v) const {
  real square = 0;
  ZONO_EACH_PIVOT(j, n()) {
    ZONO_EACH_PIVOT(k, j) { v[j] -= factor_[at(j, k)] * v[k]; }
  }
  ZONO_EACH_PIVOT(j, n()) {
    const real scaled = v[j] * factor_[at(j, j)];
    square += scaled * v[j];
    v[j] = scaled;
  }
  return square;
}

ZONO_FUNCTION void solve_backwards(real* v) const {
  ZONO_EACH_PIVOT(from_end, n()) {
    const int j = n() - 1 - from_end;
    ZONO_EACH_PIVOT(k, j) { v[k] -= factor_[at(j, k)] * v[j]; }
  }
}

/// Those that cannot move, or have no effect, or that the gradient presses against a bound.
ZONO_FUNCTION Set pressed(const Job& job) const {
  Set set = fixed_;
  ZONO_EACH_PARAMETER(j) {
    const bool is_pressed = x_[j] == (gradient_[j] > 0 ? lower(job, j) : upper(job, j));
    set |= is_pressed || diagonal(j) < kTiny ? bit(j) : 0;
  }
  return set;
}

/// A step that is being worked out. Those that are `held` keep their entries of `move`.
struct Step {
  real move[kMost];
  Set held;
  real damping;
  bool is_corrected;
};

/// With the factor. Returns the gain that the free parameters promise.
ZONO_FUNCTION real solve(Step& step, bool has_offsets) const {
  real v[kMost];
  ZONO_FOR(j, 0, n()) { v[j] = -gradient_[j]; }
  if (has_offsets) {
    ZONO_FOR(j, 0, n()) {
      ZONO_FOR(k, 0, j) {
        v[j] -= curvature(j, k, step.is_corrected) * (has(step.held, k) ? step.move[k] : 0);
        v[k] -= curvature(j, k, step.is_corrected) * (has(step.held, j) ? step.move[j] : 0);
      }
    }
  }
  const real decrement = solve_forwards(v);
  solve_backwards(v);
  ZONO_FOR(j, 0, n()) { step.move[j] = has(step.held, j) ? step.move[j] : v[j]; }
  return decrement;
}

ZONO_FUNCTION real length_of(const Step& step, Set left_out) const {
  real square = 0;
  ZONO_FOR(j, 0, n()) { square += has(left_out, j) ? 0 : step.move[j] * scale_[j] * step.move[j]; }
  return zono_root(square);
}

/// Newton's step for 1 / length = 1 / radius (Hebden), which never overshoots. If that is of no
/// use, a damping that is sure to be enough.
ZONO_FUNCTION void damp(Step& step, real length, bool is_last) const {
  real v[kMost];
  real slope = 0;
  ZONO_FOR(j, 0, n()) {
    const bool is_held = has(step.held, j);
    v[j] = is_held ? 0 : scale_[j] * step.move[j] * zono_inverse(length);
    slope += is_held ? 0 : gradient_[j] * zono_inverse(scale_[j]) * gradient_[j];
  }
  const real reach = zono_inverse(radius_);
  const real more = (length * reach - 1) * zono_inverse(solve_forwards(v));
  const bool is_usable = more > 0 && more < kHuge && !is_last;
  step.damping =
      is_usable ? step.damping + more : greater(zono_root(slope) * reach, 4 * step.damping);
}

/// A divisor steps towards 0 as its inverse would step away, and so never crosses its pole.
ZONO_FUNCTION real moved(const Job& job, int j, real move) const {
  const bool nears_pole = has(job.roles.divisors, j) && move * x_[j] < 0;
  const real share = x_[j] * zono_inverse(x_[j] - move);
  const real nearer = share < real{0.5} ? x_[j] * share : x_[j] + move * share;
  return nears_pole ? nearer : x_[j] + move;
}

/// Holds the parameter that meets its bound first on that bound. False if none does.
ZONO_FUNCTION bool hold_at_bound(const Job& job, Step& step) const {
  int first = -1;
  real least = 2;
  ZONO_FOR(j, 0, n()) {
    const real goal = moved(job, j, step.move[j]);
    const real reached = clipped(job, j, goal);
    const real share = (reached - x_[j]) * zono_inverse(goal - x_[j]);
    if (!has(step.held, j) && reached != goal && !(share >= least)) {
      least = share;
      first = j;
    }
  }
  ZONO_FOR(j, 0, n()) {
    step.move[j] = j == first ? clipped(job, j, moved(job, j, step.move[j])) - x_[j] : step.move[j];
    step.held |= j == first ? bit(j) : 0;
  }
  return first >= 0;
}

/// Judges by the step without damping, which promises `decrement`.
ZONO_FUNCTION int verdict(const Job& job, const Step& step, real decrement) const {
  bool is_small = true;
  bool is_far = false;
  bool is_blurred = iterations_ >= kMostNarrowIterations;
  const real xtol = greater(static_cast<real>(job.xtol), kEpsilon / 2);
  ZONO_FOR(j, 0, n()) {
    is_small = is_small && fabs(step.move[j]) <= xtol * fabs(x_[j]);
    is_blurred = is_blurred || factor_[at(j, j)] * diagonal(j) > kMostNarrowInflation;
    is_far = is_far || (fabs(x_[j]) > kFar && fabs(job.starts.row(curve_)[j]) < kFar);
  }
  // In a slow descent a small gain may be only a shoulder, which float's tolerance would pass.
  const real delay = sizeof(Stored) == 4 ? static_cast<real>(iterations_ * iterations_) / 36 : 0;
  const real caution = greater(zono_inverse(1 + delay * delay), real{1e-4F});
  if (is_small ||
      decrement <= static_cast<real>(job.ftol) * caution * loss_ + rounding_of_values() ||
      (idle_ >= 3 && decrement <= kLenience * loss_ + 4 * rounding())) {
    return kConverged;
  }
  if (is_far || idle_ >= kMostIdleSteps) {
    return is_far ? kUnbounded : kStalled;
  }
  if (iterations_ >= job.maxiter) {
    return kOutOfIterations;
  }
  if (job.paused_curves != nullptr && (iterations_ & (job.patience - 1)) == 0 && !is_start_) {
    return kPaused;
  }
  return kIsNarrow && is_blurred ? kNeedsDouble : kProposed;
}

/// Sets the trial point, and what the quadratic model expects there.
ZONO_FUNCTION void aim(const Job& job, const Step& step) {
  length_ = length_of(step, 0);
  descent_ = 0;
  curvature_ = 0;
  ZONO_FOR(j, 0, n()) {
    const real bound = step.move[j] < 0 ? lower(job, j) : upper(job, j);
    const bool meets_bound = has(step.held, j) && step.move[j] == bound - x_[j];
    trial[j] = meets_bound ? bound : moved(job, j, step.move[j]);
    real row = curvature(j, j, is_corrected_) * step.move[j];
    ZONO_FOR(k, 0, j) { row += 2 * curvature(j, k, is_corrected_) * step.move[k]; }
    curvature_ += row * step.move[j];
    descent_ -= 2 * gradient_[j] * step.move[j];
  }
  predicted_ = descent_ - curvature_;
}

ZONO_FUNCTION int propose(const Job& job) {
  constexpr int kMostDampings = 8;
  const Set held = pressed(job);
  Step step;
  step.held = held;
  step.damping = 0;
  step.is_corrected = false;
  ZONO_FOR(j, 0, n()) { step.move[j] = 0; }
  real decrement = 0;
  for (int dampings = 0; true;) {
    if (!factorise(step.held, step.damping, step.is_corrected) && step.is_corrected) {
      is_corrected_ = step.is_corrected = false;
      continue;
    }
    const real promise = solve(step, job.lower.data != nullptr && step.held != held);
    // A success must satisfy the normal matrix, and then the corrected one too.
    decrement = greater(decrement, promise);
    if (is_corrected_ != step.is_corrected) {
      step.is_corrected = true;
      continue;
    }
    const bool is_first = dampings == 0 && step.held == held;
    if (const int outcome = is_first ? verdict(job, step, decrement) : int{kProposed};
        outcome != kProposed) {
      return outcome;
    }
    const real length = length_of(step, step.held);
    if (!(length <= real{1.25} * radius_) && dampings < kMostDampings) {
      ++dampings;
      damp(step, length, dampings == kMostDampings);
    } else if (job.lower.data == nullptr || !hold_at_bound(job, step)) {
      break;
    }
  }
  aim(job, step);
  return is_finite(length_) ? kProposed : kStalled;
}
