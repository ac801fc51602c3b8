#include "optimize/model/program.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

#include "core/call/shape.hpp"
#include "core/runtime/text.hpp"
#include "optimize/model/functions.hpp"

namespace zono::optimize {
namespace {

/// Of an array that depends on a parameter and is not used elementwise.
constexpr index_t kMostEntries = 4096;

constexpr index_t kMostLength = index_t{1} << 36;

/// One line of a program.
class Line {
 public:
  Line(Graph& graph, const Inputs& inputs, const std::string& text,
       const std::vector<Sized>& earlier)
      : graph_(graph), inputs_(inputs), text_(text) {
    std::istringstream words(text);
    words >> name_;
    for (index_t id = 0; words >> id;) {
      require(id >= 0 && id < std::ssize(earlier));
      values_.push_back(earlier[id].value);
      lengths_.push_back(earlier[id].length);
    }
    words.clear();
    words.ignore();
    for (index_t integer = 0; words >> integer;) {
      require(integer >= -kMostLength && integer <= kMostLength);
      integers_.push_back(integer);
    }
  }

  Sized read() const {
    static const std::map<std::string, Sized (Line::*)() const> readers = {
        {"concatenate", &Line::concatenated},
        {"view", &Line::viewed},
        {"take", &Line::taken},
        {"sum", &Line::reduced},
        {"min", &Line::reduced},
        {"max", &Line::reduced},
        {"cumsum", &Line::reduced},
        {"matmul", &Line::multiplied},
        {"convolve", &Line::convolved}};
    if (values_.empty()) {
      return input();
    }
    if (const auto reader = readers.find(name_); reader != readers.end()) {
      require_small();
      return (this->*reader->second)();
    }
    if (name_ == "interp") {
      return interpolated();
    }
    const index_t length = std::ranges::max(lengths_);
    if (std::ranges::any_of(lengths_, [&](index_t each) { return each != 1 && each != length; })) {
      throw_invalid("the model takes ", name_, " of arrays of lengths ", format_shape(lengths_));
    }
    return {function(), length};
  }

 private:
  void require(bool condition) const {
    if (!condition) {
      throw_invalid("the model's step \"", text_, "\" does not suit its operands");
    }
  }

  void require_counts(std::size_t operands, std::size_t integers) const {
    require(values_.size() == operands && integers_.size() == integers);
  }

  void require_small() const {
    for (std::size_t k = 0; k < values_.size(); ++k) {
      if (values_[k].parameters() != 0 && lengths_[k] > kMostEntries) {
        throw_invalid("an array that depends on a parameter and is not used elementwise may have ",
                      kMostEntries, " entries, but the operand of ", name_, " has ", lengths_[k]);
      }
    }
  }

  Sized load(Source source, index_t offset, index_t size, index_t available) const {
    require(offset >= 0 && size > 0 && offset + size <= available);
    return {graph_.load(source, offset, size), size};
  }

  Sized input() const {
    if (name_ == "constant") {
      require_counts(0, 2);
      return load(Source::kConstants, integers_[0], integers_[1], inputs_.constants);
    }
    if (name_ == "parameter" || name_ == "predictor") {
      require_counts(0, 1);
      const index_t place = integers_[0];
      const index_t count =
          name_ == "parameter" ? inputs_.parameters : std::ssize(inputs_.predictors);
      if (place < 0 || place >= count) {
        throw_invalid("the model reads ", name_, " ", place, ", but there are ", count);
      }
      return name_ == "parameter" ? load(Source::kParameters, place, 1, count)
                                  : inputs_.predictors[place];
    }
    // A fit differentiates by single parameters.
    require(inputs_.predictors.empty());
    if (name_ == "parameters") {
      return load(Source::kParameters, 0, inputs_.parameters, inputs_.parameters);
    }
    require(name_ == "data" || name_ == "shared");
    return name_ == "data" ? load(Source::kOwn, 0, inputs_.data, inputs_.data)
                           : load(Source::kShared, 0, inputs_.shared, inputs_.shared);
  }

  Value function() const {
    if (name_ == "integer_power") {
      return integer_power();
    }
    // A constant divisor stays, since floor(x / 49) must be 1 at 49.
    if (name_ == "divide" && values_.size() == 2 && inputs_.prefers_reciprocals &&
        values_[1].parameters() != 0 && values_[0].is_scalar() != values_[1].is_scalar()) {
      return values_[0] * reciprocal(values_[1]);
    }
    const std::optional<Value> result = apply_function(name_, values_);
    require(result.has_value());
    return *result;
  }

