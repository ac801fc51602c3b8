#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "lattice/geometry.hpp"
#include "lattice/key_table.hpp"
#include "lattice/tiling.hpp"

namespace zono::lattice {

/// The keys of a group's corners. Entries are counted corner by corner, as in `CornersView`.
struct GroupKeys {
  static constexpr int kEntries = kMaxCorners * kGroup;

  /// For each word. A vector that compares entries with those before them may start at -1.
  struct alignas(64) Row {
    std::array<std::uint64_t, 8 + kEntries> padded;

    std::uint64_t* data() { return padded.data() + 8; }
    const std::uint64_t* data() const { return padded.data() + 8; }
  };
  std::array<Row, kMaxKeyWords> words;

  /// Neighbouring points often share a corner. A bit for each entry says that it starts a run of
  /// equal keys, so that only those go to the table.
  std::array<std::uint64_t, (kEntries + 63) / 64> run_starts;

  bool has_strays;
};

/// Numbers the distinct corners of one tile in the order in which they come.
class TileMerger {
 public:
  TileMerger(const Geometry& geometry, int entries);

  /// Writes the numbers of the corners of a group's first `size` points to the group's `locals`.
  void add(const GroupKeys& group, int size, std::uint16_t* locals);

  std::vector<std::uint64_t> keys() const;
  bool has_strays() const { return has_strays_; }

 private:
  template <class Words>
  void add(Words words, const GroupKeys& group, std::uint16_t* numbers);

  template <class Words>
  int number_of(Words words, const Key<Words>& key);

  const Geometry& geometry_;
  std::vector<std::uint16_t> table_;  ///< A key's number plus one, or 0.
  std::unique_ptr<std::uint64_t[]> keys_;
  int count_ = 0;
  bool has_strays_ = false;
};

}  // namespace zono::lattice
