// What the data leave open, the covariance, and the results.

/// Those whose term has gone from the model, so that a change by their own size does nothing.
ZONO_FUNCTION Set vanished(const Job& job, int outcome) const {
  const real least = 256 * rounding_of_values() + (outcome == kConverged ? 0 : real{1e-8F} * loss_);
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
  factorise(held, 0, false);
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
  if (job.stage == kFlooredStage && outcome != kPaused) {
    outcome = kNeedsCare;
  } else if (outcome == kConverged || outcome == kStalled || outcome == kUnbounded) {
    open = vanished(job, outcome);
    const real inflation = invert(open | fixed_);
    const bool is_clear = outcome == kConverged && open == 0 && inflation < kMostNarrowInflation &&
                          magnitude_ + loss_ > 1e8F * kTiny;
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
  } else if (outcome == kPaused) {
    job.paused_curves[zono_add(job.counters + kPausedCounter, 1)] = curve_;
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
      real entry = (open & pair) != 0 ? infinity() : variance * totals[j > k ? at(j, k) : at(k, j)];
      entry = (fixed_ & pair) != 0 ? 0 : entry;
      entry = is_known ? entry : NAN;
      cov[j * n() + k] = static_cast<Stored>(entry);
      if (j == k) {
        job.standard_errors[zono_long{curve_} * n() + j] = static_cast<Stored>(sqrt(entry));
      }
    }
  }
}
