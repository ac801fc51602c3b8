// Levenberg-Marquardt for one curve, as a trust-region method (More, 1978) with an active set for
// bounds. It sees the curve only through the totals of job.h. The text around it defines:
//
// - zono_long, ZONO_FUNCTION, and ZONO_UNROLLED before a loop over the parameters.
// - ZONO_UNROLLED_IF_FEW and ZONO_BULKY, for a loop and a function whose copies would take long to
//   compile if there are many parameters.
// - For normal numbers: zono_inverse(a) to a few units in the last place, and zono_root(a) to five
// digits.
// - zono_add(counter, amount): atomic, and gives the count before.

// NOLINTBEGIN(bugprone-macro-parentheses): they declare the index.
#define ZONO_FOR(index, begin, end) \
  ZONO_UNROLLED for (int index = (begin); (index) < (end); ++(index))
#define ZONO_EACH_PARAMETER(index) \
  ZONO_UNROLLED_IF_FEW for (int index = 0; (index) < n(); ++(index))
// NOLINTEND(bugprone-macro-parentheses)

/// `kSize` is the number of parameters, or 0 to take that from the job.
template <class real, class Stored, int kSize>
class LevenbergMarquardt {
  static constexpr int kMost = kSize > 0 ? kSize : 64;
  static constexpr int kTriangle = kMost * (kMost + 1) / 2;

 public:
  using Job = FitJob<Stored>;

  /// The parameters to evaluate next, then `f_scale` and the floor of the means.
  real trial[kMost + 2];

  /// Where the caller leaves that evaluation.
  real totals[kGradientTotal + kMost + kTriangle];

  ZONO_FUNCTION unsigned curve() const { return curve_; }

  ZONO_FUNCTION void begin(const Job& job, unsigned curve) {
    n_ = job.n;
    curve_ = curve;
    const bool is_first = job.stage == kFastStage;
    const Stored* start = is_first ? job.starts.row(curve) : job.x + zono_long{curve} * n();
    iterations_ = is_first ? 0 : job.nit[curve];
    evaluations_ = is_first ? 0 : job.nfev[curve];
    is_start_ = true;
    stiffness_ = softest_ = 1;
    idle_ = 0;
    fixed_ = 0;
    ZONO_EACH_PARAMETER(j) {
      const real given = start[j];
      x_[j] = trial[j] = is_finite(given) ? clipped(job, j, given) : given;
      scale_[j] = 0;
      fixed_ |= lower(job, j) == upper(job, j) ? bit(j) : 0;
    }
    trial[n()] = static_cast<real>(job.f_scale);
    trial[n() + 1] = static_cast<real>(job.stage <= kFlooredStage ? 1e-3 : 1e-15);
  }

  /// Takes the totals. Returns false once it has written the result, or handed the curve on.
  ZONO_FUNCTION bool advance(const Job& job) {
    ++evaluations_;
    int outcome = is_start_ ? judge_start(job) : judge_step(job);
    is_start_ = false;
    if (outcome == kTaken) {
      take_trial();
    }
    if (outcome >= kTaken) {
      outcome = propose(job);
    }
    if (outcome != kProposed) {
      conclude(job, outcome);
    }
    return outcome == kProposed;
  }

 private:
  using Set = unsigned long long;

  // NOLINTNEXTLINE(*-enum-*): the first are those of `Status`.
  enum {
    kConverged = 0,
    kOutOfIterations = 2,
    kBadStart = 3,
    kUnbounded = 4,
    kStalled = 6,
    kUndetermined = 7,
    kNeedsCare,
    kNeedsDouble,
    kTaken,
    kRefused,
    kProposed
  };

  static constexpr bool kIsNarrow = sizeof(real) == 4;
  static constexpr real kEpsilon = kIsNarrow ? 0x1p-23 : 0x1p-52;

  /// The range in which a sum of squares keeps its digits, and can be inverted.
  static constexpr real kTiny = kIsNarrow ? 1e-28 : 1e-280;
  static constexpr real kHuge = kIsNarrow ? 1e30 : 1e290;

  static constexpr real kFar = sizeof(Stored) == 4 ? 1e30 : 1e150;

  /// The share of the loss that may be left to gain once no step in double shows a gain.
  static constexpr real kWideLenience = sizeof(Stored) == 4 ? 1e-5 : 1e-10;
  static constexpr real kLenience = kIsNarrow ? 0 : kWideLenience;

  static constexpr int kMostIdleSteps = 8;

