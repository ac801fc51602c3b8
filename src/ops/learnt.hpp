#pragma once

// Options that may be learnt. An operand `learnt_<option>`, if it is given, holds the option's
// numbers and gets their gradient. The two sources here set an option from it.

#include <string>
#include <vector>

#include "core/call/call.hpp"
#include "ops/parameters.hpp"

namespace zono::ops {

/// For a plan, which knows only how many numbers there are.
struct StandIns {
  const Signature& signature;
  GivenShapes shapes;

  template <class Operand>
  void set(const char* name, const Operand& /*operand*/, std::vector<double>& numbers) const {
    // As a sigma it passes every limit, and promises neither a small window nor repeated bits.
    constexpr double kLarge = 1e6;
    constexpr index_t kMostNumbers = 1 << 16;
    const GivenShape& shape = shapes[signature.parameter(std::string("learnt_") + name)];
    if (shape && (shape->size() > 1 || product(*shape) < 1 || product(*shape) > kMostNumbers)) {
      throw_invalid(name, " must be a number or a list of them, not of shape ",
                    format_shape(to_shape(shape)));
    }
    if (shape) {
      numbers.assign(product(*shape), kLarge);
    }
  }
};

/// For the call, which waits for them.
struct Values {
  const Context& context;
  const char* title;

  template <Real T>
  void set(const char* name, const MaybeIn<T>& operand, std::vector<double>& numbers) const {
    if (!operand) {
      return;
    }
    run_call(context, {title, Needs::kWaits}, [&](auto& call) {
      const Input<T> input = call.input(name, *operand, Layout(operand->shape()));
      Array<T, 1> copy = to_host(call.backend(), input.data, product(operand->shape()));
      numbers.assign(copy.data(), copy.data() + copy.size());
    });
  }
};

template <class Source, class Operand>
void set_one(const Source& source, const char* name, const Operand& operand, double& number) {
  std::vector<double> numbers = {number};
  source.set(name, operand, numbers);
  if (numbers.size() != 1) {
    throw_invalid(name, " must be one number, not ", numbers.size());
  }
  number = numbers[0];
}

}  // namespace zono::ops
