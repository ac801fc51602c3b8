#include "zono/voronoi.hpp"

#include "core/call/call.hpp"
#include "voronoi/reconstruct.hpp"
#include "voronoi/refusal.hpp"
#include "voronoi/signatures.hpp"
#include "voronoi/steps.hpp"

namespace zono::voronoi {
namespace {

template <class AnyBackend>
Check overflow_check(Call<AnyBackend>& call, const char* result, const Shape& batch) {
  return call.check([=](index_t index) {
    throw_invalid("the ", result, " of ", name_element("matrices", batch, index),
                  " overflows its type");
  });
}

/// The argument that all functions but `reconstruct` share.
template <Real T>
class Batch {
 public:
  Batch(const AnyView<const T>& matrices, const Match& match, const Options& options)
      : matrices_(matrices),
        is_packed_(options.packed),
        dimension_(static_cast<int>(match["d"])),
        shape_(match.batch()) {}

  int dimension() const { return dimension_; }
  const Shape& shape() const { return shape_; }

  template <class AnyBackend>
  Matrices<T> read(Call<AnyBackend>& call) const {
    const auto raise_asymmetric = [shape = shape_](index_t index) {
      throw_asymmetric("matrices", shape, index);
    };
    const auto raise_indefinite = [shape = shape_](index_t index) {
      throw_indefinite("matrices", shape, index);
    };
    const auto raise_out_of_range = [shape = shape_](index_t index) {
      throw_invalid(name_element("matrices", shape, index),
                    " is too ill-conditioned: its offsets could pass the limit of 2^31 - 1 = "
                    "2147483647, or its least eigenvalue is lost in the rounding of its greatest");
    };
    return {.input = call.input("matrices", matrices_, Layout(matrices_.shape())),
            .count = product(shape_),
            .is_packed = is_packed_,
            .symmetric = call.check(raise_asymmetric),
            .definite = call.check(raise_indefinite),
            .in_range = call.check(raise_out_of_range)};
  }

