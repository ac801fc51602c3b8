#pragma once

// Writing an entry of the table. Each module's file is compiled for both precisions.

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "core/call/shape.hpp"
#include "ops/draft.hpp"
#include "ops/parameters.hpp"

namespace zono::ops {

struct NoOptions {};

/// Describe the options first, then the shapes and the traits, and then the functions.
template <Real T, class Options>
class Description {
 public:
  Description(std::deque<Entry>& entries, const char* title, const Signature& signature)
      : draft_(entries, title, signature) {}

  template <class X, class Owner>
  Description& option(const char* name, X Owner::* member, const Limits& limits = {}) {
    return option_by<X>(name, limits,
                        [member](Options& to, X value) { to.*member = std::move(value); });
  }

  /// One that is no plain member.
  template <class Owner, class X>
  Description& option(const char* name, void (*set)(Owner&, X), const Limits& limits = {}) {
    return option_by<std::remove_cvref_t<X>>(name, limits, set);
  }

  /// The only one, if `Options` is its type.
  Description& option(const char* name, const Limits& limits = {}) {
    return option_by<Options>(name, limits,
                              [](Options& to, Options value) { to = std::move(value); });
  }

  /// An operand that the function takes among its options.
  template <class X, class Owner>
  Description& operand(const char* name, X Owner::* member) {
    Operand<X>::declare(draft_.add_member(name, [member](void* options, const Argument& given) {
      static_cast<Options*>(options)->*member = Operand<X>::read(given);
    }));
    return *this;
  }

  /// The function that checks shapes and options and completes the signature, if that needs one.
  Description& shapes(Match (*rule)(GivenShapes, const Options&)) {
    draft_.set_rule([rule](GivenShapes given, const void* options) {
      return rule(given, *static_cast<const Options*>(options));
    });
    return *this;
  }

  // Traits, which `Entry` explains. They hold for the backward entry too.

  Description& needs_no_wait() {
    draft_.current().waits = false;
    return *this;
  }

  Description& varies_on_gpu() {
    draft_.current().varies_on_gpu = true;
    return *this;
  }

  Description& traits(Traits (*rule)(const Match&, const Options&)) {
    draft_.current().traits = [rule](const Plan& plan) {
      return rule(plan.match, *static_cast<const Options*>(plan.options.get()));
    };
    return *this;
  }

  Description& linear(const char* operand, const char* beside = nullptr) {
    Entry& entry = draft_.current();
    entry.linear = entry.signature.parameter(operand);
    entry.linear_beside = entry.signature.parameter(beside == nullptr ? operand : beside);
    return *this;
  }

  Description& amend_for_batch(Amendments (*amend)(const Match&, const Options&)) {
    draft_.current().amend_for_batch = [amend](const Plan& plan) {
      return amend(plan.match, *static_cast<const Options*>(plan.options.get()));
    };
    return *this;
  }

  /// The function takes the context, the other operands and the results in the signature's order,
  /// and perhaps the options, a tape, `Wanted` and `MoreResults`. If it returns an object, the last
  /// result of the signature is that.
  template <class Function>
  Description& forward(Function function) {
    draft_.begin_forward([]() -> std::shared_ptr<void> { return std::make_shared<Options>(); });
    return bind(+function);
  }

  /// The function takes `grad` before the first array, and gives the gradients of these operands.
  template <class Function>
  Description& backward(std::initializer_list<const char*> operands, Function function) {
    draft_.begin_backward(operands);
    return bind(+function);
  }

 private:
  template <class X, class Set>
  Description& option_by(const char* name, const Limits& limits, Set set) {
    draft_.add_option(name, Field<X>::kKind, Field<X>::kIsOptional, limits,
                      [set](void* options, const Value& value) {
                        set(*static_cast<Options*>(options), Field<X>::read(value));
                      });
    return *this;
  }

  /// Returns the place of the operand or result that a parameter is.
  template <class X>
  int declare() {
    if constexpr (std::is_same_v<X, MoreResults>) {
      draft_.current().is_planned = false;
    } else if constexpr (IsGradients<X, T>) {
      std::ranges::for_each(draft_.current().results, Operand<Out<T>>::declare);
    } else if constexpr (!std::is_same_v<X, Context> && !std::is_same_v<X, Options> &&
                         !std::is_same_v<X, Wanted> && !IsTape<X>) {
      return draft_.next_slot(Operand<X>::kIsResult, Operand<X>::declare);
    }
    return 0;
  }

  template <class X>
  static decltype(auto) read(const Invocation& invocation, void* options, int place) {
    if constexpr (std::is_same_v<X, Context>) {
      return (invocation.context);
    } else if constexpr (std::is_same_v<X, Options>) {
      return *static_cast<Options*>(options);
    } else if constexpr (std::is_same_v<X, Wanted>) {
      return Wanted{invocation.wanted};
    } else if constexpr (std::is_same_v<X, MoreResults>) {
      return MoreResults{invocation};
    } else if constexpr (IsTape<X> && std::is_pointer_v<X>) {
      return tape_to_fill<std::remove_pointer_t<X>>(invocation.tape);
    } else if constexpr (IsTape<X>) {
      return tape_to_read<X>(invocation.tape);
    } else if constexpr (IsGradients<X, T>) {
      return gradients_from<X, T>(invocation.results);
    } else {
      return Operand<X>::read(
          (Operand<X>::kIsResult ? invocation.results : invocation.operands)[place]);
    }
  }

  template <class Returned, class... Parameters>
  Description& bind(Returned (*function)(Parameters...)) {
    const std::array places = {declare<std::remove_cvref_t<Parameters>>()...};
    const auto run = [=](void* options, const Invocation& invocation) -> Value {
      const auto call = [&]<std::size_t... kEach>(std::index_sequence<kEach...>) {
        return function(
            read<std::remove_cvref_t<Parameters>>(invocation, options, places[kEach])...);
      };
      constexpr std::index_sequence_for<Parameters...> kAll;
      if constexpr (std::is_void_v<Returned>) {
        call(kAll);
        return {};
      } else if constexpr (IsPlain<Returned>) {
        return Plain<Returned>(call(kAll));
      } else {
        return object_of(call(kAll));
      }
    };
    draft_.current().returns_number = std::is_same_v<Returned, double>;
    draft_.current().is_planned &= std::is_void_v<Returned> || std::is_same_v<Returned, double>;
    draft_.finish(run, !std::is_void_v<Returned> && !IsPlain<Returned>);
    return *this;
  }

  Draft draft_;
};

template <Real T>
struct Table {
  std::deque<Entry>& entries;
};

/// `Options` is the type in which the function takes its options.
template <class Options = NoOptions, Real T>
Description<T, Options> add(Table<T>& table, const char* title, const Signature& signature) {
  return {table.entries, title, signature};
}

template <Real T>
[[gnu::cold]] void describe_lattice(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_voronoi(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_sparse(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_so3(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_optimize(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_fitting(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_image(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_mean_field(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_geodesic(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_align(Table<T>& table);
template <Real T>
[[gnu::cold]] void describe_se3(Table<T>& table);

#define ZONO_DESCRIBE_BOTH(describe)     \
  template void describe(Table<float>&); \
  template void describe(Table<double>&)

}  // namespace zono::ops
