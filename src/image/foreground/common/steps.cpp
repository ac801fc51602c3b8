// All of a level's sweeps are made in one tile, whose halo loses a pixel to each.

#include "image/foreground/steps.hpp"

#include <vector>

#include "core/parallel/group.hpp"
#include "image/foreground/pyramid.hpp"

namespace zono::image {
namespace {

constexpr int kSweeps = 4;
constexpr int kSide = 32;
constexpr int kInner = kSide - 2 * kSweeps;
constexpr int kCells = kSide * kSide;

/// A cell's neighbours, and then the cell itself, which stands for those past the border.
ZONO_INLINE constexpr std::array<int, 5> steps() { return {-1, 1, -kSide, kSide, 0}; }

/// The equations of the cells that one thread owns.
template <Real T, int kOwned>
struct Equations {
  template <class Number>
  using PerCell = std::array<Number, kOwned>;

  PerCell<int> pixels;  ///< Of a cell past the border, the nearest.
  PerCell<int> parents;
  PerCell<T> alphas;
  std::array<PerCell<T>, 5> weights;

  /// The inverse of the matrix: its diagonal for F and for B, and the entry between.
  std::array<PerCell<T>, 3> inverse;
};

template <class Level, Real T>
struct Relax {
  static constexpr int kThreads = 256;

  /// With a row above and below, so that every cell has neighbours.
  struct Scratch {
    std::array<std::array<Pair<T>, kCells + 2 * kSide>, 2> planes;
  };

  Level level;
  CoarseLevel<T> above;
  index_t channels;
  T edge_factor;  ///< 1 / 4^l
  const Range<T>* range;
  T* out;

  ZONO_INLINE int tiles_across() const { return ceil_div(level.width, kInner); }

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int tile, Scratch& scratch) const {
    constexpr int kOwned = kCells / AnyGroup::kSize;
    const int top = tile / tiles_across() * kInner - kSweeps;
    const int left = tile % tiles_across() * kInner - kSweeps;
    const auto each_cell = [&](const auto& body) {
      ZONO_UNROLL
      for (int k = 0; k < kOwned; ++k) {
        body(k, group.rank() + k * AnyGroup::kSize);
      }
    };
    const std::array planes = {&scratch.planes[0][kSide], &scratch.planes[1][kSide]};
    group.for_each(kSide, [&](int i) {
      each<2>([&](int p) { planes[p][i - kSide] = planes[p][kCells + i] = {}; });
    });

    Equations<T, kOwned> own;
    each_cell([&](int k, int cell) {
      const int y = greater(lesser(top + cell / kSide, level.height - 1), 0);
      const int x = greater(lesser(left + cell % kSide, level.width - 1), 0);
      own.pixels[k] = y * level.width + x;
      own.parents[k] = y / 2 * above.width + x / 2;
      planes[1][cell] = level.of_alpha(own.pixels[k]);
    });
    group.wait();
    each_cell([&](int k, int cell) {
      set_up(own, k, planes[1] + cell, top + cell / kSide, left + cell % kSide);
    });

    for (index_t channel = 0; channel < channels; ++channel) {
      std::array<Pair<T>, kOwned> sides;
      std::array<Pair<T>, kOwned> solved;
      each_cell([&](int k, int cell) {
        const auto [mean, opaque] = level.of_channel(own.pixels[k], channel, own.alphas[k]).lanes;
        sides[k] = {opaque, mean - opaque};
        planes[0][cell] = solved[k] = above.solutions[channel * above.area() + own.parents[k]];
      });
      each<kSweeps>([&](int sweep) {
        group.wait();
        each_cell([&](int k, int cell) {
          solved[k] = solve(own, k, sides[k], solved[k], planes[sweep % 2] + cell);
          if (sweep + 1 < kSweeps) {
            planes[1 - sweep % 2][cell] = solved[k];
          }
        });
      });
      each_cell([&](int k, int cell) {
        const int row = cell / kSide;
        const int column = cell % kSide;
        if (lesser(row, column) >= kSweeps && greater(row, column) < kSweeps + kInner &&
            top + row < level.height && left + column < level.width) {
          write(level, own.pixels[k], channel, own.alphas[k], solved[k]);
        }
      });
    }
  }

