#pragma once

// Values on the points (a signal) and on the vertices (a field).

#include <array>
#include <cmath>
#include <cstdint>

#include "core/backend.hpp"
#include "core/check.hpp"
#include "core/portable.hpp"
#include "lattice/geometry.hpp"

namespace zono::lattice {

/// Rows of `channels` numbers, and for normalising one more channel after them.
template <Real T>
struct Signal {
  Input<T> rows;
  index_t channels = 0;
  bool has_extra = false;
  const T* factors = nullptr;  ///< Multiplies each row, if given.
  const T* extras = nullptr;   ///< The extra channel; all ones unless given.

  /// The channels and the padding that vector loads need.
  index_t width() const {
    const index_t used = channels + (has_extra ? 1 : 0);
    return used <= 2 ? 2 : ceil_div<index_t>(used, 4) * 4;
  }

  ZONO_INLINE T factor(index_t point) const { return factors == nullptr ? 1 : factors[point]; }
  ZONO_INLINE T extra(index_t point) const { return extras == nullptr ? 1 : extras[point]; }

  /// For any channel below the width. Fails the check if the value is not finite.
  ZONO_INLINE T read(index_t point, index_t channel) const {
    if (channel >= channels) {
      return has_extra && channel == channels ? extra(point) : 0;
    }
    const T value = rows.data[point * channels + channel];
    if (!std::isfinite(value)) {
      rows.check.fail(point * channels + channel);
    }
    return value * factor(point);
  }
};

/// One row for each vertex, after a row of zeros. A row is `planes` blocks of `width` numbers: the
/// splatted signal and, for the Gaussian gradient, its moment about the vertex along each axis.
template <class T>
struct FieldView {
  T* data;
  index_t width;
  index_t stride;

  ZONO_INLINE T* row(index_t vertex) const { return data + vertex * stride; }
  ZONO_INLINE FieldView plane(index_t index) const { return {data + index * width, width, stride}; }
};

template <Real T>
class Field {
 public:
  Field() = default;
  Field(const Backend& backend, index_t rows, index_t width, int planes)
      : values_(backend.context(), {rows, planes, width}) {}

  index_t rows() const { return values_.extent(0); }
  int planes() const { return static_cast<int>(values_.extent(1)); }
  index_t width() const { return values_.extent(2); }
  FieldView<T> view() { return {values_.data(), width(), planes() * width()}; }
  FieldView<const T> view() const { return {values_.data(), width(), planes() * width()}; }

 private:
  Array<T, 3> values_;
};

/// Consecutive channels of a row, moved by one load or store.
template <class T, int kSize>
struct alignas(kSize * sizeof(T) < 16 ? kSize * sizeof(T) : 16) Pack {
  std::array<T, kSize> lanes;

  ZONO_INLINE static Pack load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  ZONO_INLINE void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  ZONO_INLINE void add(T factor, const Pack& other) {
    ZONO_UNROLL
    for (int i = 0; i < kSize; ++i) {
      lanes[i] += factor * other.lanes[i];
    }
  }
};

/// Calls `body.template operator()<kSize>()` with the largest pack that divides the width.
template <class Body>
void with_pack_size(index_t width, const Body& body) {
  if (width % 4 == 0) {
    body.template operator()<4>();
  } else {
    body.template operator()<2>();
  }
}

/// One pass of the blur, along one axis of the embedding.
template <Real T>
struct BlurPass {
  const std::uint32_t* ahead;
  const std::uint32_t* behind;
  FieldView<const T> from;
  FieldView<T> to;
  index_t rows;

  /// For each plane of moments, half the step to the vertex ahead: a moment about the neighbour
  /// becomes one about this vertex by adding the step times the neighbour's value.
  std::array<T, kMaxCorners> drift;
};

/// Where a slice goes, and what is done to it on the way.
template <Real T>
struct Readout {
  T* out;
  index_t channels;
  bool normalize;  ///< Divide by the extra channel, or else multiply by `scale`.
  T scale;
  Check overflow;

  ZONO_INLINE void write(index_t point, index_t channel, T sum, T extra) const {
    T value = scale * sum;
    if (normalize) {
      value = extra == 0 ? 0 : sum / extra;
    }
    if (!std::isfinite(value)) {
      overflow.fail(0);
    }
    out[point * channels + channel] = value;
  }
};

}  // namespace zono::lattice
