#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"

namespace zono {

struct Failure {
  int id;
  index_t index;

  /// The bytes of the element, if the check is that of an input.
  std::array<std::uint16_t, 4> pieces;

  template <Element T>
  T value() const {
    T element{};
    std::memcpy(&element, pieces.data(), sizeof(T));
    return element;
  }
};

/// Of all failures, keeps the lowest index of the earliest check. It starts as zero.
///
/// Each word holds both, inverted, above one piece of the value. The same failure is then the
/// maximum in every word, so threads need no lock to leave a whole one.
struct FailureRecord {
  static constexpr int kPieceBits = 16;
  static constexpr int kIndexBits = 40;
  static constexpr index_t kMaxIndex = (index_t{1} << kIndexBits) - 1;
  static constexpr int kMaxChecks = 255;

  std::array<std::uint64_t, 4> words;

  /// Deferred calls share a record. The token of the first that fails claims it.
  std::uint32_t owner;

  ZONO_INLINE static std::uint64_t key_of(std::uint64_t id, index_t index) {
    return ~(id << kIndexBits | lesser(index, index_t{kMaxIndex})) << kPieceBits;
  }

  std::optional<Failure> first() const {
    if (words[0] == 0) {
      return std::nullopt;
    }
    const std::uint64_t key = ~words[0] >> kPieceBits;
    Failure failure{static_cast<int>(key >> kIndexBits), static_cast<index_t>(key & kMaxIndex), {}};
    each<4>([&](int i) { failure.pieces[i] = static_cast<std::uint16_t>(words[i]); });
    return failure;
  }
};

/// Where checks leave their failures.
struct Status {
  FailureRecord* record = nullptr;

  /// If not null, a flag in the host's memory that the first failure sets. A call that went well
  /// then need not fetch the record.
  std::uint32_t* alarm = nullptr;

  /// Not 0 for a deferred call. The alarm is set to it.
  std::uint32_t token = 0;
};

/// How a kernel reports a bad element while it goes on. `Call` raises the error.
class Check {
 public:
  /// One that reports nothing.
  Check() = default;

  Check(Status status, int id) : status_(status), id_(id) {}

  /// The same check, whose failures also record the element of `values` at their index.
  template <Element T>
  Check of_values(const T* values, index_t count) const {
    Check check = *this;
    check.values_ = reinterpret_cast<const std::byte*>(values);
    check.count_ = count;
    check.pieces_ = sizeof(T) / 2;  // Of 16 bits each.
    return check;
  }

  ZONO_INLINE void fail(index_t index) const {
    if (status_.record == nullptr || is_too_late()) {
      return;
    }
    const std::uint64_t key = FailureRecord::key_of(id_, index);
    const int pieces = index < count_ ? pieces_ : 0;
    std::uint64_t held = 0;
    ZONO_NO_UNROLL
    for (int i = greater(pieces, 1) - 1; i >= 0; --i) {
      std::uint16_t piece = 0;
      if (i < pieces) {
        std::memcpy(&piece, values_ + (index * pieces + i) * sizeof(piece), sizeof(piece));
      }
      held = atomic_max(status_.record->words[i], key | piece);
    }
    if (held == 0 && status_.alarm != nullptr) {
      *status_.alarm = greater(status_.token, 1U);
    }
  }

 private:
  ZONO_INLINE bool is_too_late() const {
    const std::uint32_t owner =
        status_.token == 0 ? 0 : atomic_claim(status_.record->owner, status_.token);
    return owner != 0 && owner != status_.token;
  }

  Status status_;
  const std::byte* values_ = nullptr;
  index_t count_ = 0;
  int pieces_ = 0;
  int id_ = 0;
};

/// An argument as kernels see it: contiguous, with the check that names its bad elements.
template <Element T>
struct Input {
  const T* data = nullptr;
  Check check;
};

}  // namespace zono
