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

/// An error that may be about one member of a batch of sparse matrices.
template <class Base>
class ZONO_API InMember : public Base {
 public:
  explicit InMember(const std::string& message, Shape member = {})
      : Base(message), member_(std::make_shared<const Shape>(std::move(member))) {}

  /// The index of the first member that failed; empty without a batch.
  const Shape& member() const { return *member_; }

 private:
  std::shared_ptr<const Shape> member_;
};

/// A sparse matrix is not finite or not symmetric.
class ZONO_API InvalidMatrixError : public InMember<std::invalid_argument> {
 public:
  using InMember::InMember;
};

/// A matrix is indefinite or singular.
class ZONO_API NotPositiveDefiniteError : public InMember<std::domain_error> {
 public:
  NotPositiveDefiniteError(const std::string& message, index_t index, Shape member = {})
      : InMember(message, std::move(member)), index_(index) {}

  /// In a batch, that of the first such matrix, counted through all axes. In a sparse matrix, the
  /// row that failed, or -1 if conjugate gradients found it out.
  index_t index() const { return index_; }

 private:
  index_t index_;
};

/// An iteration did not reach its tolerance.
class ZONO_API ConvergenceError : public InMember<std::runtime_error> {
 public:
  using InMember::InMember;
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
