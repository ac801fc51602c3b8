#pragma once

// The CPU's fast way for the usual case: float32 and a moderate time. Neighbouring pixels mostly
// have the same offsets, so the edges of a run of pixels fall into a few bundles of one step each,
// and a bundle's far ends lie side by side too. A rough run, which would need many, keeps its
// terms.

#include <cstring>
#include <optional>

#include "image/diffusion/medium.hpp"

namespace zono::image {

constexpr int kPixelsPerRun = 16;

/// A number for each pixel of a run.
template <class T>
using OfRun = std::array<T, kPixelsPerRun>;

/// One term of each pixel of a run. Its step is positive, or 0 if it has no edge.
struct RunTerm {
  OfRun<std::int32_t> steps;
  OfRun<float> ahead;
  OfRun<float> behind;
};

struct Bundle {
  enum class Kind : std::uint8_t {
    kOneSided,

    /// The same conductances lead the other way too.
    kTwoSided,

    /// No bundle, but a `RunTerm`, which takes the places of three.
    kTerm
  };

  static constexpr int kPlacesOfTerm = sizeof(RunTerm) / sizeof(OfRun<float>);

  /// The difference of indices.
  std::int32_t step;
  Kind kind;
  bool ends_run;
};

/// Reads the bundles of a chunk in their order.
struct BundleReader {
  const Bundle* bundles;
  const OfRun<float>* conductances;

  bool is_at_rough_run() const { return bundles->kind == Bundle::Kind::kTerm; }

  /// Calls `body(bundle, conductances)` to the end of the run.
  template <class Body>
  ZONO_INLINE void read_bundles(const Body& body) {
    do {
      body(*bundles, *conductances++);
    } while (!bundles++->ends_run);
  }

  /// Calls `body(term)` to the end of a rough run.
  template <class Body>
  ZONO_INLINE void read_terms(const Body& body) {
    do {
      RunTerm term;
      std::memcpy(&term, conductances, sizeof(term));
      conductances += Bundle::kPlacesOfTerm;
      body(term);
    } while (!bundles++->ends_run);
  }
};

/// The time times L. The image is cut into chunks of whole runs.
struct BundledLaplacian {
  static constexpr index_t kChunkLength = 8192;

  index_t pixels;

  /// Each chunk has room for this many.
  index_t capacity = 0;
  Array<Bundle, 1> bundles{};
  Array<OfRun<float>, 1> conductances{};

  /// How far from a chunk its bundles touch the image. Idle lanes do so too, even past its ends.
  index_t reach = 0;

  /// The greatest entry of the diagonal.
  double stiffness = 0;

  index_t chunks() const { return ceil_div(pixels, kChunkLength); }
  index_t start_of(index_t chunk) const { return std::min(chunk * kChunkLength, pixels); }

  BundleReader reader_of(index_t chunk) const {
    return {bundles.data() + chunk * capacity, conductances.data() + chunk * capacity};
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
