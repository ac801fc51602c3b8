#pragma once

#include <initializer_list>
#include <limits>
#include <utility>

#include "ops/table.hpp"

namespace zono::ops {

/// The range of an integer, or the names of an enumeration's values in their order.
struct Limits {
  index_t least = 0;
  index_t most = std::numeric_limits<index_t>::max();
  std::vector<const char*> choices;

  Limits() = default;
  Limits(index_t least, index_t most) : least(least), most(most) {}
  Limits(std::initializer_list<const char*> names) : choices(names) {}
};

/// What of describing an entry does not depend on types. Functions get options by a pointer.
class Draft {
 public:
  using SetOption = std::function<void(void* options, const Value& value)>;
  using SetOperand = std::function<void(void* options, const Argument& operand)>;
  using Complete = std::function<Match(GivenShapes shapes, const void* options)>;
  using Run = std::function<Value(void* options, const Invocation& invocation)>;

  /// Makes options with their defaults.
  using Make = std::shared_ptr<void> (*)();

  Draft(std::deque<Entry>& entries, const char* title, const Signature& signature);
  Draft(const Draft&);
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  void add_option(const char* name, Option::Kind kind, bool is_optional, const Limits& limits,
                  SetOption set);
  Slot& add_member(const char* operand, SetOperand set);
  void set_rule(Complete complete);

  /// One of these comes before a function's parameters, and `finish` after them.
  void begin_forward(Make make);
  void begin_backward(std::initializer_list<const char*> operands);

  /// Lets `declare` type the next operand or result, and returns its place.
  int next_slot(bool is_result, void (*declare)(Slot&));

  void finish(Run run, bool returns_object);

  Entry& current() const { return *current_; }

 private:
  std::deque<Entry>& entries_;
  Entry& forward_;
  Entry* current_;
  std::vector<SetOption> setters_;
  std::vector<std::pair<int, SetOperand>> members_;
  Complete complete_;

  /// The operands that are parameters of their own, and how many of each list have been taken.
  std::vector<int> loose_;
  int operands_taken_ = 0;
  int results_taken_ = 0;
};

}  // namespace zono::ops
