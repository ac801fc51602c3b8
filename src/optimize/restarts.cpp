#include "optimize/restarts.hpp"

#include <algorithm>
#include <cmath>

namespace zono::optimize {

/// Halton's sequence, whose bases are the primes. With a large base its first points would all be
/// small, so the digits are multiplied by a number that differs from base to base.
std::vector<double> sequence_point(index_t k, index_t n) {
  std::vector<index_t> primes;
  std::vector<double> point;
  for (index_t base = 2; std::ssize(primes) < n; ++base) {
    const auto beyond = std::ranges::find_if(primes, [&](index_t p) { return p * p > base; });
    if (std::any_of(primes.begin(), beyond, [&](index_t p) { return base % p == 0; })) {
      continue;
    }
    primes.push_back(base);
    const double turns = std::fmod(std::sqrt(static_cast<double>(base)), 1);
    const index_t multiplier = 1 + static_cast<index_t>(turns * static_cast<double>(base - 1));
    double share = 0;
    double unit = 1;
    for (index_t rest = k; rest > 0; rest /= base) {
      unit /= static_cast<double>(base);
      share += unit * static_cast<double>(rest % base * multiplier % base);
    }
    point.push_back(share);
  }
  return point;
}

void require_starts(index_t starts, bool has_both_bounds) {
  if (starts < 1) {
    throw_invalid("starts must be at least 1, not ", starts);
  }
  if (starts > 1 && !has_both_bounds) {
    throw_invalid("starts=", starts,
                  " needs a variable with two finite bounds, between which to spread them");
  }
}

}  // namespace zono::optimize
