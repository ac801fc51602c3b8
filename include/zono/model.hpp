#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "zono/types.hpp"

namespace zono::optimize {

/// A number, or an array with one axis, whose arithmetic is recorded and not done. A number
/// broadcasts. Comparisons give 1 or 0.
class ZONO_API Symbol {
 public:
  /// A constant.
  Symbol(double number);
  explicit Symbol(std::vector<double> numbers);

  /// Applies an elementwise function of the manual by its name in NumPy, such as "arctanh". A name
  /// that is not known throws `std::invalid_argument` when the model is used.
  Symbol(std::string_view function, std::vector<Symbol> operands,
         std::vector<index_t> integers = {});

  Symbol& operator+=(const Symbol& b) { return *this = *this + b; }
  Symbol& operator-=(const Symbol& b) { return *this = *this - b; }
  Symbol& operator*=(const Symbol& b) { return *this = *this * b; }
  Symbol& operator/=(const Symbol& b) { return *this = *this / b; }

  friend Symbol operator-(const Symbol& a) { return {"negative", {a}}; }
  friend Symbol operator+(const Symbol& a, const Symbol& b) { return {"add", {a, b}}; }
  friend Symbol operator-(const Symbol& a, const Symbol& b) { return {"subtract", {a, b}}; }
  friend Symbol operator*(const Symbol& a, const Symbol& b) { return {"multiply", {a, b}}; }
  friend Symbol operator/(const Symbol& a, const Symbol& b) { return {"divide", {a, b}}; }
  friend Symbol operator<(const Symbol& a, const Symbol& b) { return {"less", {a, b}}; }
  friend Symbol operator<=(const Symbol& a, const Symbol& b) { return {"less_equal", {a, b}}; }
  friend Symbol operator>(const Symbol& a, const Symbol& b) { return b < a; }
  friend Symbol operator>=(const Symbol& a, const Symbol& b) { return b <= a; }

  friend Symbol abs(const Symbol& a) { return {"absolute", {a}}; }
  friend Symbol square(const Symbol& a) { return {"square", {a}}; }
  friend Symbol sqrt(const Symbol& a) { return {"sqrt", {a}}; }
  friend Symbol exp(const Symbol& a) { return {"exp", {a}}; }
  friend Symbol log(const Symbol& a) { return {"log", {a}}; }
  friend Symbol sin(const Symbol& a) { return {"sin", {a}}; }
  friend Symbol cos(const Symbol& a) { return {"cos", {a}}; }
  friend Symbol tanh(const Symbol& a) { return {"tanh", {a}}; }
  friend Symbol erf(const Symbol& a) { return {"erf", {a}}; }
  friend Symbol pow(const Symbol& a, const Symbol& b) { return {"power", {a, b}}; }
  friend Symbol minimum(const Symbol& a, const Symbol& b) { return {"minimum", {a, b}}; }
  friend Symbol maximum(const Symbol& a, const Symbol& b) { return {"maximum", {a, b}}; }

  friend Symbol where(const Symbol& condition, const Symbol& a, const Symbol& b) {
    return {"where", {condition, a, b}};
  }

  friend Symbol sum(const Symbol& a) { return {"sum", {a}, {1, 1}}; }
  friend Symbol cumsum(const Symbol& a) { return {"cumsum", {a}, {1, 1}}; }

  /// NumPy's full convolution.
  friend Symbol convolve(const Symbol& a, const Symbol& b) { return {"convolve", {a, b}, {0}}; }

  friend Symbol slice(const Symbol& a, index_t first, index_t count) {
    return {"view", {a}, {first, count, 1}};
  }

 private:
  friend struct Model;
  struct Step;

  std::shared_ptr<const Step> step_;
};

using Symbols = std::vector<Symbol>;

/// A function of a curve's predictors and parameters, recorded as a program that Zono
/// differentiates. CUDA compiles it on first use, and the CPU interprets it.
struct ZONO_API Model {
  Model() = default;

  /// Calls `function(x, parameters)` once, where x stands for all samples of one curve.
  Model(int parameters, const std::function<Symbol(const Symbol&, const Symbols&)>& function);

  /// The same for several predictors.
  Model(int predictors, int parameters,
        const std::function<Symbol(const Symbols&, const Symbols&)>& function);

  /// The structure. It is no format for storage, and may change between releases.
  std::string program;

  /// The numbers that it reads. Other ones need no new compilation.
  std::vector<double> constants;
};

}  // namespace zono::optimize
