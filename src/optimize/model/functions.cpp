#include "optimize/model/functions.hpp"

#include <math.h>  // NOLINT(modernize-deprecated-headers): special.h calls these without std::.

#include <algorithm>
#include <map>
#include <numbers>
#include <utility>

namespace zono::optimize {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;

/// The host has them in double alone, which serves float too.
namespace special {
using real = double;
#define ZONO_FUNCTION inline
#include "optimize/model/special.h"
#undef ZONO_FUNCTION
}  // namespace special

Value exponential(Value a) { return elementwise(Op::kExp, {a}); }
Value one_minus_square(Value a) { return (1 - a) * (1 + a); }
Value gaussian(Value a) { return exponential(-(a * a)); }

template <class Function>
constexpr LibraryFunction entry(std::string_view name, Function /*function*/,
                                Value (*slope)(Value, int)) {
  return {name, [](const Arguments<float>& x) { return static_cast<float>(Function()(x)); },
          [](const Arguments<double>& x) { return Function()(x); }, slope};
}

/// In `slope`, the function has the value y at x.
#define ZONO_UNARY(name, slope)                        \
  entry(                                               \
      #name, [](const auto& x) { return name(x[0]); }, \
      [](Value y, int /*place*/) {                     \
        [[maybe_unused]] const Value x = y.operand(0); \
        return slope;                                  \
      })

Value power_slope(Value power, int place) {
  const Value base = power.operand(0);
  const Value exponent = power.operand(1);
  return place == 0 ? guarded_product(exponent, call("pow", {base, -1 + exponent}))
                    : guarded_product(power, elementwise(Op::kLog, {base}));
}

Value angle_slope(Value angle, int place) {
  const Value radius = call("hypot", {angle.operand(0), angle.operand(1)});
  return (place == 0 ? angle.operand(1) : -angle.operand(0)) / radius / radius;
}

/// The complex profile is analytic in x + i gamma, and obeys the heat equation in sigma^2 / 2.
Value voigt_slope(Value profile, int place) {
  const auto part = static_cast<int>(profile.operand(3).node().literal());
  const auto other = [&](int step) {
    return call("zono_voigt", {profile.operand(0), profile.operand(1), profile.operand(2),
                               profile.number(part + step)});
  };
  if (place == 2) {
    return part % 2 == 0 ? -other(3) : other(1);
  }
  return place == 0 ? other(2) : profile.operand(1) * other(4);
}

using special::zono_erfcx;
using special::zono_erfcx_slope;
using special::zono_i0e;
using special::zono_i1e;

const std::array kLibrary = {
    ZONO_UNARY(cbrt, reciprocal(3 * (y * y))),
    ZONO_UNARY(exp2, ln2* y),
    ZONO_UNARY(expm1, exponential(x)),
    ZONO_UNARY(log2, reciprocal(ln2* x)),
    ZONO_UNARY(log10, reciprocal(ln10* x)),
    ZONO_UNARY(log1p, reciprocal(1 + x)),
    ZONO_UNARY(tan, 1 + y * y),
    ZONO_UNARY(asin, reciprocal(square_root(one_minus_square(x)))),
    ZONO_UNARY(acos, -reciprocal(square_root(one_minus_square(x)))),
    ZONO_UNARY(atan, reciprocal(1 + x * x)),
    ZONO_UNARY(sinh, call("cosh", {x})),
    ZONO_UNARY(cosh, call("sinh", {x})),
    ZONO_UNARY(tanh, 4 * reciprocal(2 + (exponential(2 * x) + exponential(-2 * x)))),
    ZONO_UNARY(asinh, reciprocal(call("hypot", {x, x.number(1)}))),
    ZONO_UNARY(acosh, reciprocal(square_root(-1 + x) * square_root(1 + x))),
    ZONO_UNARY(atanh, reciprocal(one_minus_square(x))),
    ZONO_UNARY(erf, 2 * inv_sqrtpi * gaussian(x)),
    ZONO_UNARY(erfc, -2 * inv_sqrtpi * gaussian(x)),
    ZONO_UNARY(zono_erfcx, call("zono_erfcx_slope", {x})),
    ZONO_UNARY(zono_erfcx_slope, 2 * (call("zono_erfcx", {x}) + x * y)),
    ZONO_UNARY(zono_i0e, call("zono_i1e", {x}) - sign_of(x) * y),
    ZONO_UNARY(zono_i1e, where(x, call("zono_i0e", {x}) - sign_of(x) * y - y / x, x.number(0.5))),
    entry(
        "pow", [](const auto& x) { return pow(x[0], x[1]); }, power_slope),
    entry(
        "atan2", [](const auto& x) { return atan2(x[0], x[1]); }, angle_slope),
    entry(
        "hypot", [](const auto& x) { return hypot(x[0], x[1]); },
        [](Value radius, int place) { return radius.operand(place) / radius; }),
    entry(
        "zono_voigt", [](const auto& x) { return special::zono_voigt(x[0], x[1], x[2], x[3]); },
        voigt_slope),
};

#undef ZONO_UNARY

/// Near 0 the quotient's derivatives cancel, so its series stands in.
Value sinc(Value a) {
  const Value angle = pi * a;
  const Value square = angle * angle;
  Value series = a.number(1);
  for (int k = 12; k > 0; k -= 2) {
    series = 1 - (1.0 / (k * (k + 1))) * square * series;
  }
  return where(less(square, a.number(0.1)), series, elementwise(Op::kSin, {angle}) / angle);
}

/// Selecting, and not `maximum` and `absolute`, keeps the derivatives right where a = b.
Value log_add_exp(Value a, Value b) {
  const Value is_second = less(a, b);
  const Value greater = where(is_second, b, a);
  const Value sum = greater + call("log1p", {exponential(where(is_second, a, b) - greater)});
  return where(equal(absolute(greater), a.number(INFINITY)), where(equal(a, b), a, sum), sum);
}

/// The exponential never overflows, so that the slope stays finite.
Value expit(Value a) {
  const Value is_negative = less(a, a.number(0));
  const Value small = exponential(where(is_negative, a, -a));
  return where(is_negative, small, a.number(1)) / (1 + small);
}

Value truth(Value a) { return 1 - equal(a, a.number(0)); }

struct Definition {
  std::size_t arity;
  Value (*make)(const std::vector<Value>&);
};

template <Op kOp, std::size_t kArity>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): it sees one in the substitution of kOp.
constexpr Definition kPrimitive = {kArity, [](const auto& x) { return elementwise(kOp, x); }};

