#include "optimize/model/printer.hpp"

#include <array>
#include <cmath>
#include <ios>
#include <limits>
#include <map>

#include "core/runtime/text.hpp"
#include "optimize/model/functions.hpp"

namespace zono::optimize {
namespace {

constexpr std::array<const char*, kSources> kSourceNames = {
    "constants", "shared", "parameters", "own", "known", "y", "sigma", "buffer"};

/// $0, $1 and $2 stand for the operands. As in NumPy, a minimum or maximum with NaN is NaN.
const std::map<Op, std::string>& formulas() {
  static const std::map<Op, std::string> by_op = {
      {Op::kAdd, "$0 + $1"},
      {Op::kSubtract, "$0 - $1"},
      {Op::kMultiply, "$0 * $1"},
      {Op::kDivide, "$0 / $1"},
      {Op::kGuardedProduct, "$0 == 0 || $1 == 0 ? 0 : $0 * $1"},
      {Op::kReciprocal, "zono_reciprocal($0)"},
      {Op::kAbsolute, "fabs($0)"},
      {Op::kMinimum, "$0 < $1 || $0 != $0 ? $0 : $1"},
      {Op::kMaximum, "$0 > $1 || $0 != $0 ? $0 : $1"},
      {Op::kLess, "$0 < $1 ? 1 : 0"},
      {Op::kLessEqual, "$0 <= $1 ? 1 : 0"},
      {Op::kEqual, "$0 == $1 ? 1 : 0"},
      {Op::kWhere, "$0 != 0 ? $1 : $2"},
      {Op::kFloor, "floor($0)"},
      {Op::kSqrt, "sqrt($0)"},
      {Op::kExp, "exp($0)"},
      {Op::kLog, "log($0)"},
      {Op::kSin, "sin($0)"},
      {Op::kCos, "cos($0)"}};
  return by_op;
}

std::string formula(Op op, const std::vector<std::string>& operands) {
  std::string text = formulas().at(op);
  for (auto at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    text.replace(at, 2, operands[text[at + 1] - '0']);
  }
  return text;
}

std::string literal(double number) {
  if (std::isnan(number)) {
    return "NAN";
  }
  if (std::isinf(number)) {
    return number < 0 ? "-INFINITY" : "INFINITY";
  }
  return concatenate("(real)", std::hexfloat, number);
}

/// Indices are of type int wherever that holds them.
const char* index_type(index_t size) {
  return size > std::numeric_limits<int>::max() / 2 ? "zono_long" : "int";
}

class Printer {
 public:
  explicit Printer(const Plan& plan) : plan_(plan) {
    for (std::size_t k = 0; k < plan.results.size(); ++k) {
      results_.emplace(plan.results[k], k);
    }
    for (const Phase& phase : plan.phases) {
      print(phase);
    }
  }

  const std::string& text() const { return text_; }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += concatenate(parts..., '\n');
  }

  /// A sum stays in its array. Thousands of variables would take minutes to compile.
  std::string name_of(int id) const {
    const auto sum = sums_.find(id);
    return sum == sums_.end() ? concatenate('v', id) : sum->second;
  }

  void deliver(int id) {
    for (auto [result, end] = results_.equal_range(id); result != end; ++result) {
      line("ZONO_RESULT(", result->second, ", ", name_of(id), ");");
    }
  }

  static std::string entry(const Place& place, const std::string& index) {
    return concatenate(kSourceNames[static_cast<int>(place.source)], "[(",
                       index_type(place.offset + place.size), ')', place.offset, " + ", index, ']');
  }

  std::string read(int id, const std::string& index) const {
    return "(real)" + entry(plan_.places[id], index);
  }

  void print(const Phase& phase) {
    bool has_written = !phase.scans.empty();
    for (const int id : phase.scalars) {
      define(id, "0");
      deliver(id);
    }
    for (const Loop& loop : phase.loops) {
      print(loop);
      has_written = has_written || !loop.stores.empty();
    }
    for (const int id : phase.scans) {
      print_scan(id);
    }
    if (has_written) {
      line("ZONO_SYNC();");
    }
  }

  void print(const Loop& loop) {
    const std::string sums = loop.sums.empty() ? "" : concatenate("sums", loop.sums[0]);
    if (!loop.sums.empty()) {
      line("real ", sums, '[', loop.sums.size(), "];\n{\nreal parts[", loop.sums.size(),
           "] = {0};");
    }
    line("ZONO_EACH(", index_type(loop.size), ", i, ", loop.size, ") {");
    for (const int id : loop.body) {
      define(id, "i");
    }
    for (const auto& [id, offset] : loop.stores) {
      line(offset ? entry({Source::kBuffer, *offset, loop.size}, "i") : "output[i]", " = ",
           name_of(id), ';');
    }
    for (std::size_t k = 0; k < loop.sums.size(); ++k) {
      const std::vector<int>& factors = plan_.nodes[loop.sums[k]].operands;
      line("parts[", k, "] += ", name_of(factors[0]), " * ", name_of(factors[1]), ';');
    }
    line('}');
    if (!loop.sums.empty()) {
      line("ZONO_SUM(parts, ", sums, ");\n}");
    }
    for (std::size_t k = 0; k < loop.sums.size(); ++k) {
      sums_.emplace(loop.sums[k], concatenate(sums, '[', k, ']'));
      deliver(loop.sums[k]);
    }
  }