  Value integer_power() const {
    require_counts(1, 1);
    Value power = graph_.literal(1);
    Value square = integers_[0] < 0 ? reciprocal(values_[0]) : values_[0];
    for (index_t rest = std::abs(integers_[0]); rest > 0; rest /= 2) {
      power = rest % 2 == 1 ? power * square : power;
      square = square * square;
    }
    return power;
  }

  Sized concatenated() const {
    index_t length = 0;
    for (const index_t each : lengths_) {
      length += each;
    }
    require(length <= kMostLength);
    return {concatenation(values_, lengths_), length};
  }

  Sized viewed() const {
    require(values_.size() == 1 && integers_.size() % 2 == 1);
    Shape extents;
    index_t lowest = integers_[0];
    index_t highest = lowest;
    for (std::size_t axis = 1; axis < integers_.size(); axis += 2) {
      const index_t extent = integers_[axis];
      const index_t stride = integers_[axis + 1];
      require(extent > 0 && (extent == 1 || std::abs(stride) <= lengths_[0] / (extent - 1)));
      (stride < 0 ? lowest : highest) += (extent - 1) * stride;
      extents.push_back(extent);
    }
    require(lowest >= 0 && highest < lengths_[0] && product(extents) <= kMostLength);
    return {view(values_[0], lengths_[0], integers_), product(extents)};
  }

  Sized taken() const {
    require_counts(2, 0);
    return {lookup(Op::kTake, values_[0], lengths_[0], values_[1]), lengths_[1]};
  }

  Sized reduced() const {
    require_counts(1, 2);
    const index_t length = lengths_[0];
    const index_t after = integers_[1];
    require(integers_[0] > 0 && after > 0 && length % product(integers_) == 0);
    const index_t size = product(integers_);
    const index_t terms = length / size;
    if (name_ == "cumsum") {
      return {scan(values_[0], length, terms, after), length};
    }
    if (name_ == "sum" && size == 1) {
      return {sum_of_products(values_[0], graph_.literal(1), length), 1};
    }
    const Op extreme = name_ == "min" ? Op::kWindowMinimum : Op::kWindowMaximum;
    const Window window = {after, terms, 0, {terms * after, 1, after}, {}};
    return {fold(name_ == "sum" ? Op::kWindowSum : extreme, values_, lengths_, size, window), size};
  }

  Sized multiplied() const {
    require_counts(2, 1);
    const index_t terms = integers_[0];
    require(terms > 0 && lengths_[0] % terms == 0 && lengths_[1] % terms == 0);
    const index_t columns = lengths_[1] / terms;
    const index_t size = product({lengths_[0] / terms, columns});
    if (size == 1) {
      return {sum_of_products(values_[0], values_[1], terms), 1};
    }
    const Window window = {columns, terms, 0, {terms, 0, 1}, {0, 1, columns}};
    return {fold(Op::kWindowSum, values_, lengths_, size, window), size};
  }

  Sized convolved() const {
    require_counts(2, 1);
    const index_t mode = integers_[0];
    require(mode >= 0 && mode <= 2);
    const int kernel = lengths_[1] <= lengths_[0] ? 1 : 0;
    const index_t terms = lengths_[kernel];
    const index_t size = lengths_[1 - kernel] + (1 - mode) * (terms - 1);
    const Window window = {1, terms, mode * (terms - 1) / 2, {1, 0, -1}, {0, 0, 1}};
    return {fold(Op::kWindowSum, {values_[1 - kernel], values_[kernel]},
                 {lengths_[1 - kernel], terms}, size, window),
            size};
  }

  Sized interpolated() const {
    require_counts(5, 0);
    const index_t knots = lengths_[1];
    require(knots > 1 && lengths_[2] == knots && lengths_[3] == 1 && lengths_[4] == 1);
    const Value x = values_[0];
    const Value interval = lookup(Op::kSearch, values_[1], knots, x);
    const auto at = [&](int table, Value place) {
      return lookup(Op::kTake, values_[table], knots, place);
    };
    const Value start = at(1, interval);
    const Value end = at(1, 1 + interval);
    const Value slope = (at(2, 1 + interval) - at(2, interval)) / (end - start);
    const Value inside = at(2, interval) + slope * (x - start);
    const Value beyond = where(less(end, x), values_[4], inside);
    return {where(less(x, start), values_[3], beyond), lengths_[0]};
  }

  Graph& graph_;
  const Inputs& inputs_;
  const std::string& text_;
  std::string name_;
  std::vector<Value> values_;
  std::vector<index_t> lengths_;
  std::vector<index_t> integers_;
};

}  // namespace

Sized read_program(Graph& graph, std::string_view text, const Inputs& inputs) {
  std::vector<Sized> results;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    results.push_back(Line(graph, inputs, line, results).read());
  }
  if (results.empty()) {
    throw_invalid("the model is empty");
  }
  return results.back();
}

}  // namespace zono::optimize