const std::map<std::string_view, Definition>& definitions() {
  static const std::map<std::string_view, Definition> by_name = {
      {"add", {2, [](const auto& x) { return x[0] + x[1]; }}},
      {"subtract", kPrimitive<Op::kSubtract, 2>},
      {"multiply", {2, [](const auto& x) { return x[0] * x[1]; }}},
      {"divide", kPrimitive<Op::kDivide, 2>},
      {"negative", {1, [](const auto& x) { return -x[0]; }}},
      {"square", {1, [](const auto& x) { return x[0] * x[0]; }}},
      {"reciprocal", kPrimitive<Op::kReciprocal, 1>},
      {"absolute", kPrimitive<Op::kAbsolute, 1>},
      {"minimum", kPrimitive<Op::kMinimum, 2>},
      {"maximum", kPrimitive<Op::kMaximum, 2>},
      {"less", kPrimitive<Op::kLess, 2>},
      {"less_equal", kPrimitive<Op::kLessEqual, 2>},
      {"greater", {2, [](const auto& x) { return less(x[1], x[0]); }}},
      {"greater_equal",
       {2, [](const auto& x) { return elementwise(Op::kLessEqual, {x[1], x[0]}); }}},
      {"equal", kPrimitive<Op::kEqual, 2>},
      {"not_equal", {2, [](const auto& x) { return 1 - equal(x[0], x[1]); }}},
      {"logical_and", {2, [](const auto& x) { return where(x[0], truth(x[1]), x[0].number(0)); }}},
      {"logical_or", {2, [](const auto& x) { return where(x[0], x[0].number(1), truth(x[1])); }}},
      {"logical_xor", {2, [](const auto& x) { return 1 - equal(truth(x[0]), truth(x[1])); }}},
      {"logical_not", {1, [](const auto& x) { return equal(x[0], x[0].number(0)); }}},
      {"where", kPrimitive<Op::kWhere, 3>},
      {"sign", {1, [](const auto& x) { return sign_of(x[0]); }}},
      {"floor", kPrimitive<Op::kFloor, 1>},
      {"sqrt", kPrimitive<Op::kSqrt, 1>},
      {"exp", kPrimitive<Op::kExp, 1>},
      {"log", kPrimitive<Op::kLog, 1>},
      {"sin", kPrimitive<Op::kSin, 1>},
      {"cos", kPrimitive<Op::kCos, 1>},
      {"sinc", {1, [](const auto& x) { return sinc(x[0]); }}},
      {"expit", {1, [](const auto& x) { return expit(x[0]); }}},
      {"logaddexp", {2, [](const auto& x) { return log_add_exp(x[0], x[1]); }}},
      {"power", {2, [](const auto& x) { return call("pow", x); }}},
      {"arctan2", {2, [](const auto& x) { return call("atan2", x); }}},
      {"hypot", {2, [](const auto& x) { return call("hypot", x); }}},
      {"voigt_profile",
       {3, [](const auto& x) { return call("zono_voigt", {x[0], x[1], x[2], x[0].number(0)}); }}},
  };
  return by_name;
}

/// Those of one operand that the library has, with their names there.
const std::map<std::string_view, std::string_view>& names_in_library() {
  static const std::map<std::string_view, std::string_view> by_name = {
      {"cbrt", "cbrt"},   {"exp2", "exp2"},     {"expm1", "expm1"},   {"log2", "log2"},
      {"log10", "log10"}, {"log1p", "log1p"},   {"tan", "tan"},       {"arcsin", "asin"},
      {"arccos", "acos"}, {"arctan", "atan"},   {"sinh", "sinh"},     {"cosh", "cosh"},
      {"tanh", "tanh"},   {"arcsinh", "asinh"}, {"arccosh", "acosh"}, {"arctanh", "atanh"},
      {"erf", "erf"},     {"erfc", "erfc"},     {"i0e", "zono_i0e"},  {"erfcx", "zono_erfcx"}};
  return by_name;
}

}  // namespace

std::span<const LibraryFunction> library() { return kLibrary; }

Value call(std::string_view name, const std::vector<Value>& operands) {
  const auto* found = std::ranges::find(kLibrary, name, &LibraryFunction::name);
  return elementwise(Op::kCall, operands, {found - kLibrary.begin()});
}

std::optional<Value> apply_function(std::string_view name, const std::vector<Value>& operands) {
  if (const auto found = definitions().find(name);
      found != definitions().end() && found->second.arity == operands.size()) {
    return found->second.make(operands);
  }
  if (const auto found = names_in_library().find(name);
      found != names_in_library().end() && operands.size() == 1) {
    return call(found->second, operands);
  }
  return std::nullopt;
}

Value sign_of(Value a) {
  const Value zero = a.number(0);
  return where(equal(a, a), less(zero, a) - less(a, zero), a.number(NAN));
}

}  // namespace zono::optimize