  // Beyond these, float cannot tell columns apart, or is likely to crawl through its rounding.
  static constexpr real kMostNarrowInflation = 3e4;
  static constexpr int kMostNarrowIterations = 100;

  ZONO_FUNCTION int n() const { return kSize > 0 ? kSize : n_; }
  ZONO_FUNCTION static int at(int j, int k) { return j * (j + 1) / 2 + k; }
  ZONO_FUNCTION static Set bit(int j) { return Set{1} << j; }
  ZONO_FUNCTION static bool has(Set set, int j) { return (set & bit(j)) != 0; }
  ZONO_FUNCTION static real infinity() { return INFINITY; }
  ZONO_FUNCTION static bool is_finite(real a) { return fabs(a) < infinity(); }
  ZONO_FUNCTION static real lesser(real a, real b) { return a < b ? a : b; }
  ZONO_FUNCTION static real greater(real a, real b) { return a > b ? a : b; }
  ZONO_FUNCTION real diagonal(int j) const { return normal_[at(j, j)]; }

  ZONO_FUNCTION real lower(const Job& job, int j) const {
    return job.lower.data == nullptr ? -infinity() : job.lower.row(curve_)[j];
  }

  ZONO_FUNCTION real upper(const Job& job, int j) const {
    return job.lower.data == nullptr ? infinity() : job.upper.row(curve_)[j];
  }

  ZONO_FUNCTION real clipped(const Job& job, int j, real x) const {
    return job.lower.data == nullptr ? x : lesser(greater(x, lower(job, j)), upper(job, j));
  }

  ZONO_FUNCTION real degrees_of_freedom() const {
    real count = samples_;
    ZONO_EACH_PARAMETER(j) { count -= has(fixed_, j) ? 0 : 1; }
    return count;
  }

  /// The loss that the rounding of the model's values would make by itself.
  ZONO_FUNCTION real rounding_of_values() const { return kEpsilon * kEpsilon * magnitude_; }

  /// With that of the parameters too, which shows where the model's terms cancel.
  ZONO_FUNCTION real rounding() const {
    real sum = rounding_of_values();
    ZONO_EACH_PARAMETER(j) { sum += kEpsilon * x_[j] * diagonal(j) * (kEpsilon * x_[j]); }
    return sum;
  }

  /// Of the loss. The errors of the residuals add up as a random walk.
  ZONO_FUNCTION real noise() const {
    const real squares = rounding();
    return 4 * (kEpsilon * loss_ + squares +
                zono_root(loss_ * zono_inverse(samples_)) * zono_root(squares));
  }

  ZONO_FUNCTION bool has_slopes() const {
    real sum = totals[kMagnitudeTotal];
    ZONO_EACH_PARAMETER(j) {
      sum += fabs(totals[kGradientTotal + j]) + totals[kGradientTotal + n() + at(j, j)];
    }
    return sum < kHuge;
  }

  /// Whether the trial has all but lost a column.
  ZONO_FUNCTION bool has_collapsed() const {
    bool has = false;
    ZONO_EACH_PARAMETER(j) {
      has = has || totals[kGradientTotal + n() + at(j, j)] < real{1e-3F} * diagonal(j);
    }
    return has;
  }

  ZONO_FUNCTION int judge_start(const Job& job) {
    samples_ = totals[kSamplesTotal];
    bool is_sound = degrees_of_freedom() >= 0 && is_finite(samples_);
    ZONO_EACH_PARAMETER(j) { is_sound = is_sound && is_finite(x_[j]); }
    if (!is_sound) {
      return kBadStart;
    }
    if (!(totals[kLossTotal] < kHuge) || !has_slopes()) {
      const int doubt = job.stage == kFastStage ? kNeedsCare : kNeedsDouble;
      return job.stage == kFastStage || kIsNarrow ? doubt : kBadStart;
    }
    record_ = totals[kLossTotal];
    radius_ = 3 * zono_root(record_);
    return kTaken;
  }

  /// Large residuals and robust losses make the true curvature differ from the normal matrix, and
  /// the descent then slow. Their ratio along this step scales the next (Barzilai and Borwein).
  ZONO_FUNCTION void measure_stiffness(real gain, bool is_fair) {
    real secant = 0;
    ZONO_FOR(j, 0, n()) {
      secant += (totals[kGradientTotal + j] - gradient_[j]) * (trial[j] - x_[j]);
    }
    const real ratio = lesser(secant * zono_inverse(curvature_), 4);
    const bool is_slow = is_fair && gain < real{0.02F} * loss_ && fabs(ratio - 1) > real{0.2F};
    stiffness_ = is_slow ? greater(ratio, real{0.03F}) : 1;
    softest_ = lesser(is_slow ? greater(ratio, real{1e-3F}) : 1, lesser(real{1.25} * softest_, 1));
  }

