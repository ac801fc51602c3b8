// Shows Python the table: a function for each entry, and what bridges need to know of it.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "core/runtime/text.hpp"

namespace zono::bindings {
namespace {

using ops::Entry, ops::Object, ops::Option, ops::Slot, ops::Type;

using Arguments = nb::typed<nb::tuple, nb::any, nb::ellipsis>;

struct KindOfOption {
  const char* name;
  const char* annotation;
};

/// In the order of `Option::Kind`.
constexpr std::array<KindOfOption, 8> kKinds = {
    {{"flag", "bool"},
     {"integer", "int"},
     {"integers", "collections.abc.Sequence[int]"},
     {"number", "float"},
     {"numbers", "float | collections.abc.Sequence[float]"},
     {"choice", "str"},
     {"text", "str"},
     {"device", "str"}}};

const KindOfOption& kind_of(const Option& option) { return kKinds[static_cast<int>(option.kind)]; }

std::string stub_of(const Entry& entry) {
  std::string stub = "def " + entry.name + "(";
  for (const Slot& slot : entry.operands) {
    stub += slot.name + (slot.type == Type::kObject ? ": Object, " : ": object, ");
  }
  for (const Option& option : entry.options) {
    stub += concatenate(option.name, ": ", kind_of(option).annotation,
                        option.is_optional ? " | None, " : ", ");
  }
  return stub + "/) -> typing.Any";
}

/// Copies of the call's options, in the plain values that `read_options` takes.
nb::typed<nb::list, nb::any> plain_options(const Entry& entry, const Arguments& arguments) {
  nb::list options;
  for (ops::Value& value : read_options(entry, arguments)) {
    const Option& option = entry.options[options.size()];
    options.append(option.kind == Option::Kind::kChoice
                       ? nb::cast(option.choices[std::get<index_t>(value)])
                       : to_python(std::move(value)));
  }
  return options;
}

/// A plan for arguments with shapes in place of their arrays, which it borrows.
struct Rehearsal {
  std::vector<std::optional<Shape>> shapes;
  ops::Plan plan;

  Rehearsal(const Entry& entry, const Arguments& arguments)
      : shapes(entry.operands.size()), plan(plan_for(entry, arguments)) {}

