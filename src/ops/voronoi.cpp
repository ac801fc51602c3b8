#include "ops/describe.hpp"
#include "voronoi/signatures.hpp"

namespace zono::ops {
namespace {

using voronoi::Options;

template <Real T>
void reduce(const Context& context, const In<T>& matrices, const Out<std::int32_t>& basis,
            const Out<std::int64_t>& vertex, const Out<T>& objective, const Options& options) {
  voronoi::reduce<T>(context, matrices, {basis, vertex, objective}, options);
}

/// Wide offsets come as doubles, in which a value that is out of range can still be seen.
template <Real T>
void reconstruct(const Context& context, const In<T>& weights,
                 const Either<std::int32_t, double>& offsets, const Out<T>& matrices) {
  const auto sum = [&]<class Offset>(const AnyView<const Offset>& given) {
    voronoi::reconstruct<T, Offset>(context, weights, given, matrices);
  };
  std::visit(sum, offsets);
}

}  // namespace

template <Real T>
void describe_voronoi(Table<T>& table) {
  add<Options>(table, "decompose", voronoi::kDecompose)
      .option("packed", &Options::packed)
      .shapes(voronoi::match_decompose)
      .needs_no_wait()
      .forward(voronoi::decompose<T>)
      .backward({"matrices"}, voronoi::decompose_backward<T>);
  add<Options>(table, "reduce", voronoi::kReduce)
      .option("packed", &Options::packed)
      .shapes(voronoi::match_reduce)
      .needs_no_wait()
      .forward(reduce<T>);
  add(table, "reconstruct", voronoi::kReconstruct).needs_no_wait().forward(reconstruct<T>);
}

ZONO_DESCRIBE_BOTH(describe_voronoi);

}  // namespace zono::ops
