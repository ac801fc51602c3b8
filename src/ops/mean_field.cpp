// The general model serves pydensecrf, whose arrays are float32 and have these names.

#include "zono/mean_field.hpp"

#include "ops/describe.hpp"

namespace zono::ops {
namespace {

using Model = image::MeanField<float>;

constexpr Signature kCreate = "-> model(n, labels)";

struct Size {
  index_t points;
  index_t labels;
};

struct Term : image::TermOptions<float> {
  std::vector<double> sigma_space;
  std::vector<double> sigma_range;
};

template <Real T>
Description<T, Term> with_costs(Description<T, Term> entry) {
  return entry.operand("compat", &Term::compatibility)
      .option("weight", &Term::weight)
      .option("normalization", &Term::normalization, {"none", "before", "after", "symmetric"})
      .option("scale", &Term::scale)
      .varies_on_gpu();
}

/// Results have a row for each point, which spares a copy.
Out<float> transposed(const Out<float>& out) {
  return {out.data(), {out.extent(1), out.extent(0)}, {1, out.extent(1)}};
}

}  // namespace

template <Real T>
void describe_mean_field(Table<T>& table) {
  add<Size>(table, "MeanField.create", kCreate)
      .option("points", &Size::points)
      .option("labels", &Size::labels)
      .shapes([](GivenShapes shapes, const Size& size) {
        Match match(kCreate, shapes);
        match.define("n", size.points);
        match.define("labels", size.labels);
        return match;
      })
      .forward([](const Context& context, const Size& size) {
        return Model(context, size.points, size.labels);
      });
  add(table, "MeanField.with_unary", "model(*size), unary(*energies) -> extended(*size)")
      .forward([](const Context& context, const Model& model, const In<float>& unary) {
        return model.with_unary(context, unary);
      });
  with_costs(add<Term>(table, "MeanField.with_term",
                       "model(*size), features(*points), compat?(*costs) -> extended(*size)"))
      .forward([](const Context& context, const Model& model, const In<float>& features,
                  const Term& term) { return model.with_term(context, features, term); });
  with_costs(add<Term>(table, "MeanField.with_pixel_term",
                       "model(*size), rgbim(*pixels), compat?(*costs) -> extended(*size)"))
      .option("sigma_space", &Term::sigma_space)
      .option("sigma_range", &Term::sigma_range)
      .forward([](const Context& context, const Model& model, const In<float>& pixels,
                  const Term& term) {
        return model.with_pixel_term(context, pixels, term.sigma_space, term.sigma_range, term);
      });
  add<index_t>(table, "MeanField.infer", "model(*size), like?(*empty) -> out(*size)")
      .option("niter", {0, 100'000})
      .varies_on_gpu()
      .forward([](const Context& context, const Model& model, const MaybeIn<float>& /*like*/,
                  const Out<float>& out,
                  index_t iterations) { model.infer(context, iterations, transposed(out)); });
  add(table, "MeanField.step", "model(*size), Q(*probabilities) -> out(*size)")
      .varies_on_gpu()
      .forward([](const Context& context, const Model& model, const In<float>& q,
                  const Out<float>& out) { model.step(context, q, transposed(out)); });
  add(table, "MeanField.divergence", "model(*size), Q(*probabilities) ->")
      .varies_on_gpu()
      .forward([](const Context& context, const Model& model, const In<float>& q) {
        return model.divergence(context, q);
      });
}

ZONO_DESCRIBE_BOTH(describe_mean_field);

}  // namespace zono::ops
