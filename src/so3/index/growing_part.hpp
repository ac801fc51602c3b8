#pragma once

#include <cstdint>
#include <utility>

#include "core/parallel/cpu_backend.hpp"
#include "so3/index/store.hpp"

namespace zono::so3 {

/// A part that, on the host, can be given spare places at the end of each line of cells. It then
/// takes single rows in place, and a planner's queries search one part instead of several. Spare
/// places hold a point that is out of every query's reach, so searches need not know of them.
template <Real T>
class GrowingPart {
 public:
  GrowingPart() = default;

  explicit GrowingPart(PartStore<T> store)
      : store_(std::move(store)), built_size_(store_.size()), size_(built_size_) {}

  const Part<T>& view() const { return store_.view; }
  bool has_cells() const { return view().cells.starts != nullptr; }
  index_t built_size() const { return built_size_; }
  index_t size() const { return size_; }

  /// For about half as many rows again, if they spread as these do, but no more than `most_size` in
  /// all. A tree gets none.
  void make_room(const CpuBackend& cpu, index_t most_size);

  /// Returns false if there is no room for a row that has entered the zone.
  bool take(const Quaternion<T>& row, std::uint32_t number) noexcept;

  /// Copies the rows into the order of their numbers; `out` starts at `first_number`.
  template <class AnyBackend>
  void list(const AnyBackend& backend, index_t first_number, Quaternion<T>* out) const {
    if (lines_.size() == 0) {
      unsort(backend, view().rows, size_, first_number, out);
    } else if constexpr (std::is_same_v<AnyBackend, CpuBackend>) {
      list_lines(backend, first_number, out);
    }
  }

 private:
  struct Line {
    std::uint32_t first_cell;
    std::uint32_t end_cell;

    /// Where its rows end and its spare places start.
    std::uint32_t end_row;
  };

  Array<Line, 1> find_lines(const CpuBackend& cpu) const;
  void list_lines(const CpuBackend& cpu, index_t first_number, Quaternion<T>* out) const;

  PartStore<T> store_;
  index_t built_size_ = 0;
  index_t size_ = 0;
  index_t most_size_ = 0;

  /// Empty unless there is room.
  Array<Line, 1> lines_;
};

}  // namespace zono::so3
