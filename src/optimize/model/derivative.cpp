#include "optimize/model/derivative.hpp"

#include <algorithm>
#include <cmath>

#include "optimize/model/functions.hpp"

namespace zono::optimize {
namespace {

class Differentiator {
 public:
  Differentiator(const std::vector<Value>& results, Value variable, bool is_guarded)
      : is_guarded_(is_guarded),
        zero_{variable.number(0), variable.number(0)},
        one_(variable.number(1)) {
    Graph* graph = variable.graph;
    const std::vector<bool> is_needed = graph->needed_by(results);
    tangents_.assign(is_needed.size(), zero_);
    tangents_[variable.id] = {one_, one_};
    const auto moves = [&](int id) { return !tangents_[id].is_zero(); };
    for (int id = variable.id + 1; id < std::ssize(is_needed); ++id) {
      if (is_needed[id] && std::ranges::any_of((*graph)[id].operands, moves)) {
        tangents_[id] = derive({graph, id});
      }
    }
  }

  const Tangent& of(Value value) const { return tangents_[value.id]; }

 private:
  Value times(Value a, Value b) const { return is_guarded_ ? guarded_product(a, b) : a * b; }
  Value whole(const Tangent& tangent) const { return times(tangent.factor, tangent.array); }

  Tangent scaled(const Tangent& tangent, Value by) const {
    if (tangent.is_zero()) {
      return zero_;
    }
    return by.is_scalar() ? Tangent{times(tangent.factor, by), tangent.array}
                          : Tangent{tangent.factor, times(tangent.array, by)};
  }

  Tangent negated(const Tangent& tangent) const { return scaled(tangent, one_.number(-1)); }
  Tangent plain(Value value) const { return scaled({one_, one_}, value); }

  Tangent sum(const Tangent& a, const Tangent& b) const {
    if (a.is_zero() || b.is_zero()) {
      return a.is_zero() ? b : a;
    }
    if (a.array.id == b.array.id) {
      return {a.factor + b.factor, a.array};
    }
    return a.factor.id == b.factor.id ? Tangent{a.factor, a.array + b.array}
                                      : plain(whole(a) + whole(b));
  }

  Tangent chosen(Value condition, const Tangent& a, const Tangent& b) const {
    if (a.is_zero() || b.is_zero()) {
      return scaled(plain(where(condition, a.array, b.array)), (a.is_zero() ? b : a).factor);
    }
    return plain(where(condition, whole(a), whole(b)));
  }

  /// Of a function that is linear in one operand.
  template <class Function>
  Tangent through(Value operand, const Function& function) const {
    const Tangent& tangent = of(operand);
    return tangent.is_zero() ? zero_ : scaled(plain(function(tangent.array)), tangent.factor);
  }

  Tangent derive(Value y) const {
    const Value a = y.operand(0);
    const Value b = y.operand(y.node().operands.size() > 1 ? 1 : 0);
    switch (y.node().op) {
      case Op::kAdd:
        return sum(of(a), of(b));
      case Op::kSubtract:
        return sum(of(a), negated(of(b)));
      case Op::kMultiply:
      case Op::kGuardedProduct:
        return sum(scaled(of(a), b), scaled(of(b), a));
      case Op::kDivide:
        return scaled(sum(of(a), negated(scaled(of(b), y))), reciprocal(b));
      case Op::kReciprocal:
        return negated(scaled(scaled(of(a), y), y));
      case Op::kAbsolute:
        return chosen(less(a, a.number(0)), negated(of(a)), of(a));
      case Op::kMinimum:
      case Op::kMaximum:
        return extreme(y, a, b);
      case Op::kWhere:
        return of(b).is_zero() && of(y.operand(2)).is_zero() ? zero_
                                                             : chosen(a, of(b), of(y.operand(2)));
      case Op::kSqrt:
        return scaled(scaled(of(a), reciprocal(y)), a.number(0.5));
      case Op::kExp:
        return scaled(of(a), y);
      case Op::kLog:
        return scaled(of(a), reciprocal(a));
      case Op::kSin:
        return scaled(of(a), elementwise(Op::kCos, {a}));
      case Op::kCos:
        return negated(scaled(of(a), elementwise(Op::kSin, {a})));
      case Op::kCall:
        return called(y);
      default:
        return derive_array(y, a, b);
    }
  }

