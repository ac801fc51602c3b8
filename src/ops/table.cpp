#include "ops/table.hpp"

#include <algorithm>
#include <limits>

#include "core/call/dispatch.hpp"
#include "ops/describe.hpp"

namespace zono::ops {
namespace {

bool is_object(const Slot& slot) { return slot.type == Type::kObject; }

index_t bytes_of(const Argument& array) {
  index_t bytes = item_size(array.type);
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    bytes *= array.strides[axis] == 0 ? 1 : array.shape[axis];
  }
  return bytes;
}

void add_common_options(Entry& entry) {
  if (std::ranges::none_of(entry.operands, is_object)) {
    entry.options.push_back({"device", Option::Kind::kDevice, true});
  }
  if (entry.is_backward) {
    entry.options.push_back(
        {"wanted", Option::Kind::kInteger, false, 0, std::numeric_limits<index_t>::max()});
  }
}

template <Real T>
std::deque<Entry>& describe_all() {
  // Never destroyed, since other threads may be in a call while the process exits.
  Table<T> table{*new std::deque<Entry>()};
  describe_lattice(table);
  describe_voronoi(table);
  describe_sparse(table);
  describe_so3(table);
  describe_optimize(table);
  describe_fitting(table);
  describe_image(table);
  describe_mean_field(table);
  describe_geodesic(table);
  describe_align(table);
  describe_se3(table);
  std::ranges::for_each(table.entries, add_common_options);
  return table.entries;
}

void mark_precision(std::vector<Slot>& narrow, const std::vector<Slot>& wide) {
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    narrow[i].follows_precision = is_object(narrow[i]) ? *narrow[i].object != *wide[i].object
                                                       : narrow[i].type != wide[i].type;
  }
}

std::deque<Entry>& pair_up(std::deque<Entry>& narrow, const std::deque<Entry>& wide) {
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    narrow[i].wide = &wide[i];
    mark_precision(narrow[i].operands, wide[i].operands);
    mark_precision(narrow[i].results, wide[i].results);
  }
  return narrow;
}

}  // namespace

Value run_with_uploads(const Entry& entry, Plan& plan, const Invocation& invocation) {
  Value value;
  const Function function{entry.title.c_str(),
                          entry.traits_of(plan).waits ? Needs::kWaits : Needs::kNoWait};
  dispatch(invocation.context, function, [&](const auto& backend) {
    std::vector<Argument> operands(invocation.operands.begin(), invocation.operands.end());
    std::vector<Array<std::byte, 1>> copies;
    for (Argument& operand : operands) {
      if (operand.needs_upload) {
        const index_t bytes = bytes_of(operand);
        copies.push_back(backend.template allocate<std::byte>(bytes));
        backend.upload(operand.data, copies.back().data(), bytes);
        operand.data = copies.back().data();
      }
    }
    value = entry.run(plan, {invocation.context, operands, invocation.results, invocation.allocate,
                             invocation.tape, invocation.wanted});
  });
  return value;
}

const std::deque<Entry>& entries() {
  static const std::deque<Entry>& all = pair_up(describe_all<float>(), describe_all<double>());
  return all;
}

}  // namespace zono::ops
