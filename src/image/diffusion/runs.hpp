#pragma once

// The CPU's fast way for the usual case: float32 and a moderate time. Neighbouring pixels mostly
// have the same offsets, so the edges of a run of pixels fall into a few bundles of one step each,
// and a bundle's far ends lie side by side too. Reading sets the time, so a run keeps one
// conductance for each term of a pixel, with the number of its bundle.

#include <cstddef>
#include <optional>
#include <utility>

#include "image/diffusion/medium.hpp"

namespace zono::image {

constexpr int kPixelsPerRun = 16;

/// A number for each pixel of a run.
template <class T>
using OfRun = std::array<T, kPixelsPerRun>;

/// Runs follow one another in memory. Each has a `RunHead`, a `RunTerm` for each term, the
/// conductances behind of each if they are others, and the steps of its bundles.
struct RunHead {
  std::int16_t bundles;

  /// Whether the same conductances lead ahead and behind.
  bool is_two_sided;
};

/// One term of each pixel of a run.
struct RunTerm {
  OfRun<float> ahead;
  OfRun<std::uint8_t> bundles;
};

/// Takes things from bytes, or puts them there, in their order.
template <class Byte>
struct Cursor {
  Byte* next;

  template <class T>
  auto* take(index_t count) {
    using Result = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Result*>(std::exchange(next, next + count * sizeof(T)));
  }

  /// Of one that comes a little later. A core's own guesses do not keep up.
  void prefetch_run(int terms) const {
    constexpr index_t kAhead = 4096;
    constexpr index_t kLine = 64;
    for (int line = 0; line < 2 * terms - terms / 3; ++line) {
      prefetch(next + kAhead + line * kLine);
    }
  }
};

constexpr index_t most_bytes_of_run(int terms) {
  constexpr index_t kOfTerm = sizeof(RunTerm) + sizeof(OfRun<float>) + sizeof(OfRun<std::int32_t>);
  return index_t{sizeof(RunHead)} + terms * kOfTerm;
}

/// The time times L. The image is cut into chunks of whole runs.
struct BundledLaplacian {
  static constexpr index_t kChunkLength = 8192;

  index_t pixels;

  int dimension;

  /// Each chunk has room for this many bytes.
  index_t capacity = 0;
  Array<std::byte, 1> runs{};

  /// How far from a chunk its bundles touch the image. Idle lanes do so too, even past its ends.
  index_t reach = 0;

  /// The greatest entry of the diagonal.
  double stiffness = 0;

  index_t chunks() const { return ceil_div(pixels, kChunkLength); }
  index_t start_of(index_t chunk) const { return std::min(chunk * kChunkLength, pixels); }

  Cursor<const std::byte> cursor_at(index_t chunk) const {
    return {runs.data() + chunk * capacity};
  }

  /// Calls `body(chunk)` on all cores, but never at once for two that touch the same pixel.
  template <class Body>
  void for_each_chunk(const CpuBackend& cpu, const Body& body) const {
    const index_t band = ceil_div(2 * reach, kChunkLength);
    for (const index_t first : {index_t{0}, band}) {
      cpu.parallel_for(chunks() - std::min(first, chunks()), 2 * band,
                       [&](index_t begin, index_t end) {
                         for (index_t i = begin; i < std::min(begin + band, end); ++i) {
                           body(first + i);
                         }
                       });
    }
  }
};

double greatest_diagonal_entry(const CpuBackend& cpu, const BundledLaplacian& laplacian);

/// Nothing if the case is not the usual one.
std::optional<BundledLaplacian> pack_laplacian(const CpuBackend& cpu, const Medium& medium);

/// Multiplies the planes by exp(-time L).
void evolve(const CpuBackend& cpu, const BundledLaplacian& laplacian, Planes<float>& planes);

}  // namespace zono::image
