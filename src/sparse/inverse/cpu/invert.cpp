// The tiles of the inverse on the host.

#include <algorithm>
#include <array>

#include "core/math/integers.hpp"
#include "sparse/factor/cpu/tasks.hpp"
#include "sparse/inverse/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/inverse/cpu/invert.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::sparse::HWY_NAMESPACE {
namespace {

#include "sparse/factor/cpu/block_inl.hpp"

void load(const Operand& operand, Block& block) {
  if (!operand.is_transposed) {
    load(operand.data, operand.stride, operand.rows, operand.columns, block);
    return;
  }
  const Tag tag;
  for (int c = 0; c < operand.columns; ++c) {
    hn::Store(hn::Zero(tag), tag, block.column(c) + (operand.rows - 1) / kLanes * kLanes);
  }
  for (int r = 0; r < operand.rows; ++r) {
    const double* row = operand.data + r * operand.stride;
    prefetch_later_column(row, operand.stride, operand.columns);
    for (int c = 0; c < operand.columns; ++c) {
      block.column(c)[r] = row[c];
    }
  }
}

class Accumulator {
 public:
  Accumulator(const Front& front, std::uint32_t* counters) : front_(front), counters_(counters) {}

  void start(int rows, int columns, const Operand* transposed) {
    rows_ = rows;
    columns_ = columns;
    clear(sums_, rows, 0, columns);
    if (transposed != nullptr) {
      load(transposed->transposed(), sums_);
    }
  }

  void subtract(const Operand& a, const Operand& b) {
    load(a, left_);
    load(b, right_);
    Product{left_, right_, a.columns, sums_}.subtract(rows_, 0, columns_);
  }

  void finish(const Operand& b, double* to, index_t stride) {
    load(b, right_);
    for (int c = 0; c < columns_; ++c) {
      std::transform(right_.column(c), right_.column(c) + columns_, right_.column(c),
                     std::negate());
    }
    clear(left_, rows_, 0, columns_);
    Product{sums_, right_, columns_, left_}.subtract(rows_, 0, columns_);
    store(left_, rows_, columns_, to, stride);
  }

  void await(int row, int count) const { counter(row).await(count); }
  void publish(int row, int count) const { counter(row).publish(count); }

 private:
  HostCounter counter(int row) const { return {front_, counters_, front_.counters + row}; }

  const Front& front_;
  std::uint32_t* counters_;
  int rows_ = 0;
  int columns_ = 0;
  Block sums_;
  Block left_;
  Block right_;
};

void invert(const Inversion& step, index_t index, index_t member) {
  const Front& front = step.sweep.fronts[step.sweep.task(index).front];
  Accumulator sums(front, step.sweep.counters.of(member));
  invert_task(sums, step, front, member, index);
}

}  // namespace
}  // namespace zono::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::sparse {

HWY_EXPORT(invert);

void run(const CpuBackend& cpu, const Inversion& step, index_t begin, index_t end) {
  run_in_order(cpu, step.sweep, begin, end, step.sweep.members, [&](index_t task, index_t member) {
    HWY_DYNAMIC_DISPATCH(invert)(step, task, member);
  });
}

}  // namespace zono::sparse
#endif
