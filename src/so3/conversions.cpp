// The front ends of the conversions.

#include "so3/conversions.hpp"

#include "so3/front_end.hpp"

namespace zono::so3 {
namespace {

template <class AnyBackend, Real T>
NewRotations<T> new_rotations(Call<AnyBackend>& call, const AnyView<T>& out, bool scalar_first) {
  return {call.output("out", out, Layout(out.shape())), product(out.shape()) / 4, scalar_first};
}

}  // namespace

template <Real T>
void from_matrix(const Context& context, const AnyView<const T>& matrices, const AnyView<T>& out,
                 bool scalar_first) {
  const Match match(kFromMatrix, shapes_of(matrices));
  match.require_results(shapes_of(out));
  run_call(context, {"so3.from_matrix", Needs::kNoWait}, [&](auto& call) {
    const T* entries = call.input("matrices", matrices, Layout(matrices.shape())).data;
    const Check is_rotation = call.check([batch = match.batch()](index_t index) {
      throw_invalid(name_element("matrices", batch, index),
                    " is no rotation: ", kRotationMatrixRule);
    });
    convert_matrices(call.backend(), entries, is_rotation, new_rotations(call, out, scalar_first));
  });
}

template <Real T>
void from_euler(const Context& context, const AnyView<const T>& angles, const AnyView<T>& out,
                const EulerOptions& options) {
  match_euler(shapes_of(angles), options).require_results(shapes_of(out));
  EulerAxes axes{{}, options.axes[0] <= 'Z', options.degrees};
  each<3>([&](int k) { axes.axes[k] = options.axes[k] - (axes.are_intrinsic ? 'X' : 'x'); });
  run_call(context, {"so3.from_euler", Needs::kNoWait}, [&](auto& call) {
    const Input<T> given = call.input("angles", angles, Layout(angles.shape()));
    convert_angles(call.backend(), given, axes, new_rotations(call, out, options.scalar_first));
  });
}

template <Real T>
void relative(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
              const AnyView<T>& out, bool scalar_first) {
  const Match match = match_rotations(kRelative, shapes_of(p, q));
  match.require_results(shapes_of(out));
  const Convention convention{.scalar_first = scalar_first};
  run_call(context, {"so3.relative", Needs::kNoWait}, [&](auto& call) {
    const Rotations from = read_rotations(call, "p", p, match.batch(), convention);
    const Rotations to = read_rotations(call, "q", q, match.batch(), convention);
    relate(call.backend(), from, to, new_rotations(call, out, scalar_first));
  });
}

#define ZONO_INSTANTIATE(T)                         \
  template decltype(from_matrix<T>) from_matrix<T>; \
  template decltype(from_euler<T>) from_euler<T>;   \
  template decltype(relative<T>) relative<T>

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::so3
