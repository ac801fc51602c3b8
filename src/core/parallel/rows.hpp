#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "core/parallel/cpu_backend.hpp"

namespace zono {

/// Writes one row of each of a loop's outputs. Its twin for the GPU is in core/cuda/rows.cuh.
class RowWriter {
 public:
  explicit RowWriter(index_t row) : row_(row) {}

  index_t row() const { return row_; }

  template <class T, std::size_t kWidth>
  void write(T* rows, const std::array<T, kWidth>& values) const {
    std::ranges::copy(values, rows + row_ * index_t{kWidth});
  }

 private:
  index_t row_;
};

/// Calls `body(writer)` for each row below `count`. `cost` is as for `for_each`.
template <class Body>
void for_each_row(const CpuBackend& cpu, const char* name, index_t count, const Body& body,
                  index_t cost) {
  for_each(cpu, name, count, [&](index_t row) { body(RowWriter(row)); }, cost);
}

}  // namespace zono
