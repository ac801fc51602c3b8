#pragma once

// How a C++ function's types say what its parameters are, and how a call's values become them.

#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "ops/table.hpp"
#include "zono/array.hpp"

namespace zono::ops {

template <Element E>
using In = AnyView<const E>;
template <Element E>
using MaybeIn = std::optional<In<E>>;
template <Element E>
using Out = AnyView<E>;

/// An operand in the first type if that holds all values of its own, and else in the second.
template <Element Narrow, Element Wide>
using Either = std::variant<In<Narrow>, In<Wide>>;

template <Element E>
constexpr Type kTypeOf = std::is_same_v<E, bool>           ? Type::kBool
                         : std::is_same_v<E, float>        ? Type::kFloat32
                         : std::is_same_v<E, double>       ? Type::kFloat64
                         : std::is_same_v<E, std::int32_t> ? Type::kInt32
                                                           : Type::kInt64;

/// A parameter for results whose shapes depend on values or on an object.
struct MoreResults {
  const Invocation& invocation;

  template <Element E>
  Out<E> add(const Shape& shape) const {
    return {static_cast<E*>(invocation.allocate(shape, kTypeOf<E>)), shape};
  }

  template <Element E, int N>
  void add_copy(const Array<E, N>& array, const Shape& shape) const {
    array.download(invocation.context, add<E>(shape).data());
  }

  template <Element E, int N>
  void add_copy(const Array<E, N>& array) const {
    add_copy(array, In<E>(array.view()).shape());
  }
};

/// A parameter that tells a forward call which gradients its tape will serve.
struct Wanted {
  index_t bits;

  bool has(int operand) const { return (bits >> operand & 1) != 0; }
};

/// Any other type than those below is an object.
template <class X>
struct Operand {
  static constexpr bool kIsResult = false;

  static void declare(Slot& slot) { slot.object = &typeid(X); }

  static X& read(const Argument& argument) {
    if (*argument.object->type != typeid(X)) {
      throw std::invalid_argument("an object is not of the kind that the call takes");
    }
    return *static_cast<X*>(argument.object->value.get());
  }
};

template <class E>
struct Operand<AnyView<E>> {
  static constexpr bool kIsResult = !std::is_const_v<E>;

  static void declare(Slot& slot) { slot.type = kTypeOf<std::remove_const_t<E>>; }

  static AnyView<E> read(const Argument& argument) {
    E* const data = static_cast<E*>(argument.data);
    return argument.strides.empty()
               ? AnyView<E>(data, to_shape(argument.shape))
               : AnyView<E>(data, to_shape(argument.shape), to_shape(argument.strides));
  }
};

template <class E>
struct Operand<std::optional<AnyView<E>>> : Operand<AnyView<E>> {
  static std::optional<AnyView<E>> read(const Argument& argument) {
    return argument.is_given ? std::optional(Operand<AnyView<E>>::read(argument)) : std::nullopt;
  }
};

template <class Narrow, class Wide>
struct Operand<std::variant<In<Narrow>, In<Wide>>> : Operand<In<Narrow>> {
  static void declare(Slot& slot) {
    slot.type = kTypeOf<Narrow>;
    slot.wider = kTypeOf<Wide>;
  }

  static Either<Narrow, Wide> read(const Argument& argument) {
    if (argument.type == kTypeOf<Narrow>) {
      return Operand<In<Narrow>>::read(argument);
    }
    return Operand<In<Wide>>::read(argument);
  }
};

/// What a `Value` holds for a field or a returned value of type `X`.
template <class X>
using Plain =
    std::conditional_t<std::is_enum_v<X> || (std::is_integral_v<X> && !std::is_same_v<X, bool>),
                       index_t, X>;

template <class X>
concept IsPlain = std::is_arithmetic_v<X> || std::is_enum_v<X> || std::is_same_v<X, std::string> ||
                  std::is_same_v<X, Shape> || std::is_same_v<X, std::vector<double>>;

template <class X>
struct Field {
  static constexpr bool kIsOptional = false;
  static constexpr Option::Kind kKind = std::is_same_v<X, bool>          ? Option::Kind::kFlag
                                        : std::is_enum_v<X>              ? Option::Kind::kChoice
                                        : std::is_integral_v<X>          ? Option::Kind::kInteger
                                        : std::is_same_v<X, double>      ? Option::Kind::kNumber
                                        : std::is_same_v<X, Shape>       ? Option::Kind::kIntegers
                                        : std::is_same_v<X, std::string> ? Option::Kind::kText
                                                                         : Option::Kind::kNumbers;

  static X read(const Value& value) { return static_cast<X>(std::get<Plain<X>>(value)); }
};

template <class X>
struct Field<std::optional<X>> : Field<X> {
  static constexpr bool kIsOptional = true;

  static std::optional<X> read(const Value& value) {
    return std::holds_alternative<std::monostate>(value) ? std::nullopt
                                                         : std::optional(Field<X>::read(value));
  }
};

template <class X>
Object object_of(X value) {
  return {std::make_shared<X>(std::move(value)), &typeid(X)};
}

template <class X>
concept IsTape = requires(std::remove_pointer_t<X> tape) { tape.recording; };

/// A forward call fills its tape through a pointer, which is null if none is kept.
template <class Tape>
Tape* tape_to_fill(Object* tape) {
  return tape == nullptr ? nullptr : static_cast<Tape*>((*tape = object_of(Tape())).value.get());
}

template <class Tape>
Tape tape_to_read(const Object* tape) {
  const bool is_filled = tape != nullptr && tape->type != nullptr && *tape->type == typeid(Tape);
  return is_filled ? *static_cast<const Tape*>(tape->value.get()) : Tape();
}

/// A struct of nothing but optional outputs, one for each gradient.
template <class X, class T>
concept IsGradients = std::is_aggregate_v<X> && requires(std::optional<Out<T>> out) { X{out}; };

template <class Gradients, Real T>
Gradients gradients_from(std::span<const Argument> results) {
  using Gradient = std::optional<Out<T>>;
  return [&]<std::size_t... kPlaces>(std::index_sequence<kPlaces...>) {
    return Gradients{Operand<Gradient>::read(results[kPlaces])...};
  }(std::make_index_sequence<sizeof(Gradients) / sizeof(Gradient)>());
}

}  // namespace zono::ops
