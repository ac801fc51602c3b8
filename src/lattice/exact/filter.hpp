#pragma once

// The exact filters: over all pairs of points, and over the windows of pixels.

#include <cstdint>
#include <optional>
#include <span>

#include "core/call/check.hpp"
#include "lattice/exact/sweep.hpp"

namespace zono::lattice::exact {

constexpr int kMaxDimension = 1024;

/// Some of the readers: those at which a running count rises.
struct Selection {
  const std::uint32_t* ranks = nullptr;  ///< All are chosen if this is null.
  index_t most_in_item = 0;

  ZONO_INLINE bool has(index_t row) const {
    return ranks == nullptr || ranks[row + 1] > ranks[row];
  }
};

/// Arrays have a row for each point.
template <Real T>
struct Filter {
  Input<T> positions;
  int dimension = 0;
  Input<T> values;
  index_t channels = 0;
  std::optional<Input<T>> queries{};
  bool normalize = true;

  /// A source of weight 0 may hold anything. A reader that finds no weight keeps its value.
  std::optional<Input<T>> weights{};

  /// Whether the values are the positions, so that a point of weight 0 has none.
  bool guides_itself = false;

  /// Others are neither written nor pulled back.
  Selection readers{};

  Check overflow{};
};

/// Gradients are added to what is there, unless that is null.
template <Real T>
struct Pullback {
  Input<T> grad;
  T* d_values = nullptr;
  T* d_positions = nullptr;
  T* d_queries = nullptr;
  T* d_weights = nullptr;

  /// With respect to the logarithms of a window's sigmas, its own axes first.
  double* d_log_sigmas = nullptr;
};

/// Either a result to write or a gradient to pull back.
template <Real T>
struct Goal {
  T* out = nullptr;
  std::optional<Pullback<T>> pullback{};
};

struct Counts {
  index_t items;
  index_t sources;  ///< In each item, as are the readers.
  index_t readers;
};

/// Positions are in units of sigma. For many points it waits once, to see how to sort them.
template <class AnyBackend, Real T>
void filter_pairs(const AnyBackend& backend, const Filter<T>& filter, const Counts& counts,
                  const Goal<T>& goal);

/// The positions are the pixels of a guide, with a sigma for each channel.
template <class AnyBackend, Real T>
void filter_windows(const AnyBackend& backend, const Filter<T>& filter, const Window& window,
                    std::span<const double> sigmas, const Goal<T>& goal);

/// The greatest magnitude of a coordinate with this sigma.
template <Real T>
T limit_for(double sigma) {
  return static_cast<T>(std::min<double>(kMaxCoordinate * sigma, std::numeric_limits<T>::max()));
}

template <Real T>
T scale_for(double sigma) {
  return static_cast<T>(std::min<double>(1 / sigma, std::numeric_limits<T>::max()));
}

}  // namespace zono::lattice::exact
