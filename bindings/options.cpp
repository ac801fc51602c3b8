// Options from Python's plain values, and back. Python converts or refuses all others.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>

#include "bindings.hpp"

namespace zono::bindings {
namespace {

using ops::Option, ops::Value;

template <class Number>
bool read_number(nb::handle given, Number& number) {
  const bool is_plain = nb::isinstance<nb::int_>(given) || nb::isinstance<nb::float_>(given);
  return is_plain && nb::try_cast(given, number, /*convert=*/std::is_same_v<Number, double>);
}

template <class Number>
std::optional<Value> read_numbers(nb::handle given) {
  if (Number number{}; read_number(given, number)) {
    return std::vector{number};
  }
  if (!nb::isinstance<nb::tuple>(given) && !nb::isinstance<nb::list>(given)) {
    return std::nullopt;
  }
  std::vector<Number> numbers(nb::len(given));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!read_number(given[i], numbers[i])) {
      return std::nullopt;
    }
  }
  return numbers;
}

std::optional<Value> read_text(const Option& option, nb::handle given) {
  std::string_view text;
  if (!nb::try_cast(given, text)) {
    return std::nullopt;
  }
  if (option.kind != Option::Kind::kChoice) {
    return std::string(text);
  }
  const auto found = std::ranges::find(option.choices, text);
  return found == option.choices.end() ? std::optional<Value>() : found - option.choices.begin();
}

std::optional<Value> read_plain(const Option& option, nb::handle given) {
  if (given.is_none() && option.is_optional) {
    return Value();
  }
  index_t whole = 0;
  double real = 0;
  switch (option.kind) {
    case Option::Kind::kFlag:
      return nb::isinstance<nb::bool_>(given) ? given.is(Py_True) : std::optional<Value>();
    case Option::Kind::kInteger:
      return read_number(given, whole) && whole >= option.least && whole <= option.most
                 ? whole
                 : std::optional<Value>();
    case Option::Kind::kNumber:
      return read_number(given, real) ? real : std::optional<Value>();
    case Option::Kind::kIntegers:
      return read_numbers<index_t>(given);
    case Option::Kind::kNumbers:
      return read_numbers<double>(given);
    default:
      return read_text(option, given);
  }
}

}  // namespace

std::vector<Value> read_options(const ops::Entry& entry, const nb::tuple& arguments) {
  const std::size_t count = entry.operands.size() + entry.options.size();
  if (arguments.size() != count) {
    throw nb::type_error((entry.name + " takes " + std::to_string(count) + " arguments").c_str());
  }
  std::vector<Value> values;
  values.reserve(entry.options.size());
  for (const Option& option : entry.options) {
    const nb::handle given = arguments[entry.operands.size() + values.size()];
    std::optional<Value> value = read_plain(option, given);
    if (!value) {
      value = read_plain(option, callbacks.plain_option(option, given));
    }
    if (!value) {
      throw std::invalid_argument(option.name + " is not valid Unicode");
    }
    values.push_back(*std::move(value));
  }
  return values;
}

nb::object to_python(Value value) {
  const auto convert = []<class Plain>(Plain& plain) -> nb::object {
    if constexpr (std::is_same_v<Plain, std::monostate>) {
      return nb::none();
    } else {
      return nb::cast(std::move(plain));
    }
  };
  return std::visit(convert, value);
}

}  // namespace zono::bindings
