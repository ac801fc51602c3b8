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
  AnyWidth(const Narrow* data) : data_(data), is_wide_(false) {}
  AnyWidth(const Wide* data) : data_(data), is_wide_(true) {}

  ZONO_INLINE bool is_wide() const { return is_wide_; }

  ZONO_INLINE Wide operator[](index_t i) const { return is_wide_ ? wide()[i] : narrow()[i]; }

  /// Calls `body(pointer)`, which spares several loads from each choosing their type.
  template <class Body>
  ZONO_INLINE void visit(const Body& body) const {
    is_wide_ ? body(wide()) : body(narrow());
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

  const void* data_;
  bool is_wide_;
};

using Integers = AnyWidth<std::int32_t, std::int64_t>;
using Reals = AnyWidth<float, double>;

class RealOutput {
 public:
  RealOutput(float* data) : data_(data), is_wide_(false) {}
  RealOutput(double* data) : data_(data), is_wide_(true) {}

  /// Tells whether what it stored is finite.
  ZONO_INLINE bool store(index_t i, double value) const {
    return is_wide_ ? std::isfinite(static_cast<double*>(data_)[i] = value)
                    : std::isfinite(static_cast<float*>(data_)[i] = static_cast<float>(value));
  }

 private:
  void* data_;
  bool is_wide_;
};

}  // namespace zono
