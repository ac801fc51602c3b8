// Arithmetic sets the time. A tile is copied into planes that stay in the cache, and lanes run
// along its rows. Two rows are filtered together, and share each load.

#include "image/bilateral/tiles.hpp"

#include <algorithm>
#include <numbers>
#include <vector>

#include "core/parallel/vectorised.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/bilateral/cpu/tiles.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "lattice/exact/cpu/exp2_inl.hpp"

using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;

constexpr int kLanes = hn::MaxLanes(Tag());
constexpr int kColumns = 64;
constexpr int kRows = 32;

template <class Channels>
class TileFilter {
 public:
  explicit TileFilter(const TileJob& job)
      : job_(job),
        pitch_(kColumns + 2 * job.radii[0]),
        area_(pitch_ * (kRows + 2 * job.radii[1])),
        planes_(Channels::kHeld * area_) {}

  void filter(index_t slice, index_t top, index_t left) {
    rows_ = static_cast<int>(std::min<index_t>(kRows, job_.height - top));
    columns_ = static_cast<int>(std::min<index_t>(kColumns, job_.width - left));
    load(slice, top, left);
    start();
    add_slice(1);
    const index_t z = slice % job_.depth;
    for (int offset = -job_.radii[2]; offset <= job_.radii[2]; ++offset) {
      if (offset != 0 && z + offset >= 0 && z + offset < job_.depth) {
        load(slice + offset, top, left);
        add_slice(job_.deep[offset + job_.radii[2]]);
      }
    }
    for (int row = 0; row < rows_; ++row) {
      write(row, (slice * job_.height + top + row) * job_.width + left);
    }
  }

 private:
  static constexpr int kSums = Channels::kImage + 1;
  using Plane = std::array<float, kRows * kColumns>;

  struct Pixels {
    std::array<Vector, Channels::kGuide> centre;
    std::array<Vector, kSums> sums;
  };

  /// Returns whether all numbers are within their limits.
  template <int kCount>
  bool transpose(const float* __restrict from, int count, const float* limits,
                 float* __restrict to) const {
    const index_t area = area_;
    int bad = 0;
    for (int i = 0; i < count; ++i) {
      each<kCount>([&](int c) {
        const float number = from[i * kCount + c];
        bad |= std::fabs(number) <= limits[c] ? 0 : 1;
        to[c * area + i] = number;
      });
    }
    return bad == 0;
  }

  void load_row(index_t pixel, int count, float* to) const {
    constexpr float kAny = std::numeric_limits<float>::max();
    constexpr std::array kFinite = {kAny, kAny, kAny, kAny};
    bool is_good = transpose<Channels::kGuide>(job_.guide.data + pixel * Channels::kGuide, count,
                                               job_.limits.data(), to);
    if constexpr (Channels::kFirstValue > 0) {
      is_good &= transpose<Channels::kImage>(job_.image.data + pixel * Channels::kImage, count,
                                             kFinite.data(), to + Channels::kFirstValue * area_);
    }
    std::fill_n(to + Channels::kOne * area_, count, 1);
    for (int i = 0; i < count && !is_good; ++i) {
      const auto held = Channels::read(job_, pixel + i);
      if (std::ranges::any_of(held, [](float number) { return std::isnan(number); })) {
        to[Channels::kOne * area_ + i] = std::numeric_limits<float>::quiet_NaN();
      }
    }
  }

  void load(index_t slice, index_t top, index_t left) {
    const index_t first = left - job_.radii[0];
    const index_t above = top - job_.radii[1];
    const index_t begin = std::max<index_t>(first, 0);
    const index_t end = std::min(first + pitch_, job_.width);
    const index_t below = above + area_ / pitch_;
    if (end - begin < pitch_ || above < 0 || below > job_.height) {
      std::ranges::fill(planes_, 0);
    }
    for (index_t y = std::max<index_t>(above, 0); y < std::min(below, job_.height); ++y) {
      load_row((slice * job_.height + y) * job_.width + begin, static_cast<int>(end - begin),
               &planes_[(y - above) * pitch_ + begin - first]);
    }
  }

  void start() {
    for (int row = 0; row < round_up(rows_, 2); ++row) {
      const index_t place = (row + job_.radii[1]) * pitch_ + job_.radii[0];
      each<Channels::kGuide>([&](int c) {
        std::copy_n(&planes_[c * area_ + place], kColumns, &centres_[c][row * kColumns]);
      });
      each<kSums>([&](int c) { std::fill_n(&sums_[c][row * kColumns], kColumns, 0); });
    }
  }

