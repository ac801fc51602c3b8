#pragma once

// The host searches a k-d tree three levels at a time, in a copy that is laid out for vectors.

#include <array>
#include <cstdint>

#include "core/math/vector.hpp"

namespace zono::align {

/// Axis by axis. Unused places hold infinity.
template <int kCount>
struct alignas(64) PointRows {
  std::array<std::array<double, kCount>, 3> axes;
};

/// Block i has the boxes of the nodes from 8 i on, which lie three levels below node i. Block 0 has
/// those of the level at which a search starts.
struct BoxBlock {
  static constexpr int kLevels = 3;
  static constexpr int kCount = 1 << kLevels;

  PointRows<kCount> low;
  PointRows<kCount> high;
};

constexpr int kLeafSize = 16;

struct WideTree {
  const BoxBlock* blocks;
  const PointRows<kLeafSize>* leaves;
};

/// Borrows a function of a leaf's number, a place in it and a squared distance.
class Taker {
 public:
  template <class Take>
  explicit Taker(const Take* take)
      : take_(take), call_([](const void* erased, std::uint32_t leaf, int place, double distance) {
          return (*static_cast<const Take*>(erased))(leaf, place, distance);
        }) {}

  double operator()(std::uint32_t leaf, int place, double distance) const {
    return call_(take_, leaf, place, distance);
  }

 private:
  const void* take_;
  double (*call_)(const void*, std::uint32_t, int, double);
};

/// See `TreeView::search`.
void search_wide(const WideTree& tree, int depth, const Vector3& query, double bound, Taker take);

}  // namespace zono::align