 private:
  const AnyView<const T>& matrices_;
  bool is_packed_;
  int dimension_;
  Shape shape_;
};

template <int d = 1, class AnyBackend, Real T>
void solve_all(const AnyBackend& backend, int dimension, const Matrices<T>& matrices,
               const Outputs<T>& outputs) {
  if (dimension == d) {
    run(backend, SolveMatrix<T, d>{matrices, outputs, backend.constant(atlas<d>())});
  } else if constexpr (d < kMaxDimension) {
    solve_all<d + 1>(backend, dimension, matrices, outputs);
  }
}

Match match_matrices(const Signature& signature, GivenShapes shapes, const Options& options) {
  const int d = dimension_of(to_shape(shapes[0]), options);
  Match match(signature, shapes);
  match.specialise(options.packed ? "entries" : "d");
  if (options.packed) {
    match.define("d", d);
  }
  return match;
}

}  // namespace

Match match_decompose(GivenShapes shapes, const Options& options) {
  Match match = match_matrices(options.packed ? kDecomposePacked : kDecompose, shapes, options);
  match.define("K", num_weights(static_cast<int>(match["d"])));
  return match;
}

Match match_reduce(GivenShapes shapes, const Options& options) {
  return match_matrices(options.packed ? kReducePacked : kReduce, shapes, options);
}

int dimension_of(const Shape& matrices, const Options& options) {
  const std::size_t rank = matrices.size();
  for (int d = 1; d <= kMaxDimension; ++d) {
    if (options.packed ? rank >= 1 && matrices[rank - 1] == d * (d + 1) / 2
                       : rank >= 2 && matrices[rank - 1] == d && matrices[rank - 2] == d) {
      return d;
    }
  }
  throw_invalid(options.packed ? "packed matrices must have shape (..., d (d + 1) / 2)"
                               : "matrices must have shape (..., d, d)",
                " with d from 1 to ", kMaxDimension, ", not ", format_shape(matrices));
}

template <Real T>
void decompose(const Context& context, const AnyView<const T>& matrices, const AnyView<T>& weights,
               const AnyView<std::int32_t>& offsets, const Options& options) {
  const Match match = match_decompose(shapes_of(matrices), options);
  match.require_results(shapes_of(weights, offsets));
  const Batch<T> batch(matrices, match, options);
  run_call(context, {"decompose", Needs::kNoWait}, [&](auto& call) {
    const Matrices<T> input = batch.read(call);
    const Decompose<T> step{.weights = call.output("weights", weights, Layout(weights.shape())),
                            .offsets = call.output("offsets", offsets, Layout(offsets.shape()))};
    solve_all(call.backend(), batch.dimension(), input, {.decompose = step});
  });
}

template <Real T>
void decompose_backward(const Context& context, const AnyView<const T>& grad,
                        const AnyView<const T>& matrices, const AnyView<T>& d_matrices,
                        const Options& options) {
  const Match match = match_decompose(shapes_of(matrices), options);
  const Batch<T> batch(matrices, match, options);
  require_shape("grad", grad.shape(), match.shape("weights"));
  require_shape("d_matrices", d_matrices.shape(), matrices.shape());
  run_call(context, {"decompose", Needs::kNoWait, Direction::kBackward}, [&](auto& call) {
    const Matrices<T> input = batch.read(call);
    const PullBack<T> step{
        .grad = call.input("grad", grad, Layout(grad.shape())),
        .d_matrices = call.output("d_matrices", d_matrices, Layout(matrices.shape())),
        .is_packed = options.packed,
        .overflow = overflow_check(call, "gradient", batch.shape())};
    solve_all(call.backend(), batch.dimension(), input, {.pull_back = step});
  });
}

template <Real T>
void reduce(const Context& context, const AnyView<const T>& matrices, const Reduction<T>& out,
            const Options& options) {
  const Match match = match_reduce(shapes_of(matrices), options);
  match.require_results(shapes_of(out.basis, out.vertex, out.objective));
  const Batch<T> batch(matrices, match, options);
  const Layout items(batch.shape());
  run_call(context, {"reduce", Needs::kNoWait}, [&](auto& call) {
    const Matrices<T> input = batch.read(call);
    const Reduce<T> step{.basis = call.output("basis", out.basis, Layout(out.basis.shape())),
                         .vertex = call.output("vertex", out.vertex, items),
                         .objective = call.output("objective", out.objective, items),
                         .overflow = overflow_check(call, "objective", batch.shape())};
    solve_all(call.backend(), batch.dimension(), input, {.reduce = step});
  });
}

template <Real T, class Offset>
void reconstruct(const Context& context, const AnyView<const T>& weights,
                 const std::type_identity_t<AnyView<const Offset>>& offsets,
                 const AnyView<T>& matrices) {
  const Match match(kReconstruct, shapes_of(weights, offsets));
  match.require_results(shapes_of(matrices));
  const Shape batch = match.batch();
  const index_t terms = match["K"];
  const auto d = static_cast<int>(match["d"]);
  run_call(context, {"reconstruct", Needs::kNoWait}, [&](auto& call) {
    const Terms<T, Offset> given = {
        .weights = call.input("weights", weights, Layout(joined(batch, {terms}))),
        .offsets = call.input("offsets", offsets, Layout(joined(batch, {terms, d})),
                              "must be an integer within the limit of 2^31 - 1 = 2147483647"),
        .count = product(batch),
        .per_matrix = terms,
        .dimension = d};
    T* const sums = call.output("matrices", matrices, Layout(matrices.shape()));
    sum_terms(call.backend(), given, sums, overflow_check(call, "sum", batch));
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(T)                                                                     \
  template void decompose(const Context&, const AnyView<const T>&, const AnyView<T>&,           \
                          const AnyView<std::int32_t>&, const Options&);                        \
  template void decompose_backward(const Context&, const AnyView<const T>&,                     \
                                   const AnyView<const T>&, const AnyView<T>&, const Options&); \
  template void reduce(const Context&, const AnyView<const T>&, const Reduction<T>&,            \
                       const Options&);                                                         \
  template void reconstruct<T, std::int32_t>(const Context&, const AnyView<const T>&,           \
                                             const AnyView<const std::int32_t>&,                \
                                             const AnyView<T>&);                                \
  template void reconstruct<T, double>(const Context&, const AnyView<const T>&,                 \
                                       const AnyView<const double>&, const AnyView<T>&)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::voronoi
