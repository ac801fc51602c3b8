#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "core/parallel/cpu_backend.hpp"
#include "optimize/model/cpu/code.hpp"

namespace zono::optimize {

/// Evaluates a plan for a few rows at once, or for one long row. Which of the two depends on the
/// plan alone, so a row's results do not depend on its company. It serves one thread.
template <Real T>
class Interpreter {
 public:
  /// A loop over more entries is cut into tasks for all cores.
  static constexpr index_t kTaskEntries = 1 << 14;

  Interpreter(const CpuBackend& cpu, const Code& code, bool flushes);

  int rows() const { return machine_.rows; }

  /// Gives a row its numbers of one source, which must last until they are replaced.
  template <Real U>
  void load(int row, Source source, const U* numbers) {
    const int place = static_cast<int>(source);
    const int stride = machine_.rows_of(source);
    if (code_.plan.extents[place] == 0) {
      return;
    }
    if constexpr (std::is_same_v<T, U>) {
      if (stride == 1) {
        borrow(source, numbers);
        return;
      }
    }
    T* copy = own(source) + row;
    for (index_t i = 0; i < code_.plan.extents[place]; ++i) {
      copy[i * stride] = static_cast<T>(numbers[i]);
    }
  }

  /// Reads all rows' numbers of one source where they lie, interleaved.
  void borrow(Source source, const T* numbers) {
    machine_.sources[static_cast<int>(source)] = numbers;
  }

  /// For the rows below `live`.
  void run(int live);

  /// Writes a row's single numbers.
  void read(int row, T* results) const {
    for (const int id : code_.plan.results) {
      *results++ = machine_.registers[code_.registers[id].offset * lanes_ + row];
    }
  }

  /// An entry of the plan's array result.
  T output(int row, index_t index) const { return output_.data()[index * rows() + row]; }

 private:
  T* own(Source source) {
    const int place = static_cast<int>(source);
    if (copies_[place].data() == nullptr) {
      copies_[place] = cleared(code_.plan.extents[place] * machine_.rows_of(source));
    }
    machine_.sources[place] = copies_[place].data();
    return copies_[place].data();
  }

  Array<T, 1> cleared(index_t count) const;
  void run_pass(const Code::Pass& pass);
  void run_range(const Machine<T>& machine, const Code::Pass& pass, index_t begin, index_t end);
  void scan(int id);

  const CpuBackend& cpu_;
  const Code& code_;
  int lanes_;
  Machine<T> machine_{};
  Array<T, 1> registers_;
  Array<T, 1> output_;
  std::array<Array<T, 1>, kSources> copies_;
};

}  // namespace zono::optimize