  /// Adds a row of the tile to `kCount` rows of pixels, for the first of which it is row `down` of
  /// the window.
  template <int kCount>
  HWY_INLINE void add_row(const float* from, int down, float depth_factor, Pixels* pixels) const {
    const Tag tag;
    std::array<std::array<Vector, kSums>, kCount> in_row{};
    each<kCount, kSums>([&](int p, int c) { in_row[p][c] = hn::Zero(tag); });
    for (int column = 0; column <= 2 * job_.radii[0]; ++column) {
      std::array<Vector, Channels::kHeld> other{};
      each<Channels::kHeld>([&](int c) { other[c] = hn::LoadU(tag, from + c * area_ + column); });
      each<kCount>([&](int p) {
        Vector exponent = hn::Set(tag, job_.across[column]);
        each<Channels::kGuide>([&](int c) {
          const Vector difference = (other[c] - pixels[p].centre[c]) * hn::Set(tag, job_.scales[c]);
          exponent = hn::NegMulAdd(difference, difference, exponent);
        });
        const Vector term = quick_exp2(tag, exponent);
        each<kSums>([&](int c) {
          in_row[p][c] = hn::MulAdd(term, other[Channels::kFirstValue + c], in_row[p][c]);
        });
      });
    }
    each<kCount, kSums>([&](int p, int c) {
      const Vector factor = hn::Set(tag, depth_factor * job_.down[down - p]);
      pixels[p].sums[c] = hn::MulAdd(factor, in_row[p][c], pixels[p].sums[c]);
    });
  }

  HWY_FLATTEN void add_slice(float factor) {
    const Tag tag;
    const int last = 2 * job_.radii[1];
    for (int row = 0; row < rows_; row += 2) {
      for (int column = 0; column < columns_; column += kLanes) {
        const auto place = [&](int p) { return (row + p) * kColumns + column; };
        std::array<Pixels, 2> pixels{};
        each<2, Channels::kGuide>(
            [&](int p, int c) { pixels[p].centre[c] = hn::LoadU(tag, &centres_[c][place(p)]); });
        each<2, kSums>(
            [&](int p, int c) { pixels[p].sums[c] = hn::LoadU(tag, &sums_[c][place(p)]); });
        const float* corner = &planes_[row * pitch_ + column];
        add_row<1>(corner, 0, factor, &pixels.front());
        for (int down = 1; down <= last; ++down) {
          add_row<2>(corner + down * pitch_, down, factor, pixels.data());
        }
        add_row<1>(corner + (last + 1) * pitch_, last, factor, &pixels.back());
        each<2, kSums>(
            [&](int p, int c) { hn::StoreU(pixels[p].sums[c], tag, &sums_[c][place(p)]); });
      }
    }
  }

  void write(int row, index_t pixel) const {
    float* __restrict out = job_.out + pixel * Channels::kImage;
    int bad = 0;
    for (int i = 0; i < columns_; ++i) {
      const float factor = 1 / sums_.back()[row * kColumns + i];
      each<Channels::kImage>([&](int c) {
        const float mean = factor * sums_[c][row * kColumns + i];
        bad |= std::fabs(mean) <= std::numeric_limits<float>::max() ? 0 : 1;
        out[i * Channels::kImage + c] = mean;
      });
    }
    if (bad != 0) {
      job_.overflow.fail(0);
    }
  }

  const TileJob& job_;
  index_t pitch_;
  index_t area_;
  int rows_ = 0;
  int columns_ = 0;
  std::vector<float> planes_;
  alignas(64) std::array<Plane, Channels::kGuide> centres_;
  alignas(64) std::array<Plane, kSums> sums_;
};

bool filter_vectorised(const CpuBackend& cpu, const TileJob& job) {
  constexpr index_t kPairsPerTask = 1 << 19;
  const auto across = ceil_div<index_t>(job.width, kColumns);
  const auto down = ceil_div<index_t>(job.height, kRows);
  const index_t grain = kPairsPerTask / (job.window_size() * kRows * kColumns);
  return with_tile_channels(job, [&]<class Channels>(Channels /*channels*/) {
    cpu.parallel_for(across * down * job.slices, grain, [&](index_t begin, index_t end) {
      TileFilter<Channels> filter(job);
      for (index_t tile = begin; tile < end; ++tile) {
        filter.filter(tile / across / down, tile / across % down * kRows, tile % across * kColumns);
      }
    });
  });
}

}  // namespace
}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image {

HWY_EXPORT(filter_vectorised);

bool filter_tiles(const CpuBackend& cpu, const TileJob& job) {
  return HWY_DYNAMIC_DISPATCH(filter_vectorised)(cpu, job);
}

}  // namespace zono::image
#endif
