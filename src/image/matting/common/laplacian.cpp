#include "image/matting/laplacian.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "core/parallel/this_backend.hpp"

namespace zono::image {
namespace {

constexpr int kWindowPixels = 9;
constexpr int kStencilSide = 2 * kMattingReach + 1;
constexpr double kEpsilon = 1e-7;

/// For each window, a 9 by c matrix Q with Q Q^T = C (C^T C + eps I)^-1 C^T. Windows are named by
/// their top left pixels, and neighbouring ones lie side by side.
struct Whitened {
  double* data;
  index_t count;

  /// How many windows before each hold an unknown; only those are kept. Null if all are.
  const std::uint32_t* ranks;

  ZONO_INLINE bool has(index_t window) const {
    return ranks == nullptr || ranks[window + 1] > ranks[window];
  }
  ZONO_INLINE index_t slot(index_t window) const {
    return ranks == nullptr ? window : ranks[window];
  }
  ZONO_INLINE double& at(index_t slot, int channel, int pixel) const {
    return data[(channel * kWindowPixels + pixel) * count + slot];
  }
};

/// A column of C stacked over sqrt(eps) I.
template <int kChannels>
using Stacked = std::array<double, kWindowPixels + kChannels>;

template <int kChannels>
ZONO_INLINE Stacked<kChannels> stacked_column(const Assembly& assembly, int y, int x, int channel) {
  const Padded& guide = assembly.guide;
  Stacked<kChannels> column{};
  each<kWindowPixels>(
      [&](int i) { column[i] = guide.pixels[guide.offset(y + i / 3, x + i % 3) + channel]; });
  // Differences first, so that a flat window gives exact zeros.
  const double centre = column[kWindowPixels / 2];
  double sum = 0;
  each<kWindowPixels>([&](int i) { sum += column[i] -= centre; });
  const double mean = sum / kWindowPixels;
  each<kWindowPixels>([&](int i) { column[i] -= mean; });
  // Scaling eps instead of the colours gives the same Q.
  column[kWindowPixels + channel] = std::sqrt(kEpsilon) * assembly.guide_scale;
  return column;
}

/// Modified Gram-Schmidt.
template <int kChannels>
ZONO_INLINE void whiten(const Assembly& assembly, const Whitened& out, int y, int x) {
  constexpr int kLength = kWindowPixels + kChannels;
  const index_t window = index_t{y} * assembly.guide.width() + x;
  if (!out.has(window)) {
    return;
  }
  const index_t slot = out.slot(window);
  std::array<Stacked<kChannels>, kChannels> q;
  each<kChannels>([&](int c) {
    q[c] = stacked_column<kChannels>(assembly, y, x, c);
    const auto dot = [&](int other) {
      double sum = 0;
      each<kLength>([&](int i) { sum += q[c][i] * q[other][i]; });
      return sum;
    };
    each<kChannels>([&](int earlier) {
      if (earlier < c) {
        const double share = dot(earlier);
        each<kLength>([&](int i) { q[c][i] -= share * q[earlier][i]; });
      }
    });
    const double scale = 1 / std::sqrt(dot(c));
    each<kLength>([&](int i) { q[c][i] *= scale; });
    each<kWindowPixels>([&](int i) { out.at(slot, c, i) = q[c][i]; });
  });
}

ZONO_INLINE index_t pixel_of(const Assembly& assembly, index_t unknown) {
  return assembly.pixels == nullptr ? unknown : assembly.pixels[unknown];
}

/// Calls `visit(i, place)` for the pixels of the stencil around (y, x) that lie inside the image.
template <class Visit>
ZONO_INLINE void each_neighbour(const Assembly& assembly, int y, int x, const Visit& visit) {
  each<kStencilSide, kStencilSide>([&](int down, int across) {
    const int row = y + down - kMattingReach;
    const int column = x + across - kMattingReach;
    if (row >= 0 && row < assembly.guide.height() && column >= 0 &&
        column < assembly.guide.width()) {
      const std::int32_t pixel = row * assembly.guide.width() + column;
      visit(down * kStencilSide + across,
            assembly.places == nullptr ? pixel : assembly.places[pixel]);
    }
  });
}

using StencilRow = std::array<double, std::size_t{kStencilSide} * kStencilSide>;

/// Every pixel adds its windows in one order, which makes L exactly symmetric.
template <int kChannels>
ZONO_INLINE StencilRow laplacian_row(const Padded& guide, const Whitened& q, int y, int x) {
  StencilRow row{};
  each<3, 3>([&](int down, int across) {
    const int top = y + down - kMattingReach;
    const int left = x + across - kMattingReach;
    if (top < 0 || top + 3 > guide.height() || left < 0 || left + 3 > guide.width()) {
      return;
    }
    const index_t slot = q.slot(index_t{top} * guide.width() + left);
    const int own = (kMattingReach - down) * 3 + kMattingReach - across;
    each<kWindowPixels>([&](int other) {
      double affinity = 1.0 / kWindowPixels;
      each<kChannels>([&](int c) { affinity += q.at(slot, c, own) * q.at(slot, c, other); });
      row[(down + other / 3) * kStencilSide + across + other % 3] +=
          (other == own ? 1 : 0) - affinity;
    });
  });
  return row;
}

void check_guide(const ThisBackend& backend, const Padded& guide) {
  const auto check = [=] ZONO_ANYWHERE(index_t i) {
    if (!(std::fabs(guide.pixels[i]) <= kMaxGuideValue)) {
      guide.check.fail(i);
    }
  };
  for_each(backend, "matting.check", guide.channels * guide.own_height * guide.own_width, check);
}

/// See `Whitened::ranks`.
Array<std::uint32_t, 1> rank_windows(const ThisBackend& backend, const Assembly& assembly) {
  if (assembly.places == nullptr) {
    return {};
  }
  const int width = assembly.guide.width();
  const auto has_unknown = [=] ZONO_ANYWHERE(index_t window) {
    const auto corner = static_cast<int>(window);
    bool found = false;
    if (corner % width + 3 <= width && corner / width + 3 <= assembly.guide.height()) {
      each<3, 3>([&](int y, int x) { found |= assembly.places[corner + y * width + x] >= 0; });
    }
    return found;
  };
  return lay_out(backend, "matting.windows", assembly.guide.area(), has_unknown, kWindowPixels);
}

template <int kChannels>
void whiten_all(const ThisBackend& backend, const Assembly& assembly, const Whitened& q) {
  const int across = assembly.guide.width() - 2;
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    whiten<kChannels>(assembly, q, static_cast<int>(i) / across, static_cast<int>(i) % across);
  };
  for_each(backend, "matting.whiten", index_t{assembly.guide.height() - 2} * across, body, 64);
}

template <int kChannels>
void fill(const ThisBackend& backend, const Assembly& assembly, sparse::Structure& structure,
          sparse::Symmetric& matrix) {
  const Padded& guide = assembly.guide;
  const Array<std::uint32_t, 1> ranks = rank_windows(backend, assembly);
  const index_t windows = ranks.size() == 0 ? guide.area() : total_of(backend, ranks);
  auto whitened = backend.allocate<double>(windows * kChannels * kWindowPixels);
  const Whitened q{whitened.data(), windows, ranks.data()};
  whiten_all<kChannels>(backend, assembly, q);

  const std::uint32_t* starts = structure.starts.data();
  std::int32_t* rows = structure.rows.data();
  std::int32_t* columns = structure.columns.data();
  double* values = matrix.values.data();
  double* diagonal = matrix.diagonal.data();
  const auto write_row = [=] ZONO_ANYWHERE(index_t unknown) {
    const int y = static_cast<int>(pixel_of(assembly, unknown)) / guide.width();
    const int x = static_cast<int>(pixel_of(assembly, unknown)) % guide.width();
    const StencilRow row = laplacian_row<kChannels>(guide, q, y, x);
    const double own = assembly.laplacian_weight * row[row.size() / 2] +
                       assembly.degree_weight * windows_over(y, x, guide.height(), guide.width());
    index_t entry = starts[unknown];
    double pull = 0;
    each_neighbour(assembly, y, x, [&](int i, std::int32_t place) {
      if (place < 0) {
        pull -= row[i] * (-1 - place);
        return;
      }
      rows[entry] = static_cast<std::int32_t>(unknown);
      columns[entry] = place;
      values[entry++] = place == unknown ? own : assembly.laplacian_weight * row[i];
    });
    diagonal[unknown] = own;
    if (assembly.pull != nullptr) {
      assembly.pull[unknown] = pull;
    }
  };
  for_each(backend, "matting.rows", assembly.unknowns, write_row, 256);
}

}  // namespace

