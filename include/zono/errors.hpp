#pragma once

#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "zono/types.hpp"

// A bad shape or value is a `std::invalid_argument`. The library works after any of its errors.
namespace zono {

/// The device is absent, cannot be used from this process, or failed.
class ZONO_API DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A matrix is indefinite or singular.
class ZONO_API NotPositiveDefiniteError : public std::domain_error {
 public:
  NotPositiveDefiniteError(const std::string& message, index_t index)
      : std::domain_error(message), index_(index) {}

  /// In a batch, that of the first such matrix, counted through all axes. In a sparse matrix, the
  /// row that failed, or -1 if conjugate gradients found it out.
  index_t index() const { return index_; }

 private:
  index_t index_;
};

/// An iteration did not reach its tolerance.
class ZONO_API ConvergenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The call needs more memory than the host or the device has.
class ZONO_API MemoryError : public std::bad_alloc {
 public:
  explicit MemoryError(std::string message)
      : message_(std::make_shared<const std::string>(std::move(message))) {}

  const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  // Shared, so that copying the error cannot throw.
};

}  // namespace zono
