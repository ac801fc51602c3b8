#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/call/check.hpp"
#include "core/cuda/backend.hpp"
#include "core/parallel/backend.hpp"

namespace zono {

/// A status word for checks whose outcome decides the next step. Of the kinds of finding, the
/// lowest takes precedence.
template <class AnyBackend>
class Findings {
 public:
  explicit Findings(const AnyBackend& backend) : backend_(backend) {
    if constexpr (std::is_same_v<AnyBackend, CudaBackend>) {
      status_ = backend.borrow_status();
    } else {
      status_.word = &host_word_;
    }
    if (status_.word == nullptr) {
      own_word_ = zeros<std::uint64_t>(backend, 1);
      status_.word = own_word_.data();
    }
  }

  Findings(const Findings&) = delete;
  Findings& operator=(const Findings&) = delete;

  Check check(int kind = 0) { return {status_, kind}; }

  /// Waits for the device.
  std::optional<Check::Failure> first() const {
    if (status_.alarm != nullptr) {
      backend_.wait();
      backend_.poll();
      if (*status_.alarm == 0) {
        return std::nullopt;
      }
    }
    const std::uint64_t word = fetch(backend_, status_.word);
    return word == 0 ? std::nullopt : std::optional(Check::decode(word));
  }

 private:
  const AnyBackend& backend_;
  Status status_;
  std::uint64_t host_word_ = 0;
  Array<std::uint64_t, 1> own_word_;
};

}  // namespace zono
