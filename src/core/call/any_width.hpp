#pragma once

// Arrays whose element has 32 or 64 bits, as decided at run time. They spare code that computes in
// one width from being compiled for each width of its arguments.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/math/portable.hpp"
#include "core/parallel/backend.hpp"

namespace zono {

template <class Narrow, class Wide>
class AnyWidth {
 public:
  AnyWidth() = default;
  ZONO_INLINE AnyWidth(const Narrow* data) : data_(data) {}
  ZONO_INLINE AnyWidth(const Wide* data) : data_(data), is_wide_(true) {}

  ZONO_INLINE bool is_null() const { return data_ == nullptr; }
  ZONO_INLINE bool is_wide() const { return is_wide_; }

  ZONO_INLINE Wide operator[](index_t i) const { return is_wide_ ? wide()[i] : narrow()[i]; }

  /// Calls `body(pointer)`, which spares several loads from each choosing their type.
  template <class Body>
  ZONO_INLINE auto visit(const Body& body) const {
    return is_wide_ ? body(wide()) : body(narrow());
  }

  ZONO_INLINE const void* address(index_t i) const {
    return is_wide_ ? static_cast<const void*>(wide() + i) : narrow() + i;
  }

  /// Reads an element from the host.
  template <class AnyBackend>
  Wide fetch(const AnyBackend& backend, index_t i) const {
    return is_wide_ ? zono::fetch(backend, wide() + i) : zono::fetch(backend, narrow() + i);
  }

 private:
  ZONO_INLINE const Narrow* narrow() const { return static_cast<const Narrow*>(data_); }
  ZONO_INLINE const Wide* wide() const { return static_cast<const Wide*>(data_); }

  const void* data_ = nullptr;
  bool is_wide_ = false;
};

using Integers = AnyWidth<std::int32_t, std::int64_t>;
using Reals = AnyWidth<float, double>;

class RealOutput {
 public:
  RealOutput() = default;
  RealOutput(float* data) : data_(data) {}
  RealOutput(double* data) : data_(data), is_wide_(true) {}

  ZONO_INLINE bool is_null() const { return data_ == nullptr; }

  ZONO_INLINE double operator[](index_t i) const {
    return is_wide_ ? static_cast<double*>(data_)[i] : static_cast<float*>(data_)[i];
  }

  /// Tells whether what it stored is finite.
  ZONO_INLINE bool store(index_t i, double value) const {
    return is_wide_ ? std::isfinite(static_cast<double*>(data_)[i] = value)
                    : std::isfinite(static_cast<float*>(data_)[i] = static_cast<float>(value));
  }

 private:
  void* data_ = nullptr;
  bool is_wide_ = false;
};

/// Owns what the two above borrow.
class RealArray {
 public:
  RealArray() = default;

  RealArray(const Backend& backend, index_t count, bool is_wide)
      : narrow_(backend.allocate<float>(is_wide ? 0 : count)),
        wide_(backend.allocate<double>(is_wide ? count : 0)) {}

  Reals data() const { return wide_.size() > 0 ? Reals(wide_.data()) : Reals(narrow_.data()); }

  RealOutput output() {
    return wide_.size() > 0 ? RealOutput(wide_.data()) : RealOutput(narrow_.data());
  }

 private:
  Array<float, 1> narrow_;
  Array<double, 1> wide_;
};

}  // namespace zono
