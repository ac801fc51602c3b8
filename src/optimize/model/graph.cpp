#include "optimize/model/graph.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

namespace zono::optimize {
namespace {

bool are_literals(Value a, Value b) {
  return a.node().op == Op::kLiteral && b.node().op == Op::kLiteral;
}

/// Puts the operands in one order, so that both orders give one node.
Value commuting(Op op, Value a, Value b) {
  return a.id < b.id ? elementwise(op, {a, b}) : elementwise(op, {b, a});
}

Value in_memory(Value array, index_t length) {
  if (array.node().is_in_memory() && array.node().size == length) {
    return array;
  }
  return array.graph->add({Op::kBuffer, length, {array.id}, {length}});
}

/// Consecutive entries, if they can be had without storing the array.
std::optional<Value> slice(Value array, index_t offset, index_t size) {
  Node node = array.node();
  if (offset == 0 && size == node.size) {
    return array;
  }
  if (node.op == Op::kLoad) {
    return array.graph->load(static_cast<Source>(node.integers[0]), node.integers[1] + offset,
                             size);
  }
  if (node.op == Op::kBuffer) {
    for (int piece = 0; offset >= 0; offset -= node.integers[piece++]) {
      const bool is_whole = offset == 0 && node.integers[piece] == size;
      if (is_whole || (array.operand(piece).is_scalar() && offset + size <= node.integers[piece])) {
        return array.operand(piece);
      }
    }
  }
  if (node.is_window()) {
    Window window = Window::of(node.integers);
    if (window.columns == 1 && window.weights.row == 0 && node.operands.size() == 2) {
      window.first += offset * window.entries.row;
      const Value entries = array.operand(0);
      const Value weights = array.operand(1);
      return fold(node.op, {entries, weights}, {entries.node().size, weights.node().size}, size,
                  window);
    }
  }
  return std::nullopt;
}

}  // namespace

Window Window::of(const std::vector<index_t>& integers) {
  return {integers[0],
          integers[1],
          integers[2],
          {integers[3], integers[4], integers[5]},
          {integers[6], integers[7], integers[8]}};
}

bool Node::operator<(const Node& other) const {
  return std::tie(op, size, operands, integers) <
         std::tie(other.op, other.size, other.operands, other.integers);
}

double Node::literal() const { return std::bit_cast<double>(integers[0]); }

int Node::gathered_operands() const {
  if (is_window()) {
    return static_cast<int>(operands.size());
  }
  return op >= Op::kScan && op <= Op::kSearch ? 1 : 0;
}

const Node& Value::node() const { return (*graph)[id]; }
std::uint64_t Value::parameters() const { return graph->parameters_of(id); }
Value Value::number(double number) const { return graph->literal(number); }

Value Graph::add(Node node) {
  const auto [entry, is_new] = ids_.try_emplace(node, size());
  if (is_new) {
    std::uint64_t parameters = 0;
    if (node.op == Op::kLoad && static_cast<Source>(node.integers[0]) == Source::kParameters) {
      const index_t place = std::min<index_t>(node.integers[1], 63);
      parameters = (node.size == 1 ? std::uint64_t{1} : ~std::uint64_t{0}) << place;
    }
    for (const int operand : node.operands) {
      parameters |= parameters_[operand];
    }
    parameters_.push_back(parameters);
    nodes_.push_back(std::move(node));
  }
  return {this, entry->second};
}

Value Graph::literal(double number) {
  return add({Op::kLiteral, 1, {}, {std::bit_cast<index_t>(number)}});
}

Value Graph::load(Source source, index_t offset, index_t size) {
  return add({Op::kLoad, size, {}, {static_cast<index_t>(source), offset}});
}

std::vector<bool> Graph::needed_by(const std::vector<Value>& results) const {
  std::vector<bool> is_needed(nodes_.size());
  for (const Value result : results) {
    is_needed[result.id] = true;
  }
  for (int id = size() - 1; id >= 0; --id) {
    for (const int operand : nodes_[id].operands) {
      is_needed[operand] = is_needed[operand] || is_needed[id];
    }
  }
  return is_needed;
}

Value elementwise(Op op, const std::vector<Value>& operands, std::vector<index_t> integers) {
  Node node = {op, 1, {}, std::move(integers)};
  for (const Value operand : operands) {
    node.size = std::max(node.size, operand.node().size);
    node.operands.push_back(operand.id);
  }
  return operands[0].graph->add(std::move(node));
}

Value operator+(Value a, Value b) {
  if (are_literals(a, b)) {
    return a.number(a.node().literal() + b.node().literal());
  }
  return commuting(Op::kAdd, a, b);
}

Value operator-(Value a, Value b) { return elementwise(Op::kSubtract, {a, b}); }

Value operator*(Value a, Value b) {
  if (are_literals(a, b)) {
    return a.number(a.node().literal() * b.node().literal());
  }
  if (a.is(1) || b.is(1)) {
    return a.is(1) ? b : a;
  }
  return commuting(Op::kMultiply, a, b);
}

Value operator/(Value a, Value b) { return elementwise(Op::kDivide, {a, b}); }

Value guarded_product(Value a, Value b) {
  if (a.is(0) || b.is(0)) {
    return a.number(0);
  }
  const bool is_plain = a.node().op == Op::kLiteral || b.node().op == Op::kLiteral;
  return is_plain ? a * b : commuting(Op::kGuardedProduct, a, b);
}

Value concatenation(const std::vector<Value>& pieces, const std::vector<index_t>& lengths) {
  Node node = {Op::kBuffer, std::reduce(lengths.begin(), lengths.end())};
  for (std::size_t k = 0; k < pieces.size(); ++k) {
    if (k > 0 && pieces[k].is_scalar() && pieces[k].id == pieces[k - 1].id) {
      node.integers.back() += lengths[k];
    } else {
      node.operands.push_back(pieces[k].id);
      node.integers.push_back(lengths[k]);
    }
  }
  return node.operands.size() == 1 ? pieces[0] : pieces[0].graph->add(std::move(node));
}

Value view(Value array, index_t length, const std::vector<index_t>& layout) {
  if (array.is_scalar()) {
    return array;
  }
  index_t size = 1;
  bool is_contiguous = true;
  for (auto axis = std::ssize(layout) - 2; axis > 0; axis -= 2) {
    is_contiguous = is_contiguous && (layout[axis] == 1 || layout[axis + 1] == size);
    size *= layout[axis];
  }
  if (const std::optional<Value> part =
          is_contiguous ? slice(array, layout[0], size) : std::nullopt) {
    return *part;
  }
  return array.graph->add({Op::kView, size, {in_memory(array, length).id}, layout});
}

Value lookup(Op op, Value array, index_t length, Value keys) {
  return array.graph->add({op, keys.node().size, {in_memory(array, length).id, keys.id}});
}

Value scan(Value array, index_t length, index_t terms, index_t stride) {
  return array.graph->add({Op::kScan, length, {in_memory(array, length).id}, {terms, stride}});
}

Value fold(Op op, const std::vector<Value>& operands, const std::vector<index_t>& lengths,
           index_t size, const Window& window) {
  const auto& [columns, terms, first, entries, weights] = window;
  Node node = {op, size};
  node.integers = {columns,      terms,       first,          entries.row, entries.column,
                   entries.term, weights.row, weights.column, weights.term};
  for (std::size_t k = 0; k < operands.size(); ++k) {
    node.operands.push_back(in_memory(operands[k], lengths[k]).id);
  }
  return operands[0].graph->add(std::move(node));
}

Value sum_of_products(Value a, Value b, index_t length) {
  if (a.is_scalar() && b.is_scalar()) {
    return static_cast<double>(length) * (a * b);
  }
  if (a.is_scalar() || (!b.is_scalar() && b.id < a.id)) {
    std::swap(a, b);
  }
  const Value one = a.number(1);
  const Value sum = a.graph->add({Op::kSum, 1, {a.id, b.is_scalar() ? one.id : b.id}, {length}});
  return b.is_scalar() ? b * sum : sum;
}

}  // namespace zono::optimize
