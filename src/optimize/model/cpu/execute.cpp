// The interpreter's instructions, with vectors.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/math/integers.hpp"
#include "core/parallel/vectorised.hpp"
#include "optimize/model/cpu/code.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimize/model/cpu/execute.cpp"
#include <hwy/foreach_target.h>
// Only after that.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace zono::optimize::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Subnormal results become 0 while it lives. Only x86 is slow with them.
class Flushing {
 public:
#if HWY_ARCH_X86
  explicit Flushing(bool is_on) { _mm_setcsr(is_on ? before_ | _MM_FLUSH_ZERO_ON : before_); }
  ~Flushing() { _mm_setcsr(before_); }
  Flushing(const Flushing&) = delete;
  Flushing& operator=(const Flushing&) = delete;

 private:
  unsigned before_ = _mm_getcsr();
#else
  explicit Flushing(bool /*is_on*/) {}
#endif
};

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

template <Real T>
class Tile {
 public:
  Tile(const Machine<T>& machine, index_t first, int count)
      : machine_(machine),
        first_(first),
        count_(count),
        vectors_(machine.rows == 1 ? ceil_div(count, kLanes) : count) {}

  HWY_INLINE void execute(const Instruction& step) const {
    const D d;
    const V zero = hn::Zero(d);
    const V one = hn::Set(d, 1);
    switch (step.node->op) {
      case Op::kLiteral:
        return hn::StoreU(hn::Set(d, static_cast<T>(step.node->literal())), d, at(step.out));
      case Op::kAdd:
        return map(step, [](V a, V b, V) HWY_ATTR { return hn::Add(a, b); });
      case Op::kSubtract:
        return map(step, [](V a, V b, V) HWY_ATTR { return hn::Sub(a, b); });
      case Op::kMultiply:
        return map(step, [](V a, V b, V) HWY_ATTR { return hn::Mul(a, b); });
      case Op::kDivide:
        return map(step, [](V a, V b, V) HWY_ATTR { return hn::Div(a, b); });
      case Op::kGuardedProduct:
        return map(step, [=](V a, V b, V) HWY_ATTR {
          return hn::IfThenZeroElse(hn::Or(hn::Eq(a, zero), hn::Eq(b, zero)), hn::Mul(a, b));
        });
      case Op::kReciprocal:
        return map(step, [=](V a, V, V) HWY_ATTR { return hn::Div(one, a); });
      case Op::kAbsolute:
        return map(step, [](V a, V, V) HWY_ATTR { return hn::Abs(a); });
      case Op::kMinimum:
        return map(step, [](V a, V b, V) HWY_ATTR { return minimum(a, b); });
      case Op::kMaximum:
        return map(step, [](V a, V b, V) HWY_ATTR { return maximum(a, b); });
      case Op::kLess:
        return map(step,
                   [=](V a, V b, V) HWY_ATTR { return hn::IfThenElseZero(hn::Lt(a, b), one); });
      case Op::kLessEqual:
        return map(step,
                   [=](V a, V b, V) HWY_ATTR { return hn::IfThenElseZero(hn::Le(a, b), one); });
      case Op::kEqual:
        return map(step,
                   [=](V a, V b, V) HWY_ATTR { return hn::IfThenElseZero(hn::Eq(a, b), one); });
      case Op::kWhere:
        return map(step,
                   [=](V a, V b, V c) HWY_ATTR { return hn::IfThenElse(hn::Eq(a, zero), c, b); });
      case Op::kFloor:
        return map(step, [](V a, V, V) HWY_ATTR { return hn::Floor(a); });
      case Op::kSqrt:
        return map(step, [](V a, V, V) HWY_ATTR { return hn::Sqrt(a); });
      case Op::kExp:
        return map(step, [](V a, V, V) HWY_ATTR { return exponential(a); });
      case Op::kLog:
        return map(step, [](V a, V, V) HWY_ATTR { return logarithm(a); });
      case Op::kSin:
        return map(step, [](V a, V, V) HWY_ATTR { return circular<true>(a); });
      case Op::kCos:
        return map(step, [](V a, V, V) HWY_ATTR { return circular<false>(a); });
      case Op::kCall:
        return call(step);
      case Op::kSum:
        return sum(step);
      default:
        return read(step);
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  static constexpr int kLanes = hn::MaxLanes(D());
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  T* at(Register place) const { return machine_.registers + place.offset * kLanes; }

  /// Where a register has its number for an entry and a row.
  static int number(Register place, int index) { return place.step == 0 ? index % kLanes : index; }

  template <class Function>
  HWY_INLINE void map(const Instruction& step, const Function& function) const {
    const D d;
    const T* a = at(step.in[0]);
    const T* b = at(step.in[1]);
    const T* c = at(step.in[2]);
    const int a_step = step.in[0].step * kLanes;
    const int b_step = step.in[1].step * kLanes;
    const int c_step = step.in[2].step * kLanes;
    T* const end = at(step.out) + vectors_ * kLanes;
    for (T* out = at(step.out); out < end; out += kLanes, a += a_step, b += b_step, c += c_step) {
      hn::StoreU(function(hn::LoadU(d, a), hn::LoadU(d, b), hn::LoadU(d, c)), d, out);
    }
  }

  // Highway's functions hold within a range, and know nothing of infinity and NaN.

  static HWY_INLINE V exponential(V a) {
    const V overflowing = hn::Set(D(), sizeof(T) == 4 ? 89 : 710);
    return hn::IfThenElse(hn::IsNaN(a), a, hn::Exp(D(), hn::Min(a, overflowing)));
  }

  static HWY_INLINE V logarithm(V a) {
    const D d;
    const V infinity = hn::Set(d, kInfinity);
    const V beyond = hn::IfThenElse(hn::Eq(a, infinity), a, hn::NaN(d));
    const V odd = hn::IfThenElse(hn::Eq(a, hn::Zero(d)), hn::Neg(infinity), beyond);
    return hn::IfThenElse(hn::And(hn::Gt(a, hn::Zero(d)), hn::Lt(a, infinity)), hn::Log(d, a), odd);
  }

  template <bool kIsSine>
  static HWY_INLINE V circular(V a) {
    const D d;
    const auto is_near = hn::Lt(hn::Abs(a), hn::Set(d, 1000));
    const V near = kIsSine ? hn::Sin(d, a) : hn::Cos(d, a);
    if (hn::AllTrue(d, is_near)) {
      return near;
    }
    T far[kLanes];
    hn::StoreU(a, d, far);
    for (T& angle : far) {
      angle = kIsSine ? std::sin(angle) : std::cos(angle);
    }
    return hn::IfThenElse(is_near, near, hn::LoadU(d, far));
  }

  /// Calls `function(index, row)` for the numbers of a register that are in use.
  template <class Function>
  HWY_INLINE void each_number(const Instruction& step, const Function& function) const {
    T* out = at(step.out);
    for (int entry = 0; entry < count_; ++entry) {
      for (int row = 0; row < machine_.live; ++row) {
        out[entry * machine_.rows + row] = function(entry * machine_.rows + row, row);
      }
    }
  }

  /// Along one row, a single number must fill its vector.
  void spread(const Instruction& step) const {
    if (machine_.rows == 1 && step.out.step == 0) {
      hn::StoreU(hn::Set(D(), *at(step.out)), D(), at(step.out));
    }
  }

  HWY_NOINLINE void call(const Instruction& step) const {
    const LibraryFunction& function = library()[step.node->integers[0]];
    const int arity = static_cast<int>(step.node->operands.size());
    each_number(step, [&](int index, int /*row*/) HWY_ATTR {
      Arguments<T> arguments{};
      for (int k = 0; k < arity; ++k) {
        arguments[k] = at(step.in[k])[number(step.in[k], index)];
      }
      if constexpr (sizeof(T) == 4) {
        return function.of_floats(arguments);
      } else {
        return function.of_doubles(arguments);
      }
    });
    spread(step);
  }

  HWY_INLINE void sum(const Instruction& step) const {
    const D d;
    const T* a = at(step.in[0]);
    const T* b = at(step.in[1]);
    const int b_step = step.in[1].step * kLanes;
    const int whole = machine_.rows == 1 ? count_ / kLanes : count_;
    V even = hn::Zero(d);
    V odd = hn::Zero(d);
    int k = 0;
    for (; k + 1 < whole; k += 2, a += 2 * kLanes, b += 2 * b_step) {
      even = hn::MulAdd(hn::LoadU(d, a), hn::LoadU(d, b), even);
      odd = hn::MulAdd(hn::LoadU(d, a + kLanes), hn::LoadU(d, b + b_step), odd);
    }
    for (; k < vectors_; ++k, a += kLanes, b += b_step) {
      const auto is_used = hn::FirstN(d, k < whole ? kLanes : count_ % kLanes);
      even = hn::IfThenElse(is_used, hn::MulAdd(hn::LoadU(d, a), hn::LoadU(d, b), even), even);
    }
    hn::StoreU(hn::Add(hn::LoadU(d, at(step.out)), hn::Add(even, odd)), d, at(step.out));
  }

  /// An array in memory.
  struct Entries {
    const T* data;
    int rows;

    T operator()(index_t index, int row) const { return data[index * rows + (rows > 1 ? row : 0)]; }

    template <class Rows>
    HWY_INLINE auto load(Rows d, index_t index) const {
      return rows > 1 ? hn::LoadU(d, data + index * rows) : hn::Set(d, data[index]);
    }
  };

  Entries entries(const Place& place) const {
    const int rows = machine_.rows_of(place.source);
    return {machine_.sources[static_cast<int>(place.source)] + place.offset * rows, rows};
  }

  HWY_NOINLINE void read(const Instruction& step) const {
    const Op op = step.node->op;
    if (op == Op::kTake || op == Op::kSearch) {
      look_up(step);
    } else if (machine_.rows > 1) {
      gather(D(), step);
    } else if (step.node->is_in_memory()) {
      std::copy_n(entries(step.places[0]).data + first_, count_, at(step.out));
    } else {
      gather(hn::CappedTag<T, 1>(), step);
    }
    spread(step);
  }

  void look_up(const Instruction& step) const {
    const Entries table = entries(step.places[0]);
    const index_t last = step.places[0].size - 1;
    const bool is_search = step.node->op == Op::kSearch;
    each_number(step, [&](int index, int row) HWY_ATTR {
      const T key = at(step.in[0])[number(step.in[0], index)];
      if (!is_search) {
        return table(key > 0 ? static_cast<index_t>(std::min<double>(key, last)) : 0, row);
      }
      index_t low = 0;
      for (index_t count = last; count > 1; count -= count / 2) {
        low += table(low + count / 2, row) <= key ? count / 2 : 0;
      }
      return static_cast<T>(low);
    });
  }

  /// One entry at a time, for all rows.
  template <class Rows>
  void gather(Rows d, const Instruction& step) const {
    const Node& node = *step.node;
    if (node.is_window()) {
      return fold(d, step);
    }
    const Entries array = entries(step.places[0]);
    T* out = at(step.out);
    for (index_t i = first_; i < first_ + count_; ++i, out += hn::Lanes(d)) {
      hn::StoreU(array.load(d, node.op == Op::kView ? viewed_index(node, i) : i), d, out);
    }
  }

  static index_t viewed_index(const Node& node, index_t index) {
    index_t result = node.integers[0];
    for (auto axis = std::ssize(node.integers) - 2; axis > 1; axis -= 2) {
      result += index % node.integers[axis] * node.integers[axis + 1];
      index /= node.integers[axis];
    }
    return node.integers.size() > 1 ? result + index * node.integers[2] : result;
  }

  template <class Rows>
  void fold(Rows d, const Instruction& step) const {
    const Op op = step.node->op;
    const Window window = Window::of(step.node->integers);
    const bool is_weighted = step.node->operands.size() == 2;
    const Entries array = entries(step.places[0]);
    const Entries weights = is_weighted ? entries(step.places[1]) : array;
    const auto length = static_cast<std::uint64_t>(step.places[0].size);
    const T extreme = op == Op::kWindowMinimum ? kInfinity : -kInfinity;
    T* out = at(step.out);
    for (index_t i = first_; i < first_ + count_; ++i, out += hn::Lanes(d)) {
      const index_t row = i / window.columns;
      const index_t column = i % window.columns;
      index_t entry = window.first + row * window.entries.row + column * window.entries.column;
      index_t weight = row * window.weights.row + column * window.weights.column;
      auto total = hn::Set(d, op == Op::kWindowSum ? 0 : extreme);
      for (index_t k = 0; k < window.terms;
           ++k, entry += window.entries.term, weight += window.weights.term) {
        if (static_cast<std::uint64_t>(entry) >= length) {
          continue;
        }
        const auto term = array.load(d, entry);
        if (is_weighted) {
          total = hn::MulAdd(term, weights.load(d, weight), total);
        } else if (op == Op::kWindowSum) {
          total = hn::Add(total, term);
        } else {
          total = op == Op::kWindowMinimum ? minimum(total, term) : maximum(total, term);
        }
      }
      hn::StoreU(total, d, out);
    }
  }

  const Machine<T>& machine_;
  index_t first_;
  int count_;
  int vectors_;
};

template <Real T>
void execute_tile(const Machine<T>& machine, const std::vector<Instruction>& instructions,
                  index_t first, int count) {
  const Flushing flushing(machine.flushes);
  const Tile<T> tile(machine, first, count);
  for (const Instruction& instruction : instructions) {
    tile.execute(instruction);
  }
}

ZONO_INSTANTIATE_VECTORISED(execute_tile);

int count_lanes() { return hn::MaxLanes(hn::ScalableTag<float>()); }

}  // namespace
}  // namespace zono::optimize::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::optimize {
namespace {

ZONO_DISPATCH_VECTORISED(execute_tile)
HWY_EXPORT(count_lanes);

}  // namespace

template <Real T>
int vector_lanes() {
  return std::max(HWY_DYNAMIC_DISPATCH(count_lanes)() * 4 / static_cast<int>(sizeof(T)), 1);
}

template <Real T>
void execute(const Machine<T>& machine, const std::vector<Instruction>& instructions, index_t first,
             int count) {
  execute_tile<T>(machine, instructions, first, count);
}

template int vector_lanes<float>();
template int vector_lanes<double>();
template decltype(execute<float>) execute<float>;
template decltype(execute<double>) execute<double>;

}  // namespace zono::optimize
#endif
