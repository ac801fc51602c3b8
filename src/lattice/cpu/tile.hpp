#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "lattice/geometry.hpp"
#include "lattice/key_table.hpp"
#include "lattice/tiling.hpp"

namespace zono::lattice {

/// A number for each axis of the embedding and each point of a group.
template <class T>
using PerAxis = std::array<std::array<T, kGroup>, kMaxCorners>;

/// What of a group's simplices decides their corners' keys.
struct GroupSimplices {
  PerAxis<std::int32_t> base;
  PerAxis<std::int32_t> axis_of_rank;
  std::array<index_t, kGroup> item;
  std::array<bool, kGroup> is_near;
};

/// Numbers the distinct corners of one tile in the order in which they come.
class TileMerger {
 public:
  TileMerger(const Geometry& geometry, int entries);

  /// Writes the numbers of the corners of a group's first `size` points to the group's `locals`.
  void add(const GroupSimplices& simplices, int size, std::uint16_t* locals);

  std::vector<std::uint64_t> keys() const;
  bool has_strays() const { return has_strays_; }

 private:
  template <class Words>
  void add(Words words, const GroupSimplices& simplices, int size, std::uint16_t* locals);

  template <class Words>
  int number_of(Words words, const Key<Words>& key);

  const Geometry& geometry_;
  std::vector<std::uint16_t> table_;  ///< A key's number plus one, or 0.
  std::unique_ptr<std::uint64_t[]> keys_;
  int count_ = 0;
  bool has_strays_ = false;
};

}  // namespace zono::lattice
