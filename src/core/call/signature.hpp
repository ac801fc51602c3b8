#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <stdexcept>
#include <string_view>

#include "zono/types.hpp"

namespace zono {

/// The shapes of a function's operands and results, in NumPy's notation for generalised ufuncs,
/// with names: "values(..., n, c), positions(..., n, d=1:16), queries?(..., m, d) -> out(...)".
///
///     4        an axis of that extent
///     n        an axis of one extent wherever the name stands; n=1:6 gives it a range
///     ...      batch axes, which broadcast among the operands
///     *grid    any number of axes, the same wherever the name stands
///     name?    an operand that may be left out
///
/// A mistake in the text does not compile. `Match` holds shapes to it.
class Signature {
 public:
  static constexpr int kMaxParameters = 16;
  static constexpr int kMaxSymbols = 16;
  static constexpr int kLiteral = -1;
  static constexpr int kBatch = 0;

  struct Term {
    int symbol = kLiteral;
    bool is_group = false;  ///< Whether it stands for any number of axes.
    index_t least = 0;
    index_t most = std::numeric_limits<index_t>::max();
  };

  struct Parameter {
    std::string_view name;
    bool is_optional = false;
    bool has_group = false;
    int count = 0;
    std::array<Term, 4> terms{};
  };

  consteval Signature(const char* text) : rest_(text) {
    operands_ = read_parameters();
    expect("->");
    read_parameters();
    if (!rest_.empty()) {
      throw std::logic_error("a signature goes on after its results");
    }
  }

  /// The operands come first among the parameters, and then the results.
  constexpr int operands() const { return operands_; }
  constexpr int size() const { return size_; }
  constexpr const Parameter& operator[](int parameter) const { return parameters_[parameter]; }

  constexpr std::string_view name_of(int symbol) const { return symbols_[symbol]; }

  constexpr int symbol(std::string_view name) const {
    const auto* found = std::ranges::find(symbols_, name);
    require_known(found != symbols_.end());
    return static_cast<int>(found - symbols_.begin());
  }

  constexpr int parameter(std::string_view name) const {
    const auto* found = std::ranges::find(parameters_, name, &Parameter::name);
    require_known(found != parameters_.end());
    return static_cast<int>(found - parameters_.begin());
  }

 private:
  static constexpr void require_known(bool is_known) {
    if (!is_known) {
      throw std::logic_error("a signature lacks a name that is asked of it");
    }
  }

  constexpr bool accept(std::string_view token) {
    if (!rest_.starts_with(token)) {
      return false;
    }
    rest_.remove_prefix(token.size());
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return true;
  }

  constexpr void expect(std::string_view token) {
    if (!accept(token)) {
      throw std::logic_error("a signature is malformed");
    }
  }

  constexpr std::string_view read_word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of("(),?=: "));
    expect(word);
    return word;
  }

  static constexpr index_t number_in(std::string_view digits) {
    index_t number = 0;
    for (const char digit : digits) {
      number = 10 * number + (digit - '0');
    }
    return number;
  }

  constexpr Term read_term() {
    Term term{.is_group = accept("*") || rest_.starts_with("...")};
    const std::string_view word = read_word();
    if (word.front() >= '0' && word.front() <= '9') {
      term.least = term.most = number_in(word);
      return term;
    }
    if (std::ranges::find(symbols_, word) == symbols_.end()) {
      symbols_.at(symbol("")) = word;
    }
    term.symbol = symbol(word);
    if (accept("=")) {
      term.least = number_in(read_word());
      expect(":");
      term.most = number_in(read_word());
    }
    return term;
  }

  /// Returns how many there are by then.
  constexpr int read_parameters() {
    while (!rest_.empty() && !rest_.starts_with("->")) {
      Parameter& parameter = parameters_.at(size_++);
      parameter.name = read_word();
      parameter.is_optional = accept("?");
      expect("(");
      while (!accept(")")) {
        const Term term = read_term();
        parameter.terms.at(parameter.count++) = term;
        parameter.has_group |= term.is_group;
        accept(",");
      }
      accept(",");
    }
    return size_;
  }

  std::string_view rest_;
  std::array<Parameter, kMaxParameters> parameters_{};
  std::array<std::string_view, kMaxSymbols> symbols_{"..."};
  int operands_ = 0;
  int size_ = 0;
};

}  // namespace zono
