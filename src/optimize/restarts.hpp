#pragma once

// `starts`: runs one after another from points that are spread within the bounds, and keeps the
// best. The first run starts where the caller said, and writes the results themselves.

#include <cstdint>
#include <vector>

#include "core/call/call.hpp"

namespace zono::optimize {

/// The last two may be null.
template <Real T>
struct Fields {
  T* x;
  T* fun;
  index_t* nit;
  index_t* nfev;
  index_t* status;
  T* cov = nullptr;
  T* standard_errors = nullptr;
};

/// A stride is 0 if all problems share one row.
template <Real T>
struct Boxes {
  const T* starts;
  index_t start_stride;
  const T* lower;
  const T* upper;
  index_t bounds_stride;
  index_t count;
  index_t n;
};

/// Sets `found` if any variable has two finite bounds that differ.
template <class AnyBackend, Real T>
void find_finite_range(const AnyBackend& backend, const Boxes<T>& boxes, std::uint64_t* found);

/// Variable j goes to the share `shares[j]` of its range, if that is finite.
template <class AnyBackend, Real T>
void spread_starts(const AnyBackend& backend, const Boxes<T>& boxes, const double* shares,
                   T* points);

template <class AnyBackend, Real T>
void keep_better(const AnyBackend& backend, const Boxes<T>& boxes, const Fields<T>& other,
                 const Fields<T>& best);

/// Point k of a low-discrepancy sequence in the unit cube.
std::vector<double> sequence_point(index_t k, index_t n);

void require_starts(index_t starts, bool has_both_bounds);

template <Real T>
class Restarts {
 public:
  template <class AnyBackend>
  Restarts(const AnyBackend& backend, index_t starts, const Boxes<T>& boxes, const Fields<T>& best)
      : starts_(boxes.count == 0 ? 1 : starts), boxes_(boxes), best_(best) {
    if (starts_ == 1) {
      return;
    }
    auto found = zeros<std::uint64_t>(backend, 1);
    find_finite_range(backend, boxes, found.data());
    require_starts(starts, fetch(backend, found.data()) != 0);
    const index_t count = boxes.count;
    const index_t size = count * boxes.n;
    reals_ = backend.template allocate<T>(2 * size + count +
                                          (best.cov == nullptr ? 0 : size * (boxes.n + 1)));
    integers_ = backend.template allocate<index_t>(3 * count);
    T* x = reals_.data() + size;
    index_t* nit = integers_.data();
    other_ = {x, x + size, nit, nit + count, nit + 2 * count};
    if (best.cov != nullptr) {
      other_.standard_errors = other_.fun + count;
      other_.cov = other_.standard_errors + size;
    }
  }

  /// Call it after each run. If it returns true, make another from `points` into `fields`.
  template <class AnyBackend>
  bool next(const AnyBackend& backend) {
    if (runs_ > 0 && runs_ < starts_) {
      keep_better(backend, boxes_, other_, best_);
    }
    if (++runs_ >= starts_) {
      return false;
    }
    const auto shares = to_device(backend, sequence_point(runs_, boxes_.n));
    spread_starts(backend, boxes_, shares.data(), reals_.data());
    return true;
  }

  const T* points() const { return reals_.data(); }
  const Fields<T>& fields() const { return other_; }
  const Fields<T>& best() const { return best_; }

 private:
  index_t starts_;
  index_t runs_ = 0;
  Boxes<T> boxes_;
  Fields<T> best_;
  Fields<T> other_{};
  Array<T, 1> reals_;
  Array<index_t, 1> integers_;
};

}  // namespace zono::optimize
