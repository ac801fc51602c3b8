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

/// From a cell to its neighbour n.
ZONO_INLINE constexpr int step(int n) { return (n < 2 ? 1 : kSide) * (n % 2 == 0 ? -1 : 1); }

/// What one thread knows of the cells that it owns. The host's owns all, and its compiler makes
/// vectors of the loops over them.
template <Real T, int kOwned>
struct OwnCells {
  template <class Number>
  using PerCell = std::array<Number, kOwned>;

  PerCell<int> pixels;  ///< Of a cell past the border, the nearest.
  PerCell<int> parents;
  PerCell<T> alphas;

  /// Of the neighbours, and then of the cell itself, which stands for those past the border.
  std::array<PerCell<T>, 5> weights;

  /// The inverse of the matrix: its diagonal for F and for B, and the entry between.
  std::array<PerCell<T>, 3> inverse;

  /// For F and for B.
  std::array<PerCell<T>, 2> sides;
  std::array<PerCell<T>, 2> solved;
};

template <class Level, Real T>
struct Relax {
  static constexpr int kThreads = 256;

  /// F and B, with a row above and below so that every cell has neighbours.
  using Planes = std::array<std::array<T, kCells + 2 * kSide>, 2>;
  using Scratch = std::array<Planes, 2>;

  Level level;
  CoarseLevel<T> above;
  index_t channels;
  T edge_factor;  ///< 1 / 4^l
  const Range<T>* range;
  T* out;

  ZONO_INLINE int tiles_across() const { return ceil_div(level.width, kInner); }

  template <class AnyGroup>
  ZONO_FLATTENED void operator()(const AnyGroup& group, int tile, Scratch& scratch) const {
    constexpr int kOwned = kCells / AnyGroup::kSize;
    const int top = tile / tiles_across() * kInner - kSweeps;
    const int left = tile % tiles_across() * kInner - kSweeps;
    const auto each_cell = [&](const auto& body) {
      ZONO_UNROLL
      for (int k = 0; k < kOwned; ++k) {
        body(k, group.rank() + k * AnyGroup::kSize);
      }
    };
    group.for_each(kSide, [&](int i) {
      each<2, 2>([&](int a, int b) { scratch[a][b][i] = scratch[a][b][kSide + kCells + i] = 0; });
    });

    OwnCells<T, kOwned> own;
    each_cell([&](int k, int cell) {
      const int y = greater(lesser(top + cell / kSide, level.height - 1), 0);
      const int x = greater(lesser(left + cell % kSide, level.width - 1), 0);
      own.pixels[k] = y * level.width + x;
      own.parents[k] = y / 2 * above.width + x / 2;
    });
    each_cell([&](int k, int cell) {
      const Pair<T> alpha = level.of_alpha(own.pixels[k]);
      each<2>([&](int i) { scratch[1][i][kSide + cell] = alpha.lanes[i]; });
    });
    group.wait();
    each_cell([&](int k, int cell) {
      set_up(own, k, scratch[1], kSide + cell, top + cell / kSide, left + cell % kSide);
    });

    for (index_t channel = 0; channel < channels; ++channel) {
      each_cell([&](int k, int cell) {
        const auto [mean, opaque] = level.of_channel(own.pixels[k], channel, own.alphas[k]).lanes;
        own.sides[0][k] = opaque;
        own.sides[1][k] = mean - opaque;
        const Pair<T> start = above.solutions[channel * above.area() + own.parents[k]];
        each<2>([&](int i) { scratch[0][i][kSide + cell] = own.solved[i][k] = start.lanes[i]; });
      });
      each<kSweeps>([&](int sweep) {
        group.wait();
        each_cell([&](int k, int cell) {
          solve(own, k, scratch[sweep % 2], kSide + cell);
          if (sweep + 1 < kSweeps) {
            each<2>([&](int i) { scratch[1 - sweep % 2][i][kSide + cell] = own.solved[i][k]; });
          }
        });
      });
      each_cell([&](int k, int cell) {
        const int row = cell / kSide;
        const int column = cell % kSide;
        if (lesser(row, column) >= kSweeps && greater(row, column) < kSweeps + kInner &&
            top + row < level.height && left + column < level.width) {
          write(level, own.pixels[k], channel, own.alphas[k], {own.solved[0][k], own.solved[1][k]});
        }
      });
    }
  }

  template <int kOwned>
  ZONO_INLINE void set_up(OwnCells<T, kOwned>& own, int k, const Planes& alphas, int place, int y,
                          int x) const {
    constexpr auto kLeastWeight = static_cast<T>(0.001);
    const T mean = alphas[0][place];
    const T square = alphas[1][place];
    const std::array room = {x, level.width - 1 - x, y, level.height - 1 - y};
    T total = 0;
    T past_border = 0;
    each<4>([&](int n) {
      const T edge = std::fabs(mean - alphas[0][place + step(n)]);
      const T weight = multiply_add(edge_factor, edge, kLeastWeight);
      own.weights[n][k] = weight * static_cast<T>(room[n] > 0 ? 1 : 0);
      past_border += weight - own.weights[n][k];
      total += weight;
    });
    // Expanded, so that the small terms are not lost to the large ones, which cancel.
    const T determinant = (square - mean * mean) + total * (1 - 2 * mean + 2 * square + total);
    const T factor = quick_quotient(T{1}, determinant);
    own.alphas[k] = mean;
    own.weights[4][k] = past_border;
    own.inverse[0][k] = factor * (1 - 2 * mean + square + total);
    own.inverse[1][k] = factor * (square + total);
    own.inverse[2][k] = factor * (square - mean);
  }

  template <int kOwned>
  ZONO_INLINE static void solve(OwnCells<T, kOwned>& own, int k, const Planes& before, int place) {
    std::array<T, 2> sums;
    each<2>([&](int i) {
      sums[i] = multiply_add(own.weights[4][k], own.solved[i][k], own.sides[i][k]);
      each<4>([&](int n) {
        sums[i] = multiply_add(own.weights[n][k], before[i][place + step(n)], sums[i]);
      });
    });
    each<2>([&](int i) {
      own.solved[i][k] = multiply_add(own.inverse[i][k], sums[i], own.inverse[2][k] * sums[1 - i]);
    });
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
