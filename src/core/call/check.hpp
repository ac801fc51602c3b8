#pragma once

#include <cstdint>

#include "core/math/atomics.hpp"

namespace zono {

/// Where checks leave their failures. It starts as zero.
struct Status {
  std::uint64_t* word = nullptr;

  /// If not null, a flag in the host's memory that the first failure sets. A call that went well
  /// then need not fetch the word.
  std::uint32_t* alarm = nullptr;
};

/// How a kernel reports a bad element while it goes on. `Call` raises the error.
class Check {
 public:
  struct Failure {
    int id;
    index_t index;
  };

  Check() = default;
  Check(Status status, int id) : status_(status), id_(id) {}

  /// Of all failures, the status word keeps the lowest index of the earliest check. It is stored
  /// inverted, so that zero means none.
  ZONO_INLINE void fail(index_t index) const {
    if (atomic_max(*status_.word, ~(id_ << kIndexBits | index)) == 0 && status_.alarm != nullptr) {
      *status_.alarm = 1;
    }
  }

  static Failure decode(std::uint64_t status) {
    return {.id = static_cast<int>(~status >> kIndexBits),
            .index = static_cast<index_t>(~status & ((std::uint64_t{1} << kIndexBits) - 1))};
  }

 private:
  static constexpr int kIndexBits = 56;

  Status status_;
  std::uint64_t id_ = 0;
};

/// An argument as kernels see it: contiguous, with the check that names its bad elements.
template <Element T>
struct Input {
  const T* data = nullptr;
  Check check;
};

}  // namespace zono