 private:
  ops::Plan plan_for(const Entry& entry, const Arguments& arguments) {
    const std::vector<ops::Value> options = read_options(entry, arguments);
    std::vector<GivenShape> given;
    for (std::optional<Shape>& shape : shapes) {
      if (const nb::handle extents = arguments[given.size()]; !extents.is_none()) {
        shape.emplace();
        for (const nb::handle extent : extents) {
          shape->push_back(nb::cast<index_t>(extent));
        }
      }
      given.push_back(given_shape(shape));
    }
    return entry.in(Type::kFloat64).plan(given, options);
  }
};

/// For each operand of the signature, its number of batch axes or -1, and its rank as the entry
/// sees it. Then the options that change with more batch axes.
Arguments plan_batch(const Entry& entry, const Arguments& arguments) {
  const Rehearsal rehearsal(entry, arguments);
  const Match& match = rehearsal.plan.match;
  nb::list ranks;
  for (int operand = 0; operand < entry.signature.operands(); ++operand) {
    ranks.append(nb::make_tuple(match.batch_rank(operand), match.shape(operand).size()));
  }
  const auto& amend = entry.in(Type::kFloat64).amend_for_batch;
  return nb::make_tuple(ranks, amend ? amend(rehearsal.plan) : ops::Amendments());
}

/// Each result's extents, as numbers or as (operand, axis), and the axes whose extents those
/// numbers depend on.
Arguments plan_shapes(const Entry& entry, const Arguments& arguments) {
  const Rehearsal rehearsal(entry, arguments);
  const Match& match = rehearsal.plan.match;
  const auto pair_of = [](Match::Origin origin) {
    return nb::make_tuple(origin.operand, origin.axis);
  };
  nb::list results;
  for (const Slot& slot : entry.results) {
    nb::list extents;
    for (const Match::Extent& extent : match.extents(slot.parameter)) {
      extents.append(extent.origin ? pair_of(*extent.origin) : nb::cast(extent.value));
    }
    results.append(extents);
  }
  nb::list specialised;
  for (const Match::Origin origin : match.specialised()) {
    specialised.append(pair_of(origin));
  }
  return nb::make_tuple(results, specialised);
}

/// Whether the call waits, and whether its bits vary on a GPU.
std::pair<bool, bool> plan_traits(const Entry& entry, const Arguments& arguments) {
  const ops::Traits traits = entry.in(Type::kFloat64).traits_of(Rehearsal(entry, arguments).plan);
  return {traits.waits, traits.varies_on_gpu};
}

void bind_descriptions(nb::module_& module) {
  nb::class_<Slot>(module, "Slot")
      .def_ro("name", &Slot::name)
      .def_ro("parameter", &Slot::parameter)
      .def_ro("is_optional", &Slot::is_optional)
      .def_prop_ro("type", [](const Slot& slot) {
        const bool is_real = slot.follows_precision && slot.type != Type::kObject;
        return is_real ? "real" : name_of(slot.wider.value_or(slot.type));
      });
  nb::class_<Option>(module, "Option")
      .def_ro("name", &Option::name)
      .def_prop_ro("kind", [](const Option& option) { return kind_of(option).name; })
      .def_ro("is_optional", &Option::is_optional)
      .def_ro("least", &Option::least)
      .def_ro("most", &Option::most)
      .def_ro("choices", &Option::choices);
  nb::class_<Entry>(module, "Entry")
      .def_ro("name", &Entry::name)
      .def_ro("title", &Entry::title)
      .def_ro("operands", &Entry::operands)
      .def_ro("results", &Entry::results)
      .def_ro("options", &Entry::options)
      .def_ro("is_planned", &Entry::is_planned)
      .def_ro("returns_number", &Entry::returns_number)
      .def_ro("waits", &Entry::waits)
      .def_ro("varies_on_gpu", &Entry::varies_on_gpu)
      .def_prop_ro("has_traits", [](const Entry& entry) { return entry.traits != nullptr; })
      .def_ro("linear", &Entry::linear)
      .def_ro("linear_beside", &Entry::linear_beside)
      .def_ro("is_backward", &Entry::is_backward)
      .def("plain_options", plain_options)
      .def("plan_shapes", plan_shapes)
      .def("plan_batch", plan_batch)
      .def("plan_traits", plan_traits)
      .def("wanted_if_plain",
           [](const Entry& entry, const Arguments& arguments) {
             return wanted_if_plain(entry, arguments);
           })
      .def(
          "train",
          [](const Entry& entry, const Arguments& arguments, Object* tape, index_t wanted) {
            return nb::borrow<nb::any>(call(entry, arguments, {true, tape, wanted}));
          },
          nb::arg("arguments"), nb::arg("tape").none() = nb::none(), nb::arg("wanted") = 0);
}

}  // namespace

void bind_table(nb::module_& module) {
  nb::class_<Object>(module, "Object", nb::is_weak_referenceable())
      .def(nb::init<>())
      .def_ro("shape", &Object::shape)
      .def_prop_ro("device", [](const Object& object) { return object.device.name(); })
      .def_prop_rw(
          "precision", [](const Object& object) { return name_of(object.precision); },
          [](Object& object, const std::string& name) {
            object.precision = name == name_of(Type::kFloat32) ? Type::kFloat32 : Type::kFloat64;
          });
  bind_descriptions(module);

  std::vector<const Entry*> all;
  for (const Entry& entry : ops::entries()) {
    all.push_back(&entry);
    module.def(
        entry.name.c_str(), [&entry](const nb::args& arguments) { return call(entry, arguments); },
        nb::sig(stub_of(entry).c_str()));
  }
  module.def("entries", [all] { return all; }, nb::rv_policy::reference);
  module.def("connect", [](nb::object kind_of, nb::object inspected, nb::object plain_option,
                           nb::object share_cores) {
    callbacks = {kind_of(nb::none()).release(), kind_of.release(), inspected.release(),
                 plain_option.release(), share_cores.release()};
  });
}

}  // namespace zono::bindings
