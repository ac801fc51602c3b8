#pragma once

#include <cstdint>
#include <optional>

#include "core/backend.hpp"
#include "core/check.hpp"

namespace zono {

/// A status word for checks whose outcome decides the next step. Of the kinds of finding, the
/// lowest takes precedence.
template <class AnyBackend>
class Findings {
 public:
  explicit Findings(const AnyBackend& backend)
      : backend_(backend), status_(zeros<std::uint64_t>(backend, 1)) {}

  Check check(int kind = 0) { return {status_.data(), kind}; }

  /// Waits for the device.
  std::optional<Check::Failure> first() const {
    const std::uint64_t status = fetch(backend_, status_.data());
    return status == 0 ? std::nullopt : std::optional(Check::decode(status));
  }

 private:
  const AnyBackend& backend_;
  Array<std::uint64_t, 1> status_;
};

}  // namespace zono
