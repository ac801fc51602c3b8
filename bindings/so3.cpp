#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <utility>

#include "bindings.hpp"

namespace zono::bindings {
namespace {

using so3::Index;

/// The memory of a contiguous NumPy array, by the buffer protocol, which is quicker than DLPack.
class Borrowed {
 public:
  explicit Borrowed(nb::handle array, int request = PyBUF_FORMAT | PyBUF_ND) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, request) != 0) {
      PyErr_Clear();
    }
  }
  ~Borrowed() { PyBuffer_Release(&buffer_); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  template <class T>
  T* data() const {
    return static_cast<T*>(buffer_.buf);
  }

  /// Calls `body(view)` and returns true if this is one row of four floats or doubles.
  template <class Body>
  bool with_row(const Body& body) const {
    if (buffer_.obj == nullptr || buffer_.ndim != 1 || buffer_.shape[0] != 4) {
      return false;
    }
    const std::string_view format = buffer_.format;  // It has a prefix unless it is aligned.
    if (format == "f") {
      body(AnyView<const float>(data<float>(), {4}));
    } else if (format == "d") {
      body(AnyView<const double>(data<double>(), {4}));
    }
    return format == "f" || format == "d";
  }

 private:
  Py_buffer buffer_{};
};

// A planner makes these two calls with one NumPy row each. They return false for any other array.

template <Real T>
bool query_row(const Index<T>& index, nb::handle q, nb::handle distances, nb::handle indices,
               index_t k) {
  const Borrowed out_distances(distances, PyBUF_WRITABLE);
  const Borrowed out_indices(indices, PyBUF_WRITABLE);
  return Borrowed(q).with_row([&]<Real U>(const AnyView<const U>& row) {
    const nb::gil_scoped_release released;
    index.template query<U>(Context(), row, {out_distances.data<T>(), {k}},
                            {out_indices.data<index_t>(), {k}});
  });
}

template <Real T>
bool add_row(Index<T>& index, const Context& context, nb::handle rotation) {
  return Borrowed(rotation).with_row([&]<Real U>(const AnyView<const U>& row) {
    const nb::gil_scoped_release released;
    index.template add<U>(context, row);
  });
}

/// The methods whose rows have the precision `U`.
template <Real T, Real U>
void bind_searches(nb::class_<Index<T>>& type) {
  type.def(
      "query",
      [](const Index<T>& index, const Context& context, const Input<U>& q,
         const Output<T>& distances, const Output<index_t>& indices) {
        index.template query<U>(context, view(context, q), view(context, distances),
                                view(context, indices));
      },
      "context"_a, array_arg("q"), array_arg("distances"), array_arg("indices"), ReleaseGil());
  type.def(
      "query_radius",
      [](const Index<T>& index, const Context& context, const Input<U>& q, double radius) {
        return index.template query_radius<U>(context, view(context, q), radius);
      },
      "context"_a, array_arg("q"), "radius"_a, ReleaseGil());
  type.def(
      "add",
      [](Index<T>& index, const Context& context, const Input<U>& rotations) {
        index.template add<U>(context, view(context, rotations));
      },
      "context"_a, array_arg("rotations"), ReleaseGil());
}

template <Real T>
void bind_index(nb::module_& module, const std::string& bits) {
  using Found = so3::Neighbours<T>;
  nb::class_<Found>(module, ("Neighbours" + bits).c_str())
      .def("__len__", [](const Found& found) { return found.indices.size(); })
      .def(
          "deliver",
          [](const Found& found, const Context& context, const Output<T>& distances,
             const Output<index_t>& indices, const Output<index_t>& starts) {
            deliver(context, found.distances, distances);
            deliver(context, found.indices, indices);
            deliver(context, found.starts, starts);
          },
          "context"_a, array_arg("distances"), array_arg("indices"), array_arg("starts"),
          ReleaseGil());

  nb::class_<Index<T>> type(module, ("Index" + bits).c_str());
  type.def(nb::init<const Context&, const so3::Convention&>());
  type.def("__len__", &Index<T>::size, ReleaseGil());
  type.def("query_row", query_row<T>);
  type.def("add_row", add_row<T>);
  type.def("save", [](const Index<T>& index, const Context& context) {
    std::string bytes;
    {
      const nb::gil_scoped_release released;
      const Array<T, 2> rows = index.save(context);
      bytes.resize(rows.size() * sizeof(T));
      transfer(context, rows.data(), bytes.data(), bytes.size());
    }
    return nb::bytes(bytes.data(), bytes.size());
  });
  type.def(
      "restore",
      [](Index<T>& index, const Context& context, const Input<T>& saved) {
        index.restore(context, view(context, saved));
      },
      "context"_a, array_arg("saved"), ReleaseGil());
  bind_searches<T, float>(type);
  bind_searches<T, double>(type);
}

