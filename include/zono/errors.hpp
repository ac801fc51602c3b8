#pragma once

#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "zono/types.hpp"

// A bad shape or value is a `std::invalid_argument`. The library works after any of its errors.
namespace zono {

/// The device is absent, cannot be used from this process, or failed.
class ZONO_API DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What an error about a batch of sparse matrices has.
class ZONO_API InMember {
 public:
  explicit InMember(std::vector<index_t> member)
      : member_(std::make_shared<const std::vector<index_t>>(std::move(member))) {}

  /// The index of the first member that failed; empty without a batch.
  const std::vector<index_t>& member() const { return *member_; }

 private:
  std::shared_ptr<const std::vector<index_t>> member_;
};

/// A sparse matrix is not finite or not symmetric.
class ZONO_API InvalidMatrixError : public std::invalid_argument, public InMember {
 public:
  InvalidMatrixError(const std::string& message, std::vector<index_t> member)
      : std::invalid_argument(message), InMember(std::move(member)) {}
};

/// A matrix is indefinite or singular.
class ZONO_API NotPositiveDefiniteError : public std::domain_error, public InMember {
 public:
  NotPositiveDefiniteError(const std::string& message, index_t index,
                           std::vector<index_t> member = {})
      : std::domain_error(message), InMember(std::move(member)), index_(index) {}

  /// In a batch, that of the first such matrix, counted through all axes. In a sparse matrix, the
  /// row that failed, or -1 if conjugate gradients found it out.
  index_t index() const { return index_; }

 private:
  index_t index_;
};

/// An iteration did not reach its tolerance.
class ZONO_API ConvergenceError : public std::runtime_error, public InMember {
 public:
  explicit ConvergenceError(const std::string& message, std::vector<index_t> member = {})
      : std::runtime_error(message), InMember(std::move(member)) {}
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
