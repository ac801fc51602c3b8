// What the front ends check, and that of `distance`.

#include "se3/front_end.hpp"

#include <cmath>

namespace zono::se3 {

bool holds_matrices(const char* name, const Shape& shape) {
  const bool are_matrices = shape.size() >= 2 && shape.back() == 4 && shape.end()[-2] == 4;
  if (!are_matrices && (shape.empty() || shape.back() != 7)) {
    throw_invalid(name, " must have shape (..., 7) or (..., 4, 4), not ", format_shape(shape));
  }
  return are_matrices;
}

void require_weight(const Options& options) {
  if (!std::isfinite(options.weight) || options.weight <= 0) {
    throw_invalid("weight must be positive and finite, not ", options.weight);
  }
}

namespace {

/// So that a wrong shape is told of both forms.
void require_one_form(const char* name, const GivenShape& rows, const GivenShape& matrices) {
  if (rows.has_value() == matrices.has_value()) {
    throw_invalid(name, " must be given in one form");
  }
  holds_matrices(name, to_shape(rows ? rows : matrices));
}

}  // namespace

Match match_distance(GivenShapes shapes, const Options& options) {
  require_weight(options);
  require_one_form("p", shapes[0], shapes[1]);
  require_one_form("q", shapes[2], shapes[3]);
  return {kDistance, shapes};
}

Match match_query(GivenShapes shapes, const index_t& k) {
  Match match(kQuery, shapes);
  match.define_as("batch", "rows", static_cast<int>(batch_of("q", match.shape("q")).size()));
  match.define("k", k);
  return match;
}

template <Real T>
void distance(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
              const AnyView<T>& out, const Options& options) {
  const auto [p_rows, p_matrices] = forms_of("p", p.shape());
  const auto [q_rows, q_matrices] = forms_of("q", q.shape());
  const std::array shapes = {p_rows, p_matrices, q_rows, q_matrices};
  match_distance(shapes, options).require_results(shapes_of(out));
  run_call(context, {"se3.distance", Needs::kNoWait}, [&](auto& call) {
    const so3::DeviceGroup group(call.backend(), so3::members_of<double>(options.symmetry, {}));
    const Pairs pairs{.p = read_poses(call, "p", p, out.shape(), options.scalar_first),
                      .q = read_poses(call, "q", q, out.shape(), options.scalar_first),
                      .count = product(out.shape()),
                      .group = group.view(),
                      .weight = options.weight};
    measure_pairs(call.backend(), pairs, call.output("out", out, Layout(out.shape())));
  });
}

template decltype(distance<float>) distance<float>;
template decltype(distance<double>) distance<double>;

}  // namespace zono::se3
