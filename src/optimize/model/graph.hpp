#pragma once

// A model as a graph of operations on flat arrays. An array of one number stands for that number
// repeated, so operations that are not elementwise are told the lengths of their operands.

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "zono/types.hpp"

namespace zono::optimize {

/// The arrays that a graph reads. All rows have the same `kConstants` and `kShared`.
enum class Source : std::uint8_t {
  kConstants,
  kShared,
  kParameters,
  kOwn,
  kKnown,
  kY,
  kSigma,
  kBuffer
};

constexpr int kSources = 8;

/// Truth is 1 and falsehood 0. The comments list a node's operands, and after a colon its integers.
enum class Op : std::uint8_t {
  kLiteral,  ///< : the bits of a double

  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kGuardedProduct,  ///< 0 if either factor is.
  kReciprocal,
  kAbsolute,
  kMinimum,
  kMaximum,
  kLess,
  kLessEqual,
  kEqual,
  kWhere,
  kFloor,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kCall,  ///< : a place in `library()`

  // These lie in memory.
  kLoad,    ///< : source, offset
  kBuffer,  ///< pieces : their lengths
  kScan,    ///< array : the number of terms of each running sum, and their stride

  // These read their first operand from memory, and windows their second too.
  kView,    ///< array : offset, then the extent and stride of each axis
  kTake,    ///< array, indices
  kSearch,  ///< sorted array, values. The interval in which each lies, or the nearest.
  kWindowSum,
  kWindowMinimum,
  kWindowMaximum,

  kSum  ///< a, b : length. The sum of all products.
};

/// Result (row, column) folds `terms` entries of an array, perhaps each times a weight. Entries
/// outside the array are left out. This covers reductions, matrix products and convolutions.
struct Window {
  struct Strides {
    index_t row;
    index_t column;
    index_t term;
  };

  index_t columns;
  index_t terms;
  index_t first;
  Strides entries;
  Strides weights;

  static Window of(const std::vector<index_t>& integers);
};

struct Node {
  Op op;
  index_t size;
  std::vector<int> operands{};
  std::vector<index_t> integers{};

  bool operator<(const Node& other) const;

  double literal() const;
  bool is_in_memory() const { return op >= Op::kLoad && op <= Op::kScan; }
  bool is_window() const { return op >= Op::kWindowSum && op <= Op::kWindowMaximum; }

  /// How many of the first operands it reads at other places than its own.
  int gathered_operands() const;
};

class Graph;

struct Value {
  Graph* graph = nullptr;
  int id = 0;

  const Node& node() const;
  Value operand(int place) const { return {graph, node().operands[place]}; }
  bool is_scalar() const { return node().size == 1; }
  bool is(double number) const { return node().op == Op::kLiteral && node().literal() == number; }

  /// A bit for each parameter on which it depends. The last bit stands for all from there on.
  std::uint64_t parameters() const;

  /// A literal in the same graph.
  Value number(double number) const;
};

/// Equal nodes are made once. Operands come before their users.
class Graph {
 public:
  Value add(Node node);
  Value literal(double number);
  Value load(Source source, index_t offset, index_t size);

  const Node& operator[](int id) const { return nodes_[id]; }
  int size() const { return static_cast<int>(nodes_.size()); }
  std::uint64_t parameters_of(int id) const { return parameters_[id]; }

  /// For each node, whether any of these depends on it.
  std::vector<bool> needed_by(const std::vector<Value>& results) const;

 private:
  std::deque<Node> nodes_;
  std::vector<std::uint64_t> parameters_;
  std::map<Node, int> ids_;
};

Value elementwise(Op op, const std::vector<Value>& operands, std::vector<index_t> integers = {});

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
inline Value operator+(double a, Value b) { return b.number(a) + b; }
inline Value operator-(double a, Value b) { return b.number(a) - b; }
inline Value operator*(double a, Value b) { return b.number(a) * b; }
inline Value operator-(Value a) { return -1 * a; }

inline Value reciprocal(Value a) { return elementwise(Op::kReciprocal, {a}); }
inline Value absolute(Value a) { return elementwise(Op::kAbsolute, {a}); }
inline Value square_root(Value a) { return elementwise(Op::kSqrt, {a}); }
inline Value less(Value a, Value b) { return elementwise(Op::kLess, {a, b}); }
inline Value equal(Value a, Value b) { return elementwise(Op::kEqual, {a, b}); }
inline Value where(Value is, Value a, Value b) { return elementwise(Op::kWhere, {is, a, b}); }

/// A product in which 0 times anything is 0.
Value guarded_product(Value a, Value b);

Value concatenation(const std::vector<Value>& pieces, const std::vector<index_t>& lengths);

/// `layout` holds the integers of `Op::kView`.
Value view(Value array, index_t length, const std::vector<index_t>& layout);

/// For `kTake` and `kSearch`.
Value lookup(Op op, Value array, index_t length, Value keys);

Value scan(Value array, index_t length, index_t terms, index_t stride);

/// The operands are the array and perhaps the weights.
Value fold(Op op, const std::vector<Value>& operands, const std::vector<index_t>& lengths,
           index_t size, const Window& window);

Value sum_of_products(Value a, Value b, index_t length);

}  // namespace zono::optimize
