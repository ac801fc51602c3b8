#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "zono/types.hpp"

namespace zono::sparse {

/// Watches how an iteration gains. It judges when the steps have doubled, by the later half.
class Progress {
 public:
  struct Verdict {
    /// The steps that seem to remain, and the factor by which the squared residual has fallen.
    double remaining;
    double fall;
  };

  /// The first verdict comes after twice so many steps.
  explicit Progress(index_t half) : next_(half) {}

  /// `excess` is the squared residual over its aim. Tells whether there is a new verdict.
  bool note(index_t steps, double excess) {
    steps_ += steps;
    least_ = std::min(least_, excess);
    if (steps_ < next_) {
      return false;
    }
    const bool has_half = std::isfinite(least_before_);
    const double fall = least_before_ / least_;
    verdict_ = {std::log(least_) / std::log(fall) * static_cast<double>(steps_) / 2, fall};
    least_before_ = least_;
    next_ = 2 * steps_;
    return has_half;
  }

  const Verdict& verdict() const { return verdict_; }

 private:
  index_t steps_ = 0;
  index_t next_;
  double least_ = std::numeric_limits<double>::max();
  double least_before_ = std::numeric_limits<double>::infinity();
  Verdict verdict_{};
};

}  // namespace zono::sparse
