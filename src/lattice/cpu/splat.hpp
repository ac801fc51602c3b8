#pragma once

#include <cstdint>

#include "lattice/field.hpp"
#include "lattice/structure.hpp"

namespace zono::lattice {

/// The host splats this many channels at a time, which bounds the memory of its partial sums.
constexpr index_t kBandWidth = 32;

/// The splat of one band of channels: tiles write a partial sum for each candidate, and then each
/// vertex adds up its own. Nothing is atomic, so the result is the same on every run.
template <Real T>
struct SplatBand {
  CornersView<T> corners;
  const T* weights;
  const std::uint32_t* member_starts;
  const std::uint32_t* members;
  Signal<T> signal;
  index_t first_channel;
  index_t width;
  T* partials;  ///< (candidates, width)
  FieldView<T> field;
};

}  // namespace zono::lattice