  void print_scan(int id) {
    const Node& node = plan_.nodes[id];
    const index_t terms = node.integers[0];
    const index_t stride = node.integers[1];
    const char* type = index_type(node.size);
    const std::string at =
        concatenate("(i / ", stride, " * ", terms, " + k) * ", stride, " + i % ", stride);
    line("ZONO_EACH(", type, ", i, ", node.size / terms, ") {\nreal total = 0;");
    line("for (", type, " k = 0; k < ", terms, "; ++k) {");
    line(entry(plan_.places[id], at), " = total += ", read(node.operands[0], at), ";\n}\n}");
  }

  void define(int id, const std::string& index) {
    const Node& node = plan_.nodes[id];
    if (node.is_window()) {
      define_window(id, index);
    } else if (node.op == Op::kSearch) {
      define_search(id);
    } else {
      line("const real ", name_of(id), " = ", expression(id, index), ';');
    }
  }

  std::string expression(int id, const std::string& index) const {
    const Node& node = plan_.nodes[id];
    if (node.is_in_memory()) {
      return read(id, index);
    }
    std::vector<std::string> operands;
    std::string list;
    for (const int operand : node.operands) {
      list += (list.empty() ? "" : ", ") + operands.emplace_back(name_of(operand));
    }
    switch (node.op) {
      case Op::kLiteral:
        return literal(node.literal());
      case Op::kCall:
        return concatenate(library()[node.integers[0]].name, '(', list, ')');
      case Op::kView:
        return read(node.operands[0], viewed_index(node, index));
      case Op::kTake: {
        const index_t last = plan_.places[node.operands[0]].size - 1;
        return read(node.operands[0],
                    concatenate('(', operands[1], " > 0 ? ", operands[1], " < ", last, " ? (",
                                index_type(last), ')', operands[1], " : ", last, " : 0)"));
      }
      default:
        return formula(node.op, operands);
    }
  }

  std::string viewed_index(const Node& node, const std::string& index) const {
    const char* type = index_type(plan_.places[node.operands[0]].size);
    std::string text = concatenate(node.integers[0]);
    index_t below = node.size;
    for (std::size_t axis = 1; axis < node.integers.size(); axis += 2) {
      below /= node.integers[axis];
      text += concatenate(" + (", type, ")(", index, " / ", below, " % ", node.integers[axis],
                          ") * ", node.integers[axis + 1]);
    }
    return text;
  }

  void define_search(int id) {
    const Node& node = plan_.nodes[id];
    line("real ", name_of(id), ";\n{\nint low = 0;");
    line("for (int count = ", plan_.places[node.operands[0]].size - 1,
         "; count > 1; count -= count / 2) {");
    line("low += ", read(node.operands[0], "low + count / 2"), " <= ", name_of(node.operands[1]),
         " ? count / 2 : 0;\n}");
    line(name_of(id), " = (real)low;\n}");
  }

  void define_window(int id, const std::string& index) {
    const Node& node = plan_.nodes[id];
    const Window window = Window::of(node.integers);
    const index_t length = plan_.places[node.operands[0]].size;
    const char* type = index_type(std::max(length, plan_.places[node.operands.back()].size));
    const auto at = [&](const Window::Strides& strides) {
      return concatenate('(', type, ")(", index, " / ", window.columns, ") * ", strides.row, " + ",
                         index, " % ", window.columns, " * ", strides.column, " + k * ",
                         strides.term);
    };
    const std::string name = name_of(id);
    const bool is_least = node.op == Op::kWindowMinimum;
    const double start = is_least ? INFINITY : -INFINITY;
    line("real ", name, " = ", literal(node.op == Op::kWindowSum ? 0 : start), ';');
    line("for (", type, " k = 0; k < ", window.terms, "; ++k) {");
    line("const ", type, " at = ", window.first, " + ", at(window.entries), ';');
    line("if (at >= 0 && at < ", length, ") {\nconst real term = ", read(node.operands[0], "at"),
         node.operands.size() == 2 ? " * " + read(node.operands[1], at(window.weights)) : "", ';');
    const Op extreme = is_least ? Op::kMinimum : Op::kMaximum;
    line(name, " = ", formula(node.op == Op::kWindowSum ? Op::kAdd : extreme, {name, "term"}),
         ";\n}\n}");
  }

  const Plan& plan_;
  std::multimap<int, std::size_t> results_;
  std::map<int, std::string> sums_;
  std::string text_;
};

}  // namespace

std::string print(const Plan& plan) { return Printer(plan).text(); }

}  // namespace zono::optimize
