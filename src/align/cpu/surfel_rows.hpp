#pragma once

#include <array>

#include "align/scene.hpp"

namespace zono::align {

/// Surfels in floats, axis by axis. Unused places have a normal of 0, which agrees with no other.
template <int kCount>
struct alignas(64) SurfelRows {
  using Axes = std::array<std::array<float, kCount>, 3>;

  Axes positions{};
  Axes normals{};

  void set(int i, const Surfel& surfel) {
    each<3>([&](int axis) {
      positions[axis][i] = static_cast<float>(surfel.position[axis]);
      normals[axis][i] = static_cast<float>(surfel.normal[axis]);
    });
  }
};

struct SampleRows : SurfelRows<kSourceSamples> {
  int count;

  explicit SampleRows(const Surface& source) : count(source.sample_count) {
    for (int i = 0; i < count; ++i) {
      set(i, source.samples[i]);
    }
  }
};

}  // namespace zono::align