  /// In a tie, an operand that depends on the parameters wins over one that does not.
  Tangent extreme(Value y, Value a, Value b) const {
    return a.parameters() != 0 ? chosen(equal(y, a), of(a), of(b))
                               : chosen(equal(y, b), of(b), of(a));
  }

  Tangent called(Value y) const {
    Tangent total = zero_;
    for (int place = 0; place < std::ssize(y.node().operands); ++place) {
      if (const Tangent& inner = of(y.operand(place)); !inner.is_zero()) {
        total = sum(total, scaled(inner, library()[y.node().integers[0]].slope(y, place)));
      }
    }
    return total;
  }

  Tangent derive_array(Value y, Value a, Value b) const {
    const std::vector<index_t>& integers = y.node().integers;
    const index_t length = a.node().size;
    switch (y.node().op) {
      case Op::kBuffer:
        return buffered(y);
      case Op::kScan:
        return through(a, [&](Value v) { return scan(v, length, integers[0], integers[1]); });
      case Op::kView:
        return through(a, [&](Value v) { return view(v, length, integers); });
      case Op::kTake:
        return through(a, [&](Value v) { return lookup(Op::kTake, v, length, b); });
      case Op::kSum:
        return sum(through(a, [&](Value v) { return sum_of_products(v, b, integers[0]); }),
                   through(b, [&](Value v) { return sum_of_products(a, v, integers[0]); }));
      case Op::kWindowSum:
        return y.node().operands.size() == 1
                   ? through(a, [&](Value v) { return window_sum(y, {v}); })
                   : sum(through(a, [&](Value v) { return window_sum(y, {v, b}); }),
                         through(b, [&](Value v) { return window_sum(y, {a, v}); }));
      case Op::kWindowMinimum:
      case Op::kWindowMaximum:
        return window_extreme(y, a);
      default:
        return zero_;
    }
  }

  Tangent buffered(Value y) const {
    const int count = static_cast<int>(y.node().operands.size());
    if (count == 1) {
      return of(y.operand(0));
    }
    std::vector<Value> pieces(count);
    for (int piece = 0; piece < count; ++piece) {
      pieces[piece] = whole(of(y.operand(piece)));
    }
    return plain(concatenation(pieces, y.node().integers));
  }

  /// Over the window of y. A slope that is not finite would spoil its neighbours.
  Value window_sum(Value y, std::vector<Value> operands) const {
    std::vector<index_t> lengths;
    for (int k = 0; k < std::ssize(operands); ++k) {
      lengths.push_back(y.operand(k).node().size);
      if (is_guarded_ && operands[k].id != y.operand(k).id) {
        operands[k] = Tangent{one_, operands[k]}.finite();
      }
    }
    return fold(Op::kWindowSum, operands, lengths, y.node().size, Window::of(y.node().integers));
  }

  /// The mean over the entries that attain the extreme.
  Tangent window_extreme(Value y, Value a) const {
    const Window window = Window::of(y.node().integers);
    const index_t size = y.node().size;
    const index_t columns = window.columns;
    const Value attains =
        equal(a, view(y, size, {0, size / columns, columns, window.terms, 0, columns, 1}));
    return through(a, [&](Value v) {
      return window_sum(y, {where(attains, v, v.number(0))}) / window_sum(y, {attains});
    });
  }

  bool is_guarded_;
  Tangent zero_;
  Value one_;
  std::vector<Tangent> tangents_;
};

}  // namespace

Value Tangent::finite() const {
  const Value product = guarded_product(factor, array);
  if (product.node().op == Op::kLiteral) {
    return product;
  }
  return where(less(absolute(product), product.number(INFINITY)), product, product.number(0));
}

std::vector<Tangent> differentiate(const std::vector<Value>& results, Value variable,
                                   bool is_guarded) {
  const Differentiator differentiator(results, variable, is_guarded);
  std::vector<Tangent> tangents(results.size());
  std::ranges::transform(results, tangents.begin(),
                         [&](Value result) { return differentiator.of(result); });
  return tangents;
}

}  // namespace zono::optimize
