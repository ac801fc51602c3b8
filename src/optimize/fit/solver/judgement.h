// Whether to take a trial point, and what the trust region and the quadratic model learn from it.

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

/// Of the quadratic model.
ZONO_FUNCTION real curvature(int j, int k, bool is_corrected) const {
  const int place = j > k ? at(j, k) : at(k, j);
  return is_corrected ? corrected_[place] : normal_[place];
}

/// Large residuals and robust losses make the true curvature differ from the normal matrix, and
/// the descent slow. While it is, BFGS learns the difference (Al-Baali and Fletcher, 1985).
ZONO_FUNCTION void correct() {
  if (is_start_ || totals[kLossTotal] < real{0.995F} * loss_) {
    is_corrected_ = false;
    return;
  }
  real found = 0;
  ZONO_EACH_PARAMETER(j) { found += change_of_gradient(j) * (trial[j] - x_[j]); }
  if (!is_corrected_ && fabs(found - curvature_) < curvature_ / 5) {
    return;
  }
  ZONO_EACH_PARAMETER(j) {
    ZONO_EACH_UP_TO(k, j) {
      const real learnt = is_corrected_ ? corrected_[at(j, k)] - normal_[at(j, k)] : 0;
      corrected_[at(j, k)] = totals[kGradientTotal + n() + at(j, k)] + learnt;
    }
  }
  update_corrected(found);
}

ZONO_FUNCTION real change_of_gradient(int j) const {
  return totals[kGradientTotal + j] - gradient_[j];
}

/// BFGS, given the curvature along the step. Powell's damping keeps a fifth of that expected.
ZONO_FUNCTION void update_corrected(real found) {
  real expected[kMost];
  real square = 0;
  ZONO_EACH_PARAMETER(j) {
    expected[j] = 0;
    ZONO_EACH_PARAMETER(k) { expected[j] += curvature(j, k, true) * (trial[k] - x_[k]); }
    square += expected[j] * (trial[j] - x_[j]);
  }
  const real share = 5 * found < square ? real{0.8F} * square * zono_inverse(square - found) : 1;
  const real per_found = zono_inverse(greater(found, square / 5));
  const real per_square = zono_inverse(square);
  real change[kMost];
  ZONO_EACH_PARAMETER(j) {
    change[j] = share * change_of_gradient(j) + (1 - share) * expected[j];
    ZONO_EACH_UP_TO(k, j) {
      corrected_[at(j, k)] +=
          change[j] * per_found * change[k] - expected[j] * per_square * expected[k];
    }
  }
  is_corrected_ = square > kTiny;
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
