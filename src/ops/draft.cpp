#include "ops/draft.hpp"

#include <algorithm>
#include <locale>
#include <numeric>

#include "core/call/shape.hpp"

namespace zono::ops {

Draft::Draft(std::deque<Entry>& entries, const char* title, const Signature& signature)
    : entries_(entries),
      forward_(entries.emplace_back(Entry{.name = title, .title = title, .signature = signature})),
      current_(&forward_),
      complete_([&own = forward_.signature](GivenShapes shapes, const void* /*options*/) {
        return Match(own, shapes);
      }),
      loose_(signature.operands()) {
  for (char& letter : forward_.name) {
    letter = letter == '.' ? '_' : std::tolower(letter, std::locale::classic());
  }
  for (int place = 0; place < signature.size(); ++place) {
    (place < signature.operands() ? forward_.operands : forward_.results)
        .push_back({.name = std::string(signature[place].name),
                    .parameter = place,
                    .is_optional = signature[place].is_optional});
  }
  std::iota(loose_.begin(), loose_.end(), 0);
}

Draft::Draft(const Draft&) = default;
Draft::~Draft() = default;

void Draft::add_option(const char* name, Option::Kind kind, bool is_optional, const Limits& limits,
                       SetOption set) {
  forward_.options.push_back({name,
                              kind,
                              is_optional,
                              limits.least,
                              limits.most,
                              {limits.choices.begin(), limits.choices.end()}});
  setters_.push_back(std::move(set));
}

Slot& Draft::add_member(const char* operand, SetOperand set) {
  const int place = forward_.signature.parameter(operand);
  std::erase(loose_, place);
  members_.emplace_back(place, std::move(set));
  return forward_.operands[place];
}

void Draft::set_rule(Complete complete) { complete_ = std::move(complete); }

void Draft::begin_forward(Make make) {
  forward_.plan = [make, setters = setters_, complete = complete_](GivenShapes shapes,
                                                                   std::span<const Value> values) {
    std::shared_ptr<void> options = make();
    for (std::size_t i = 0; i < setters.size(); ++i) {
      setters[i](options.get(), values[i]);
    }
    return Plan{complete(shapes, options.get()), std::move(options)};
  };
}

void Draft::begin_backward(std::initializer_list<const char*> operands) {
  Entry& entry = entries_.emplace_back(forward_);
  entry.name += "_backward";
  entry.is_backward = true;
  entry.results.clear();
  for (const char* operand : operands) {
    entry.results.push_back({.name = concatenate("d_", operand),
                             .parameter = entry.signature.parameter(operand),
                             .is_optional = true});
  }
  const int result = forward_.results.front().parameter;
  entry.plan = [&forward = forward_, result](GivenShapes shapes, std::span<const Value> values) {
    Plan plan = forward.plan(shapes, values);
    require_shape("grad", to_shape(shapes.back()), plan.match.shape(result));
    return plan;
  };
  const auto is_array = [&](int place) { return entry.operands[place].type != Type::kObject; };
  loose_.insert(std::ranges::find_if(loose_, is_array), static_cast<int>(entry.operands.size()));
  entry.operands.push_back({.name = "grad", .parameter = result});
  current_ = &entry;
  operands_taken_ = results_taken_ = 0;
}

int Draft::next_slot(bool is_result, void (*declare)(Slot&)) {
  const int place = is_result ? results_taken_++ : loose_.at(operands_taken_++);
  Slot& slot = (is_result ? current_->results : current_->operands).at(place);
  declare(slot);
  return place;
}

void Draft::finish(Run run, bool returns_object) {
  if (returns_object) {
    current_->results.pop_back();
  }
  current_->run = [run = std::move(run), members = members_](Plan& plan,
                                                             const Invocation& invocation) {
    for (const auto& [place, set] : members) {
      set(plan.options.get(), invocation.operands[place]);
    }
    return run(plan.options.get(), invocation);
  };
}

}  // namespace zono::ops
