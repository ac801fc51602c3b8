#pragma once

// The table of operations, as bindings read it. `describe.hpp` is for writing entries.

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <typeinfo>
#include <utility>
#include <variant>
#include <vector>

#include "core/call/match.hpp"
#include "zono/context.hpp"

namespace zono::ops {

enum class Type : std::uint8_t { kBool, kFloat32, kFloat64, kInt32, kInt64, kObject };

constexpr index_t item_size(Type type) {
  return type == Type::kBool ? 1 : (type == Type::kFloat32 || type == Type::kInt32 ? 4 : 8);
}

/// What one entry returns and others take: a lattice, an index, a factor. A tape is one too.
struct Object {
  std::shared_ptr<void> value;
  const std::type_info* type = nullptr;
  Device device{};
  Type precision = Type::kFloat64;
  Shape shape{};
};

/// An option, or what an entry returns besides arrays. A choice is its index.
using Value = std::variant<std::monostate, bool, index_t, double, std::string, std::vector<double>,
                           Shape, Object>;

/// An operand or a result.
struct Slot {
  std::string name;

  /// Its place in the signature. A gradient has that of its operand.
  int parameter = 0;

  Type type = Type::kObject;

  /// Taken instead where `type` does not hold all values of the array's own.
  std::optional<Type> wider{};

  bool is_optional = false;

  /// Whether its type is the call's precision, so that it has a say in that.
  bool follows_precision = false;

  const std::type_info* object = nullptr;
};

struct Option {
  enum class Kind : std::uint8_t {
    kFlag,
    kInteger,
    kIntegers,
    kNumber,
    kNumbers,
    kChoice,
    kText,
    kDevice
  };

  std::string name;
  Kind kind = Kind::kFlag;
  bool is_optional = false;
  index_t least = 0;
  index_t most = 0;
  std::vector<std::string> choices{};
};

/// An array that lies on the call's device, or an object.
struct Argument {
  bool is_given = false;
  Type type = Type::kObject;
  void* data = nullptr;
  std::span<const index_t> shape{};
  std::span<const index_t> strides{};  ///< Empty if it is contiguous.
  const Object* object = nullptr;

  /// For `run_with_uploads`: it lies on the host, and is contiguous but for strides of 0.
  bool needs_upload = false;
};

/// Allocates a further result, contiguous and on the call's device, of a shape that values decide.
using Allocate = std::function<void*(const Shape&, Type)>;

struct Invocation {
  const Context& context;
  std::span<const Argument> operands;
  std::span<const Argument> results;
  const Allocate& allocate;

  /// If not null, a forward call leaves here what its backward call can reuse.
  Object* tape = nullptr;

  /// With a tape: a bit for each operand whose gradient will be asked for.
  index_t wanted = 0;
};

/// Shapes and options that an entry has accepted.
struct Plan {
  Match match;
  std::shared_ptr<void> options;
};

/// New values for integer options, by name.
using Amendments = std::vector<std::pair<std::string, index_t>>;

struct Traits {
  bool waits;
  bool varies_on_gpu;
};

/// A call gives the operands and then the options, in order.
struct Entry {
  /// "so3_distance", and as users know it, "so3.distance".
  std::string name;
  std::string title;

  Signature signature;
  std::vector<Slot> operands{};
  std::vector<Slot> results{};

  /// The entry's own; then `device`, unless an object decides that; and for a backward entry
  /// `wanted`, which has a bit for each operand whose gradient it is to give.
  std::vector<Option> options{};

  /// Throws for wrong shapes and options. It needs no memory of any array.
  std::function<Plan(GivenShapes operands, std::span<const Value> options)> plan{};

  std::function<Value(Plan& plan, const Invocation& invocation)> run{};

  /// The options for the same call with more batch axes in front, if they differ.
  std::function<Amendments(const Plan& plan)> amend_for_batch{};

  /// Whether it gives only arrays whose shapes the plan has, and perhaps then a real number.
  bool is_planned = true;
  bool returns_number = false;

  /// Whether it makes the host wait for more than its checks.
  bool waits = true;

  /// Whether a GPU adds in an order that varies.
  bool varies_on_gpu = false;

  /// The same two for one call, if its shapes and options may spare it either.
  std::function<Traits(const Plan& plan)> traits{};

  /// The operand in which it is linear, if `linear_beside` is given too.
  std::optional<int> linear{};
  std::optional<int> linear_beside{};

  /// Such an entry follows its forward one, and takes the same operands and then `grad`, the
  /// gradient of the first result.
  bool is_backward = false;

  /// The same entry in float64; null if it is that.
  const Entry* wide = nullptr;

  Traits traits_of(const Plan& call) const {
    return traits ? traits(call) : Traits{waits, varies_on_gpu};
  }

  const Entry& in(Type precision) const {
    return precision == Type::kFloat64 && wide != nullptr ? *wide : *this;
  }
};

/// `entry.run`, after the operands that need it have been copied to the GPU in the stream's order.
ZONO_API Value run_with_uploads(const Entry& entry, Plan& plan, const Invocation& invocation);

/// All entries, in float32.
ZONO_API const std::deque<Entry>& entries();

}  // namespace zono::ops
