#include "zono/lattice.hpp"

#include "lattice/signatures.hpp"
#include "ops/describe.hpp"

namespace zono::ops {
namespace {

using lattice::Lattice, lattice::Options;

template <Real T>
void gaussian_filter(const Context& context, const In<T>& values, const In<T>& positions,
                     const Out<T>& out, Options<T> options, lattice::Tape<T>* tape, Wanted wanted) {
  // The Gaussian gradient's tape is large, and only points that move need it.
  if (!wanted.has(1) && !wanted.has(2)) {
    options.position_gradient = lattice::PositionGradient::kExact;
  }
  lattice::gaussian_filter<T>(context, values, positions, out, options, tape);
}

template <Real T>
Match match_gaussian_filter(GivenShapes shapes, const Options<T>& options) {
  const Match match = lattice::match_filter(lattice::kGaussianFilter, shapes);
  lattice::method_for(match, options);
  return match;
}

template <Real T>
Traits traits_of_gaussian_filter(const Match& match, const Options<T>& options) {
  return {.waits = true,
          .varies_on_gpu = lattice::method_for(match, options) != lattice::Method::kExact};
}

template <Real T>
Match match_filter(GivenShapes shapes, const Options<T>& /*options*/) {
  return lattice::match_filter(lattice::kFilter, shapes);
}

}  // namespace

template <Real T>
void describe_lattice(Table<T>& table) {
  add<Options<T>>(table, "gaussian_filter", lattice::kGaussianFilter)
      .operand("queries", &Options<T>::queries)
      .option("normalize", &Options<T>::normalize)
      .option("position_gradient", &Options<T>::position_gradient, {"exact", "gaussian"})
      .option("scale", &Options<T>::scale)
      .option("method", &Options<T>::method, {"auto", "exact", "lattice"})
      .shapes(match_gaussian_filter<T>)
      .linear("values")
      .varies_on_gpu()
      .traits(traits_of_gaussian_filter<T>)
      .forward(gaussian_filter<T>)
      .backward({"values", "positions", "queries"}, lattice::gaussian_filter_backward<T>);

  add(table, "Lattice.build", lattice::kBuild)
      .forward([](const Context& context, const In<T>& positions, const MaybeIn<T>& support) {
        return Lattice<T>(context, positions, support);
      });
  add(table, "Lattice.num_vertices", "lattice(*positions) ->")
      .forward([](const Lattice<T>& lattice) { return lattice.num_vertices(); });
  add<Options<T>>(table, "Lattice.filter", lattice::kFilter)
      .operand("queries", &Options<T>::queries)
      .option("normalize", &Options<T>::normalize)
      .shapes(match_filter<T>)
      .needs_no_wait()
      .linear("values")
      .varies_on_gpu()
      .forward([](const Context& context, const Lattice<T>& lattice, const In<T>& values,
                  const Out<T>& out,
                  const Options<T>& options) { lattice.filter(context, values, out, options); })
      .backward({"values"},
                [](const Context& context, const Lattice<T>& lattice, const In<T>& grad,
                   const In<T>& /*values*/, const Out<T>& d_values, const Options<T>& options) {
                  lattice.filter_backward(context, grad, d_values, options);
                });
}

ZONO_DESCRIBE_BOTH(describe_lattice);

}  // namespace zono::ops