template <Real T, auto kFunction>
void of_pairs(const Context& context, const Input<T>& p, const Input<T>& q, const Output<T>& out,
              so3::Metric metric, const so3::Convention& convention) {
  kFunction(context, view(context, p), view(context, q), view(context, out), {metric, convention});
}

template <Real T>
void distance_backward(const Context& context, const Input<T>& grad, const Input<T>& p,
                       const Input<T>& q, const MaybeOutput<T>& d_p, const MaybeOutput<T>& d_q,
                       so3::Metric metric, const so3::Convention& convention) {
  so3::distance_backward<T>(context, view(context, grad), view(context, p), view(context, q),
                            view(context, d_p), view(context, d_q), {metric, convention});
}

template <Real T, auto kFunction>
void of_boxes(const Context& context, const Input<T>& q, const Input<T>& lower,
              const Input<T>& upper, const Output<T>& out, so3::Metric metric) {
  kFunction(context, view(context, q), view(context, lower), view(context, upper),
            view(context, out), metric);
}

template <Real T>
void bind_distances(nb::module_& module) {
  for (const auto& [name, function] : {std::pair("distance", &of_pairs<T, so3::distance<T>>),
                                       std::pair("cdist", &of_pairs<T, so3::cdist<T>>)}) {
    module.def(name, function, "context"_a, array_arg("p"), array_arg("q"), array_arg("out"),
               "metric"_a, "convention"_a, ReleaseGil());
  }
  module.def("distance_backward", distance_backward<T>, "context"_a, array_arg("grad"),
             array_arg("p"), array_arg("q"), array_arg("d_p").none(), array_arg("d_q").none(),
             "metric"_a, "convention"_a, ReleaseGil());
  for (const auto& [name, function] :
       {std::pair("box_distance", &of_boxes<T, so3::box_distance<T>>),
        std::pair("child_distances", &of_boxes<T, so3::child_distances<T>>)}) {
    module.def(name, function, "context"_a, array_arg("q"), array_arg("lower"), array_arg("upper"),
               array_arg("out"), "metric"_a, ReleaseGil());
  }
}

}  // namespace

void bind_so3(nb::module_& module) {
  nb::enum_<so3::Metric>(module, "Metric")
      .value("geodesic", so3::Metric::kGeodesic)
      .value("pseudo", so3::Metric::kPseudo)
      .value("pseudo_signed", so3::Metric::kPseudoSigned);
  nb::class_<so3::Symmetry>(module, "Symmetry")
      .def(nb::init<>())
      .def(nb::init<std::string_view>())
      .def(nb::init<const std::vector<so3::Symmetry::Member>&>(), ReleaseGil())
      .def_ro_static("max_members", &so3::Symmetry::kMaxMembers);
  nb::class_<so3::Convention>(module, "Convention")
      .def("__init__", [](so3::Convention* self, const so3::Symmetry& symmetry, bool is_left,
                          bool scalar_first) {
        new (self)
            so3::Convention{symmetry, is_left ? so3::Side::kLeft : so3::Side::kRight, scalar_first};
      });
  module.def(
      "grid",
      [](const nb::ndarray<double, nb::shape<-1, 4>, nb::c_contig, nb::device::cpu>& out) {
        so3::grid({out.data(), {static_cast<index_t>(out.shape(0)), 4}});
      },
      array_arg("out"), ReleaseGil());
  bind_distances<float>(module);
  bind_distances<double>(module);
  bind_index<float>(module, "32");
  bind_index<double>(module, "64");
}

}  // namespace zono::bindings