  ZONO_FUNCTION int judge_step(const Job& job) {
    ++iterations_;
    const real noise = this->noise();
    real gain = loss_ - totals[kLossTotal];
    if (!has_slopes() && gain >= -noise && (job.stage == kFastStage || kIsNarrow)) {
      return job.stage == kFastStage ? kNeedsCare : kNeedsDouble;
    }
    gain = has_slopes() && is_finite(gain) ? gain : -infinity();
    const bool is_faint = predicted_ <= noise;
    const bool is_record = gain > 0 && totals[kLossTotal] < record_ - noise;
    record_ = is_record ? totals[kLossTotal] : record_;
    idle_ = is_record ? 0 : idle_ + (is_faint ? 1 : 0);
    measure_stiffness(gain, gain >= -noise);
    if (is_faint && gain >= -noise) {
      // The loss cannot judge this step, but the gradient still can.
      radius_ = greater(radius_, 16 * length_);
      return kTaken;
    }
    // What the other parameters gain must not carry one onto a plateau.
    gain = has_collapsed() && gain < real{0.9F} * predicted_ ? lesser(gain, 0) : gain;
    if (gain < predicted_ / 4) {
      // To the minimum of the parabola through the slope and both losses.
      const real share = descent_ * zono_inverse(2 * (descent_ - gain));
      radius_ = length_ * lesser(greater(share, real{0.2F}), real{0.5});
    } else if (4 * gain > 3 * predicted_ || length_ < radius_ / 2) {
      radius_ = 2 * length_;
    }
    return gain > real{1e-4F} * predicted_ ? kTaken : kRefused;
  }

  ZONO_FUNCTION void take_trial() {
    loss_ = greater(totals[kLossTotal], 0);
    magnitude_ = totals[kMagnitudeTotal];
    ZONO_FOR(j, 0, n()) {
      x_[j] = trial[j];
      gradient_[j] = totals[kGradientTotal + j];
      ZONO_FOR(k, 0, j + 1) { normal_[at(j, k)] = totals[kGradientTotal + n() + at(j, k)]; }
      scale_[j] = greater(scale_[j] / 2, diagonal(j));
    }
  }

  /// L D L^T of the normal matrix plus `damping`, without the parameters that are `held`. The
  /// diagonal keeps the inverse of D. A pivot that is lost in rounding stays positive.
  ZONO_BULKY void factorise(Set held, real damping) {
    ZONO_FOR(j, 0, n()) {
      real scaled[kMost];
      real pivot = diagonal(j) + damping * scale_[j];
      ZONO_FOR(k, 0, j) {
        scaled[k] = normal_[at(j, k)];
        ZONO_FOR(i, 0, k) { scaled[k] -= scaled[i] * factor_[at(k, i)]; }
        const real entry = scaled[k] * factor_[at(k, k)];
        pivot -= entry * scaled[k];
        factor_[at(j, k)] = has(held, j) ? 0 : entry;
      }
      factor_[at(j, j)] = has(held, j) ? 0 : zono_inverse(greater(pivot, kEpsilon * diagonal(j)));
    }
  }

  /// Replaces v by D^-1 L^-1 v, and returns v^T (L D L^T)^-1 v.
  ZONO_FUNCTION real solve_forwards(real* v) const {
    real square = 0;
    ZONO_FOR(j, 0, n()) {
      ZONO_FOR(k, 0, j) { v[j] -= factor_[at(j, k)] * v[k]; }
    }
    ZONO_FOR(j, 0, n()) {
      const real scaled = v[j] * factor_[at(j, j)];
      square += scaled * v[j];
      v[j] = scaled;
    }
    return square;
  }

