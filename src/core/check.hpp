#pragma once

#include <cstdint>

#include "core/portable.hpp"

namespace zono {

/// How a kernel reports a bad element while it goes on. `Call` raises the error.
class Check {
 public:
  struct Failure {
    int id;
    index_t index;
  };

  Check() = default;
  Check(std::uint64_t* status, int id) : status_(status), id_(id) {}

  /// Of all failures, the status word keeps the lowest index of the earliest check. It is stored
  /// inverted, so that zero means none.
  ZONO_INLINE void fail(index_t index) const { atomic_max(*status_, ~(id_ << kIndexBits | index)); }

  static Failure decode(std::uint64_t status) {
    return {.id = static_cast<int>(~status >> kIndexBits),
            .index = static_cast<index_t>(~status & ((std::uint64_t{1} << kIndexBits) - 1))};
  }

 private:
  static constexpr int kIndexBits = 56;

  std::uint64_t* status_ = nullptr;
  std::uint64_t id_ = 0;
};

/// An argument as kernels see it: contiguous, with the check that names its bad elements.
template <Element T>
struct Input {
  const T* data = nullptr;
  Check check;
};

}  // namespace zono