  template <int kOwned>
  ZONO_INLINE void set_up(Equations<T, kOwned>& own, int k, const Pair<T>* alphas, int y,
                          int x) const {
    constexpr auto kLeastWeight = static_cast<T>(0.001);
    const auto [mean, square] = alphas->lanes;
    const std::array exists = {x > 0, x + 1 < level.width, y > 0, y + 1 < level.height};
    T total = 0;
    own.weights[4][k] = 0;
    each<4>([&](int n) {
      const T edge = std::fabs(alphas->lanes[0] - alphas[steps()[n]].lanes[0]);
      const T weight = multiply_add(edge_factor, edge, kLeastWeight);
      own.weights[n][k] = exists[n] ? weight : 0;
      own.weights[4][k] += exists[n] ? 0 : weight;
      total += weight;
    });
    // Expanded, so that the small terms are not lost to the large ones, which cancel.
    const T determinant = (square - mean * mean) + total * (1 - 2 * mean + 2 * square + total);
    const T factor = quick_quotient(T{1}, determinant);
    own.alphas[k] = mean;
    own.inverse[0][k] = factor * (1 - 2 * mean + square + total);
    own.inverse[1][k] = factor * (square + total);
    own.inverse[2][k] = factor * (square - mean);
  }

  template <int kOwned>
  ZONO_INLINE static Pair<T> solve(const Equations<T, kOwned>& own, int k, Pair<T> sums,
                                   const Pair<T>& before, const Pair<T>* cells) {
    each<4>([&](int n) { sums.add(own.weights[n][k], cells[steps()[n]]); });
    sums.add(own.weights[4][k], before);
    const auto [of_front, of_back] = sums.lanes;
    return {multiply_add(own.inverse[0][k], of_front, own.inverse[2][k] * of_back),
            multiply_add(own.inverse[1][k], of_back, own.inverse[2][k] * of_front)};
  }

  ZONO_INLINE static void write(const CoarseLevel<T>& own, index_t pixel, index_t channel, T /*a*/,
                                const Pair<T>& solved) {
    own.solutions[channel * own.area() + pixel] = solved;
  }

  ZONO_INLINE void write(const FinestLevel<T>& own, index_t pixel, index_t channel, T a,
                         const Pair<T>& solved) const {
    const Composite<T>& composite = own.composite;
    T front = solved.lanes[0];
    if (!std::isfinite(front)) {
      composite.overflow.fail(0);
    } else {
      front = greater(lesser(front, range->greatest), range->least);
    }
    out[pixel * channels + channel] = a == 1 ? own.value(pixel, channel) : front;
    if (pixel == 0 && range->greatest_alpha > 0 && range->greatest_alpha <= composite.faint) {
      composite.too_faint.fail(static_cast<index_t>(range->greatest_alpha));
    }
  }
};

template <class Level, Real T>
void relax(const ThisBackend& backend, const Relax<Level, T>& body) {
  const int tiles = body.tiles_across() * ceil_div(body.level.height, kInner);
  for_each_group(backend, "foreground.relax", tiles, body);
}

}  // namespace

template <class AnyBackend, Real T>
void estimate_foreground(const AnyBackend& backend, const Composite<T>& composite, T* out) {
  const index_t channels = composite.channels;
  const FinestLevel<T> finest{composite, static_cast<int>(composite.height),
                              static_cast<int>(composite.width)};
  std::vector<CoarseLevel<T>> levels;
  index_t pixels = 0;
  for (int height = finest.height, width = finest.width;
       levels.empty() || height > 1 || width > 1;) {
    height -= height / 2;
    width -= width / 2;
    levels.push_back({height, width, nullptr, nullptr, nullptr, nullptr});
    pixels += levels.back().area();
  }
  auto pairs = backend.template allocate<Pair<T>>(pixels * (1 + 2 * channels));
  auto ranges = backend.template allocate<Range<T>>(pixels);

  index_t before = 0;
  for (std::size_t l = 0; l < levels.size(); ++l) {
    CoarseLevel<T>& level = levels[l];
    level.alphas = pairs.data() + before * (1 + 2 * channels);
    level.channels = level.alphas + level.area();
    level.solutions = level.channels + channels * level.area();
    level.ranges = ranges.data() + before;
    before += level.area();
    const auto coarsen = [&]<class Fine>(const Fine& fine) {
      for_each(backend, "foreground.coarsen", level.area(), Coarsen<Fine, T>{fine, level, channels},
               8 * (channels + 1));
    };
    l == 0 ? coarsen(finest) : coarsen(levels[l - 1]);
  }

  const Range<T>* range = levels.back().ranges;
  for (int l = static_cast<int>(levels.size()) - 1; l > 0; --l) {
    relax(backend, Relax<CoarseLevel<T>, T>{levels[l - 1], levels[l], channels,
                                            std::ldexp(T{1}, -2 * l), range, out});
  }
  relax(backend, Relax<FinestLevel<T>, T>{finest, levels[0], channels, 1, range, out});
}

ZONO_FOR_THIS_BACKEND_AND_REALS(estimate_foreground);

}  // namespace zono::image