template <class AnyBackend>
sparse::Symmetric assemble(const AnyBackend& backend, const Assembly& assembly) {
  check_guide(backend, assembly.guide);
  const auto count = [=] ZONO_ANYWHERE(index_t unknown) {
    const auto pixel = static_cast<int>(pixel_of(assembly, unknown));
    std::uint32_t entries = 0;
    each_neighbour(assembly, pixel / assembly.guide.width(), pixel % assembly.guide.width(),
                   [&](int, std::int32_t place) { entries += place >= 0 ? 1 : 0; });
    return entries;
  };
  auto structure = std::make_shared<sparse::Structure>();
  structure->starts = lay_out(backend, "matting.count", assembly.unknowns, count, 32);
  const index_t entries = total_of(backend, structure->starts);
  structure->rows = backend.template allocate<std::int32_t>(entries);
  structure->columns = backend.template allocate<std::int32_t>(entries);
  sparse::Symmetric matrix{structure, backend.template allocate<double>(entries),
                           backend.template allocate<double>(assembly.unknowns)};
  constexpr std::array kFills = {fill<1>, fill<2>, fill<3>, fill<kMaxGuideChannels>};
  kFills[assembly.guide.channels - 1](backend, assembly, *structure, matrix);
  return matrix;
}

ZONO_FOR_THIS_BACKEND(assemble);

}  // namespace zono::image
