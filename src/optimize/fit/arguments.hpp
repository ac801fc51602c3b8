#pragma once

// From the caller's curves to the rows that kernels read.

#include <vector>

#include "optimize/bounds.hpp"
#include "optimize/fit/front_end.hpp"
#include "optimize/fit/plans.hpp"

namespace zono::optimize {

template <Real T>
class FitArguments {
 public:
  /// Checks shapes and options.
  FitArguments(const ModelView<T>& model, const Curves<T>& curves, const FitOptions& options)
      : model_(model), curves_(curves) {
    const auto& [ydata, p0, xdata, own_xdata, known, sigma, lower, upper] = curves;
    batch = match_curves(
                kCurveFit,
                shapes_of(ydata, p0, xdata, own_xdata, known, sigma, lower, upper, model.constants),
                options)
                .batch();
    count = product(batch);
    const auto extent = [](const auto& view, int from_end) -> index_t {
      if (!view) {
        return 0;
      }
      return view->rank() == 0 ? 1 : view->extent(-from_end);
    };
    structure = {.program = model.program,
                 .loss = options.loss,
                 .parameters = p0.extent(-1),
                 .samples = ydata.extent(-1),
                 .constants = extent(model.constants, 1),
                 .shared = xdata ? product(without_last(xdata->shape(), 1)) : 0,
                 .own = extent(own_xdata, 2),
                 .known = extent(known, 1),
                 .sigmas = extent(sigma, 1)};
  }

  /// Points the job to the inputs, which stay valid until the call ends.
  template <class AnyBackend>
  void read(Call<AnyBackend>& call, FitJob<T>& job) {
    const index_t m = structure.samples;
    const auto rows = [&](const char* name, const std::optional<AnyView<const T>>& view,
                          const Shape& item) {
      if (!view) {
        return RowSet<T>{};
      }
      const bool is_shared = is_one_row(view, std::ssize(item));
      return RowSet<T>{call.input(name, *view, layout_of(is_shared, item)).data,
                       is_shared ? 0 : product(item)};
    };
    job.samples = {rows("constants", model_.constants, {structure.constants}).data,
                   rows("xdata", curves_.xdata, to_shape(given_shape(curves_.xdata))).data,
                   rows("own_xdata", curves_.own_xdata, {structure.own, m}),
                   rows("known", curves_.known, {structure.known}),
                   rows("ydata", curves_.ydata, {m}),
                   rows("sigma", curves_.sigma, {structure.sigmas})};
    job.starts = rows("p0", curves_.p0, {structure.parameters});
    if (curves_.lower || curves_.upper) {
      const bool is_shared = is_one_row(curves_.lower, 1) && is_one_row(curves_.upper, 1);
      bounds_ = read_bounds<T>(call, curves_.lower, curves_.upper,
                               layout_of(is_shared, {structure.parameters}));
      job.lower = {bounds_.data(), is_shared ? 0 : structure.parameters};
      job.upper = {bounds_.data() + bounds_.size() / 2, job.lower.stride};
    }
  }

  Shape batch;
  index_t count;
  FitStructure structure;

 private:
  template <class View>
  static bool is_one_row(const std::optional<View>& view, index_t item_rank) {
    return !view || view->rank() <= item_rank ||
           product(without_last(view->shape(), static_cast<int>(item_rank))) == 1;
  }

  /// A row that all curves share is not copied for each.
  Layout layout_of(bool is_shared, const Shape& item) const {
    return Layout(joined(is_shared ? Shape(batch.size(), 1) : batch, item));
  }

  const ModelView<T>& model_;
  const Curves<T>& curves_;
  Array<T, 1> bounds_;
};

/// Holds a model's constants on the context's device.
template <Real T>
struct UploadedModel {
  Array<T, 1> constants;
  ModelView<T> view;

  UploadedModel(const Context& context, const Model& model)
      : constants(context, {std::ssize(model.constants)}), view{model.program, constants.view()} {
    constants.upload(context,
                     std::vector<T>(model.constants.begin(), model.constants.end()).data());
  }
};

}  // namespace zono::optimize
