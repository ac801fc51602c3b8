#pragma once

// The matting Laplacian L of a guide image (Levin et al. 2008), and the systems built on it.

#include <cstdint>
#include <optional>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "sparse/matrix/symmetric.hpp"
#include "sparse/ordering/stencil.hpp"

namespace zono::image {

constexpr int kMaxGuideChannels = 4;

/// Pixels that share a 3 by 3 window lie so far apart at most.
constexpr int kMattingReach = 2;

/// Squares of a guide's values must not overflow.
constexpr double kMaxGuideValue = 1e100;

/// An image (height, width, channels) as if its edge were repeated `padding` times.
struct Padded {
  Reals pixels;
  Check check;
  int own_height;
  int own_width;
  index_t channels;
  int padding;

  ZONO_INLINE int height() const { return own_height + 2 * padding; }
  ZONO_INLINE int width() const { return own_width + 2 * padding; }
  ZONO_INLINE index_t area() const { return index_t{height()} * width(); }

  /// Where the pixel's first channel lies.
  ZONO_INLINE index_t offset(int y, int x) const {
    const index_t row = std::min(std::max(y - padding, 0), own_height - 1);
    return (row * own_width + std::min(std::max(x - padding, 0), own_width - 1)) * channels;
  }

  sparse::Stencil stencil() const {
    return {{1, height(), width()}, {0, kMattingReach, kMattingReach}};
  }
};

/// How many windows inside the image hold the pixel: the diagonal of D.
ZONO_INLINE int windows_over(int y, int x, int height, int width) {
  const auto along = [](int i, int extent) {
    return std::min(i, extent - 3) - std::max(i - 2, 0) + 1;
  };
  return along(y, height) * along(x, width);
}

/// Which matrix to assemble: the rows and columns U of `laplacian_weight` L + `degree_weight` D.
struct Assembly {
  Padded guide;

  /// What stands for 1 in the guide.
  double guide_scale;
  double laplacian_weight = 1;
  double degree_weight = 0;

  /// The pixels U, ascending, and each pixel's place among them or -1 - its known value. Both are
  /// null if U is all pixels.
  index_t unknowns;
  const std::int32_t* pixels = nullptr;
  const std::int32_t* places = nullptr;

  /// If not null, receives -L_UK times the known values.
  double* pull = nullptr;
};

/// Fails the guide's check where a value is not within `kMaxGuideValue`.
template <class AnyBackend>
sparse::Symmetric assemble(const AnyBackend& backend, const Assembly& assembly);

}  // namespace zono::image
