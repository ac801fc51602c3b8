// The blur in vectors. Each piece of a line is blurred across the lines and then, while it is in
// the cache, along its own, so an image is read and written once and a volume twice.

#include "image/diffusion/blur.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "core/parallel/vectorised.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/diffusion/cpu/blur.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Makes `kVectors` at a time while it can, and returns where it has stopped.
template <int kVectors, class Tag, Real T>
HWY_INLINE index_t sum_from(Tag tag, index_t first, std::span<const T* const> lines,
                            const T* weights, std::span<T> out) {
  constexpr index_t kLanes = hn::MaxLanes(Tag());
  for (; first + kVectors * kLanes <= std::ssize(out); first += kVectors * kLanes) {
    std::array<hn::Vec<Tag>, kVectors> sums;
    for (auto& sum : sums) {
      sum = hn::Zero(tag);
    }
    for (std::size_t tap = 0; tap < lines.size(); ++tap) {
      const auto weight = hn::Set(tag, weights[tap]);
      for (int k = 0; k < kVectors; ++k) {
        sums[k] = hn::MulAdd(weight, hn::LoadU(tag, lines[tap] + first + k * kLanes), sums[k]);
      }
    }
    for (int k = 0; k < kVectors; ++k) {
      hn::StoreU(sums[k], tag, out.data() + first + k * kLanes);
    }
  }
  return first;
}

template <Real T>
void sum_lines(std::span<const T* const> lines, const T* weights, std::span<T> out) {
  index_t done = sum_from<8>(hn::ScalableTag<T>(), 0, lines, weights, out);
  done = sum_from<1>(hn::ScalableTag<T>(), done, lines, weights, out);
  sum_from<1>(hn::CappedTag<T, 1>(), done, lines, weights, out);
}

ZONO_INSTANTIATE_VECTORISED(sum_lines);

}  // namespace
}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image {
namespace {

ZONO_DISPATCH_VECTORISED(sum_lines)

/// Blurs arrays (planes, rows, columns) across the rows and perhaps along them.
template <Real T>
class LineBlur {
 public:
  LineBlur(const Gaussian<T>& across, const Gaussian<T>* along, index_t rows, index_t columns)
      : across_(across), along_(along), rows_(rows), columns_(columns) {}

  Array<T, 1> operator()(const CpuBackend& cpu, const Array<T, 1>& in) const {
    constexpr index_t kTapsPerTask = 1 << 20;
    auto out = cpu.allocate<T>(in.size());
    const index_t pieces = ceil_div(columns_, kPieceLength);
    // Setting up a tap takes as long as using it on this many pixels.
    constexpr index_t kOverhead = 32;
    const index_t taps =
        (std::min(columns_, kPieceLength) + kOverhead) * 2 * (across_.radius + halo() + 1);
    cpu.parallel_for(in.size() / columns_ * pieces, kTapsPerTask / taps,
                     [&](index_t begin, index_t end) {
                       Scratch scratch;
                       for (index_t piece = begin; piece < end; ++piece) {
                         blur_piece(in.data(), piece / pieces, piece % pieces * kPieceLength,
                                    scratch, out.data());
                       }
                     });
    return out;
  }

 private:
  static constexpr index_t kPieceLength = 4096;

  struct Scratch {
    std::vector<const T*> lines;
    std::vector<T> padded;
  };

  index_t halo() const { return along_ == nullptr ? 0 : along_->radius; }

  /// `line` counts the rows of all planes.
  void blur_across(const T* in, index_t line, index_t first, Scratch& scratch,
                   std::span<T> out) const {
    const index_t row = line % rows_;
    scratch.lines.clear();
    for (index_t other = row - across_.radius; other <= row + across_.radius; ++other) {
      scratch.lines.push_back(in + (line - row + Reflection(other, rows_).index) * columns_ +
                              first);
    }
    sum_lines<T>(scratch.lines, across_.taps(), out);
  }

  void blur_piece(const T* in, index_t line, index_t first, Scratch& scratch, T* out) const {
    const index_t end = std::min(first + kPieceLength, columns_);
    const std::span<T> piece(out + line * columns_ + first, end - first);
    if (along_ == nullptr) {
      blur_across(in, line, first, scratch, piece);
      return;
    }
    scratch.padded.resize(piece.size() + 2 * halo());
    const auto at = [&](index_t column) {
      return scratch.padded.data() + (column - first + halo());
    };
    const index_t left = std::max<index_t>(first - halo(), 0);
    const index_t right = std::min(end + halo(), columns_);
    blur_across(in, line, left, scratch, {at(left), at(right)});
    const auto mirror = [&](index_t from, index_t to) {
      for (index_t column = from; column < to; ++column) {
        *at(column) = *at(Reflection(column, columns_).index);
      }
    };
    mirror(first - halo(), left);
    mirror(right, end + halo());
    scratch.lines.clear();
    for (index_t column = first - halo(); column <= first + halo(); ++column) {
      scratch.lines.push_back(at(column));
    }
    sum_lines<T>(scratch.lines, along_->taps(), piece);
  }

  const Gaussian<T>& across_;
  const Gaussian<T>* along_;
  index_t rows_;
  index_t columns_;
};

}  // namespace

template <Real T>
Array<T, 1> blur(const CpuBackend& cpu, const Raster& raster, const Gaussians<T>& gaussians,
                 const Array<T, 1>& values) {
  const auto [first, second, third] = raster.extents;
  if (raster.dimension == 2) {
    return LineBlur<T>(gaussians[0], &gaussians[1], first, second)(cpu, values);
  }
  const auto across_slices = LineBlur<T>(gaussians[0], nullptr, first, index_t{second} * third);
  return LineBlur<T>(gaussians[1], &gaussians[2], second, third)(cpu, across_slices(cpu, values));
}

template Array<float, 1> blur(const CpuBackend&, const Raster&, const Gaussians<float>&,
                              const Array<float, 1>&);
template Array<double, 1> blur(const CpuBackend&, const Raster&, const Gaussians<double>&,
                               const Array<double, 1>&);

}  // namespace zono::image
#endif
