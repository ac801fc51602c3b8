#include "zono/voronoi.hpp"

#include "core/call/call.hpp"
#include "voronoi/reconstruct.hpp"
#include "voronoi/refusal.hpp"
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
  Batch(const AnyView<const T>& matrices, const Options& options)
      : matrices_(matrices),
        is_packed_(options.packed),
        dimension_(dimension_of(matrices.shape(), options)),
        shape_(without_last(matrices.shape(), is_packed_ ? 1 : 2)) {}

  int dimension() const { return dimension_; }
  const Shape& shape() const { return shape_; }

  /// Of an argument that has an item of this shape for each matrix.
  Layout layout(const char* name, const Shape& argument, const Shape& item) const {
    require_shape(name, argument, joined(shape_, item));
    return Layout(argument);
  }

  template <class AnyBackend>
  Matrices<T> read(Call<AnyBackend>& call) const {
    const auto raise_asymmetric = [this](index_t index) {
      throw_asymmetric("matrices", shape_, index);
    };
    const auto raise_indefinite = [this](index_t index) {
      throw_indefinite("matrices", shape_, index);
    };
    const auto raise_out_of_range = [this](index_t index) {
      throw_invalid(name_element("matrices", shape_, index),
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

}  // namespace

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
  const Batch<T> batch(matrices, options);
  const int d = batch.dimension();
  const Layout of_weights = batch.layout("weights", weights.shape(), {num_weights(d)});
  const Layout of_offsets = batch.layout("offsets", offsets.shape(), {num_weights(d), d});
  run_call(context, [&](auto& call) {
    const Matrices<T> input = batch.read(call);
    const Decompose<T> step{.weights = call.output("weights", weights, of_weights),
                            .offsets = call.output("offsets", offsets, of_offsets)};
    solve_all(call.backend(), d, input, {.decompose = step});
  });
}

template <Real T>
void decompose_backward(const Context& context, const AnyView<const T>& grad,
                        const AnyView<const T>& matrices, const AnyView<T>& d_matrices,
                        const Options& options) {
  const Batch<T> batch(matrices, options);
  const Layout of_grad = batch.layout("grad", grad.shape(), {num_weights(batch.dimension())});
  require_shape("d_matrices", d_matrices.shape(), matrices.shape());
  run_call(context, Direction::kBackward, [&](auto& call) {
    const Matrices<T> input = batch.read(call);
    const PullBack<T> step{
        .grad = call.input("grad", grad, of_grad),
        .d_matrices = call.output("d_matrices", d_matrices, Layout(matrices.shape())),
        .is_packed = options.packed,
        .overflow = overflow_check(call, "gradient", batch.shape())};
    solve_all(call.backend(), batch.dimension(), input, {.pull_back = step});
  });
}

template <Real T>
void reduce(const Context& context, const AnyView<const T>& matrices, const Reduction<T>& out,
            const Options& options) {
  const Batch<T> batch(matrices, options);
  const int d = batch.dimension();
  const Layout of_basis = batch.layout("basis", out.basis.shape(), {d, d});
  const Layout of_vertex = batch.layout("vertex", out.vertex.shape(), {});
  const Layout of_objective = batch.layout("objective", out.objective.shape(), {});
  run_call(context, [&](auto& call) {
    const Matrices<T> input = batch.read(call);
    const Reduce<T> step{.basis = call.output("basis", out.basis, of_basis),
                         .vertex = call.output("vertex", out.vertex, of_vertex),
                         .objective = call.output("objective", out.objective, of_objective),
                         .overflow = overflow_check(call, "objective", batch.shape())};
    solve_all(call.backend(), d, input, {.reduce = step});
  });
}

template <Real T, class Offset>
void reconstruct(const Context& context, const AnyView<const T>& weights,
                 const std::type_identity_t<AnyView<const Offset>>& offsets,
                 const AnyView<T>& matrices) {
  const bool terms_agree =
      weights.rank() >= 1 && offsets.rank() >= 2 && weights.extent(-1) == offsets.extent(-2);
  const std::optional<Shape> batch =
      terms_agree ? broadcast(without_last(weights.shape(), 1), without_last(offsets.shape(), 2))
                  : std::nullopt;
  if (!batch || offsets.extent(-1) < 1 || offsets.extent(-1) > kMaxDimension) {
    throw_invalid("weights and offsets must have shapes (..., K) and (..., K, d) with d from 1 to ",
                  kMaxDimension, ", not ", format_shape(weights.shape()), " and ",
                  format_shape(offsets.shape()));
  }
  const index_t terms = weights.extent(-1);
  const auto d = static_cast<int>(offsets.extent(-1));
  require_shape("matrices", matrices.shape(), joined(*batch, {d, d}));
  run_call(context, [&](auto& call) {
    const Terms<T, Offset> given = {
        .weights = call.input("weights", weights, Layout(joined(*batch, {terms}))),
        .offsets = call.input("offsets", offsets, Layout(joined(*batch, {terms, d})),
                              "must be an integer within the limit of 2^31 - 1 = 2147483647"),
        .count = product(*batch),
        .per_matrix = terms,
        .dimension = d};
    T* const sums = call.output("matrices", matrices, Layout(matrices.shape()));
    sum_terms(call.backend(), given, sums, overflow_check(call, "sum", *batch));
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
