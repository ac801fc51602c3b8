#pragma once

// Values on the points (a signal) and on the vertices (a field).

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/call/check.hpp"
#include "core/math/integers.hpp"
#include "core/math/pack.hpp"
#include "core/parallel/backend.hpp"
#include "core/runtime/text.hpp"
#include "lattice/geometry.hpp"

namespace zono::lattice {

/// Calls `body.template operator()<kSize>()` with the largest pack that divides the width.
template <class Body>
void with_pack_size(index_t width, const Body& body) {
  if (width % 4 == 0) {
    body.template operator()<4>();
  } else {
    body.template operator()<2>();
  }
}

/// Zero where nothing was near. Below the normal numbers, an inverse could overflow.
template <Real T>
ZONO_INLINE T inverse_or_zero(T mass) {
  return std::fabs(mass) < std::numeric_limits<T>::min() ? 0 : 1 / mass;
}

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

  /// `Field` limits the channels to an int.
  ZONO_INLINE int plain_from(int first) const { return static_cast<int>(channels) - first; }

  /// The plain channels from `first` on, and then zeros.
  template <int kSize>
  ZONO_INLINE Pack<T, kSize> load(index_t point, int first) const {
    const T* row = rows.data + point * channels + first;
    Pack<T, kSize> pack;
    ZONO_UNROLL
    for (int i = 0; i < kSize; ++i) {
      pack.lanes[i] = i < plain_from(first) ? row[i] : 0;
    }
    return pack;
  }

  /// The whole signal from channel `first` on. Fails the check at a value that is not finite.
  template <int kSize>
  ZONO_INLINE Pack<T, kSize> read(index_t point, int first) const {
    Pack<T, kSize> pack = load<kSize>(point, first);
    const T factor = factors == nullptr ? 1 : factors[point];
    const T extra = extras == nullptr ? 1 : extras[point];
    const int extra_lane = has_extra ? plain_from(first) : kSize;
    int bad_lane = kSize;
    ZONO_UNROLL
    for (int i = kSize - 1; i >= 0; --i) {
      bad_lane = std::isfinite(pack.lanes[i]) ? bad_lane : i;
      pack.lanes[i] = i == extra_lane ? extra : factor * pack.lanes[i];
    }
    if (bad_lane < kSize) {
      rows.check.fail(point * channels + first + bad_lane);
    }
    return pack;
  }
};

/// One row for each vertex, after a row of zeros. A row is `planes` blocks of `width` numbers: the
/// splatted signal and, for the Gaussian gradient, its moment about the vertex along each axis.
template <class T>
struct FieldView {
  T* data;
  int width;
  int stride;

  /// On a GPU, this is one instruction.
  ZONO_INLINE T* row(std::uint32_t vertex) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    const std::uint32_t row_bytes = stride * sizeof(T);
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(data) + std::uint64_t{vertex} * row_bytes);
  }

  ZONO_INLINE FieldView from_column(int column) const { return {data + column, width, stride}; }
  ZONO_INLINE FieldView plane(int index) const { return from_column(index * width); }
};

template <Real T>
class Field {
 public:
  Field() = default;
  Field(const Backend& backend, index_t rows, index_t width, int planes) {
    if (width * planes > kMaxStride) {
      throw_invalid("values need ", width * planes, " numbers at each vertex; the limit is 2^28");
    }
    values_ = Array<T, 3>(backend.context(), {rows, planes, width});
  }

  index_t size() const { return values_.size(); }
  index_t rows() const { return values_.extent(0); }
  int planes() const { return static_cast<int>(values_.extent(1)); }
  int width() const { return static_cast<int>(values_.extent(2)); }
  FieldView<T> view() { return {values_.data(), width(), planes() * width()}; }
  FieldView<const T> view() const { return {values_.data(), width(), planes() * width()}; }

 private:
  static constexpr index_t kMaxStride = 1 << 28;

  Array<T, 3> values_;
};

/// One pass of the blur, along one axis of the embedding.
template <Real T>
struct BlurPass {
  const std::uint32_t* ahead;
  const std::uint32_t* behind;
  FieldView<const T> from;
  FieldView<T> to;
  index_t rows;

  /// Passes take turns, so that each begins with the rows that the last one left in the cache.
  bool starts_at_end;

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

  ZONO_INLINE T factor(T extra) const { return normalize ? inverse_or_zero(extra) : scale; }

  ZONO_INLINE void write(index_t index, T value) const {
    if (!std::isfinite(value)) {
      overflow.fail(0);
    }
    out[index] = value;
  }
};

}  // namespace zono::lattice