  ZONO_FUNCTION void solve_backwards(real* v) const {
    ZONO_FOR(from_end, 0, n()) {
      const int j = n() - 1 - from_end;
      ZONO_FOR(k, 0, j) { v[k] -= factor_[at(j, k)] * v[j]; }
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
  };

  /// Returns the gain that the free parameters promise.
  ZONO_FUNCTION real solve(Step& step, bool has_offsets) {
    factorise(step.held, step.damping);
    real v[kMost];
    const real scale = -zono_inverse(stiffness_);
    ZONO_FOR(j, 0, n()) { v[j] = scale * gradient_[j]; }
    if (has_offsets) {
      ZONO_FOR(j, 0, n()) {
        ZONO_FOR(k, 0, j) {
          v[j] -= normal_[at(j, k)] * (has(step.held, k) ? step.move[k] : 0);
          v[k] -= normal_[at(j, k)] * (has(step.held, j) ? step.move[j] : 0);
        }
      }
    }
    const real decrement = solve_forwards(v) * stiffness_ * stiffness_;
    solve_backwards(v);
    ZONO_FOR(j, 0, n()) { step.move[j] = has(step.held, j) ? step.move[j] : v[j]; }
    return decrement;
  }

  ZONO_FUNCTION real length_of(const Step& step, Set left_out) const {
    real square = 0;
    ZONO_FOR(j, 0, n()) {
      square += has(left_out, j) ? 0 : step.move[j] * scale_[j] * step.move[j];
    }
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
      step.move[j] =
          j == first ? clipped(job, j, moved(job, j, step.move[j])) - x_[j] : step.move[j];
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
    const real caution = greater(softest_ * zono_inverse(1 + delay * delay), real{1e-4F});
    if (is_small ||
        decrement <= static_cast<real>(job.ftol) * caution * loss_ + rounding_of_values() ||
        (idle_ >= 3 && decrement <= kLenience * softest_ * loss_ + 4 * rounding())) {
      return kConverged;
    }
    if (is_far || idle_ >= kMostIdleSteps) {
      return is_far ? kUnbounded : kStalled;
    }
    if (iterations_ >= job.maxiter) {
      return kOutOfIterations;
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
      real row = diagonal(j) * step.move[j];
      ZONO_FOR(k, 0, j) { row += 2 * normal_[at(j, k)] * step.move[k]; }
      curvature_ += row * step.move[j];
      descent_ -= 2 * gradient_[j] * step.move[j];
    }
    predicted_ = descent_ - stiffness_ * curvature_;
  }

  ZONO_FUNCTION int propose(const Job& job) {
    constexpr int kMostDampings = 8;
    const Set held = pressed(job);
    Step step;
    step.held = held;
    step.damping = 0;
    ZONO_FOR(j, 0, n()) { step.move[j] = 0; }
    for (int dampings = 0; true;) {
      const real decrement = solve(step, job.lower.data != nullptr && step.held != held);
      if (dampings == 0 && step.held == held) {
        if (const int outcome = verdict(job, step, decrement); outcome != kProposed) {
          return outcome;
        }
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

  /// Those whose term has gone from the model, so that a change by their own size does nothing.
  ZONO_FUNCTION Set vanished(const Job& job, int outcome) const {
    const real least =
        256 * rounding_of_values() + (outcome == kConverged ? 0 : real{1e-8F} * loss_);
    Set set = 0;
    ZONO_EACH_PARAMETER(j) {
      const bool is_suspect = outcome == kConverged ? diagonal(j) < real{1e-8F} * scale_[j]
                                                    : has(job.roles.nonlinear, j) && x_[j] != 0;
      const bool is_weak = is_suspect && x_[j] * diagonal(j) * x_[j] <= least;
      set |= is_weak || diagonal(j) < kTiny ? bit(j) : 0;
    }
    return set & ~fixed_;
  }

  /// Leaves the inverse of the normal matrix in `totals`, and returns the greatest factor by which
  /// the other parameters inflate a variance.
  ZONO_FUNCTION real invert(Set held) {
    factorise(held, 0);
    real inflation = 0;
    ZONO_EACH_PARAMETER(k) {
      real column[kMost];
      ZONO_FOR(j, 0, n()) { column[j] = j == k ? 1 : 0; }
      inflation = greater(solve_forwards(column) * diagonal(k), inflation);
      solve_backwards(column);
      ZONO_FOR(j, 0, n()) {
        if (j <= k) {
          totals[at(k, j)] = column[j];
        }
      }
    }
    return inflation;
  }

  /// The square of the condition lies between the greatest inflation and n^2 times that.
  ZONO_FUNCTION Set collinear(real inflation) const {
    const real limit = static_cast<real>(sizeof(Stored) == 8 ? 1e14 : 1e12 / (n() * n()));
    Set set = 0;
    ZONO_EACH_PARAMETER(j) {
      const bool has_share = totals[at(j, j)] * diagonal(j) > real{1e-7F} * inflation;
      set |= inflation > limit && has_share ? bit(j) : 0;
    }
    return set;
  }

  ZONO_FUNCTION void conclude(const Job& job, int outcome) {
    Set open = 0;
    if (job.stage == kFlooredStage) {
      outcome = kNeedsCare;
    } else if (outcome == kConverged || outcome == kStalled || outcome == kUnbounded) {
      open = vanished(job, outcome);
      const real inflation = invert(open | fixed_);
      const bool is_clear = outcome == kConverged && open == 0 &&
                            inflation < kMostNarrowInflation && magnitude_ + loss_ > 1e8F * kTiny;
      // Unless the data are exact, the loss must stand clear of its rounding.
      const bool is_blurred = loss_ > 16 * rounding() && loss_ < 5e4F * rounding();
      if constexpr (kIsNarrow) {
        outcome = is_clear && !is_blurred ? kConverged : kNeedsDouble;
      } else {
        open |= collinear(inflation);
        outcome = open != 0 ? kUndetermined : outcome;
      }
    }
    job.nit[curve_] = iterations_;
    job.nfev[curve_] = evaluations_;
    write_point(job, outcome);
    if (outcome <= kUndetermined) {
      job.status[curve_] = outcome;
      job.fun[curve_] = static_cast<Stored>(outcome == kBadStart ? infinity() : loss_);
      write_covariance(job, outcome == kConverged || outcome == kUndetermined, open);
    } else if (outcome == kNeedsDouble) {
      job.wide_curves[zono_add(job.counters + kWideCounter, 1)] = curve_;
    } else if (job.stage == kFastStage) {
      job.careful_curves[zono_add(job.counters + kCarefulCounter, 1)] = curve_;
    }
  }

  /// A minimum that only rounding keeps off a bound is put on it.
  ZONO_FUNCTION void write_point(const Job& job, int outcome) const {
    ZONO_EACH_PARAMETER(j) {
      real x = x_[j];
      if (job.lower.data != nullptr && outcome == kConverged) {
        const real bound = x - lower(job, j) < upper(job, j) - x ? lower(job, j) : upper(job, j);
        x = (x - bound) * diagonal(j) * (x - bound) <= rounding_of_values() ? bound : x;
      }
      job.x[zono_long{curve_} * n() + j] = static_cast<Stored>(outcome == kBadStart ? NAN : x);
    }
  }

  ZONO_FUNCTION void write_covariance(const Job& job, bool is_known, Set open) const {
    const real freedom = degrees_of_freedom();
    const bool is_scaled = job.scales_covariance != 0;
    const real variance = is_scaled ? loss_ * zono_inverse(freedom) : 1;
    open = is_scaled && freedom == 0 ? ~Set{0} : open;
    Stored* cov = job.cov + zono_long{curve_} * n() * n();
    ZONO_EACH_PARAMETER(j) {
      ZONO_EACH_PARAMETER(k) {
        const Set pair = bit(j) | bit(k);
        real entry =
            (open & pair) != 0 ? infinity() : variance * totals[j > k ? at(j, k) : at(k, j)];
        entry = (fixed_ & pair) != 0 ? 0 : entry;
        entry = is_known ? entry : NAN;
        cov[j * n() + k] = static_cast<Stored>(entry);
        if (j == k) {
          job.standard_errors[zono_long{curve_} * n() + j] = static_cast<Stored>(sqrt(entry));
        }
      }
    }
  }

  // The best point, and its totals.
  real x_[kMost];
  real gradient_[kMost];
  real normal_[kTriangle];
  real loss_;
  real magnitude_;
  real samples_;

  real factor_[kTriangle];

  /// The greatest recent square of each column. Steps are measured by it.
  real scale_[kMost];

  real radius_;

  // Of the step on trial: its length, the fall of the loss at the first slope, and the gain that
  // the quadratic model expects.
  real length_;
  real descent_;
  real predicted_;

  /// Along it, by the normal matrix.
  real curvature_;

  /// The factor by which that matrix is taken, and the least of late.
  real stiffness_;
  real softest_;

  /// The loss after the last step that clearly gained, and the faint steps since.
  real record_;
  int idle_;

  int n_;
  unsigned curve_;
  bool is_start_;
  Set fixed_;
  zono_long iterations_;
  zono_long evaluations_;
};

#undef ZONO_FOR
#undef ZONO_EACH_PARAMETER
