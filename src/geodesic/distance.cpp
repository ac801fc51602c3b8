#include <algorithm>

#include "geodesic/adjoint.hpp"
#include "geodesic/arguments.hpp"
#include "geodesic/signatures.hpp"

namespace zono::geodesic {

struct Recording {
  std::vector<Fronts> fronts;
};

namespace {

Extents extents_of(GivenShapes shapes, const Options& options) {
  const Shape metric = to_shape(shapes[0]);
  if (const GivenShape& mask = shapes[kDistance.parameter("mask")]) {
    return Extents::of_field("sources", to_shape(mask), options.spatial_ndim, metric);
  }
  const Shape sources = to_shape(shapes[kDistance.parameter("sources")]);
  if (sources.empty() || options.spatial_ndim.value_or(sources.back()) != sources.back()) {
    throw_invalid("sources must be a mask, or positions with spatial_ndim coordinates");
  }
  return Extents::of_points("sources", without_last(sources, 2), sources.back(), metric);
}

/// The arguments of a call, forward or backward.
template <Real T>
class Request {
 public:
  Request(const AnyView<const T>& metric, const Sources& sources, const Options& options)
      : metric_(metric),
        sources_(sources),
        options_(options),
        shapes_{given_shape(metric),
                shapes_of_sources(&sources)[0],
                shapes_of_sources(&sources)[1],
                given_shape(options.walls),
                given_shape(options.source_values),
                given_shape(options.drift),
                given_shape(options.at)},
        results_(match_distance(shapes_, options, false).shape("out")),
        extents_(extents_of(shapes_, options)),
        each_source_(shapes_[1] ? Shape{shapes_[1]->rbegin()[1]} : extents_.grid) {}

  const Shape& results() const { return results_; }
  const Extents& extents() const { return extents_; }

  /// A value for each source of each problem.
  Shape all_sources() const { return joined(extents_.batch, each_source_); }

  bool is_empty() const {
    const index_t points = product(each_source_) + (options_.at ? results_.back() : 0);
    return extents_.is_empty(options_.at ? "sources and at" : "sources", points) ||
           product(results_) == 0;
  }

  template <class AnyBackend>
  Setting read(Call<AnyBackend>& call) const {
    Setting setting{.medium = lay_out_medium(call.backend().context(), extents_, options_.spacing,
                                             options_.periodic),
                    .order = options_.order,
                    .limit = options_.limit,
                    .is_wide = std::is_same_v<T, double>,
                    .has_probes = options_.at.has_value(),
                    .wants_labels = options_.nearest || options_.at};
    read_metric(call, extents_, metric_, setting.medium);
    read_rest(call, extents_, options_.walls, options_.drift, setting.medium);
    SourceList& list = setting.sources = read_sources(call, extents_, sources_);
    list.on_wall = call.check([all = all_sources()](index_t i) {
      throw_invalid(name_element("sources", all, i), " lies on a wall");
    });
    if (options_.source_values) {
      const auto values =
          read_broadcast(call, "source_values", *options_.source_values, extents_.batch,
                         each_source_, {}, "must be finite, or inf for a source that is absent");
      list.values = values.input.data;
      list.value_strides = values.strides;
      list.bad_value = values.input.check;
    }
    return setting;
  }

  template <class AnyBackend>
  Probes read_probes(Call<AnyBackend>& call) const {
    if (!options_.at) {
      return {};
    }
    const index_t count = results_.back();
    const auto at = read_broadcast(call, "at", *options_.at, extents_.batch, {count},
                                   {extents_.dimension()}, "must be in the grid");
    return {at.input.data, count, at.strides, at.input.check};
  }

  /// Calls `body(fronts)` for each run of problems, with the setting at its first.
  template <class AnyBackend, class Body>
  void for_each_run(const Call<AnyBackend>& call, Setting& setting, const Body& body) const {
    const index_t problems = product(extents_.batch);
    const index_t run = setting.problems_at_once(call.backend().context().device.is_cuda());
    Fronts last;
    for (index_t first = 0; first < problems; first += run) {
      setting.medium.first_problem = first;
      Fronts fronts = spread_from_sources(call, setting, std::min(run, problems - first), last);
      last = fronts.lasting(setting);
      body(std::move(fronts));
    }
  }

 private:
  const AnyView<const T>& metric_;
  const Sources& sources_;
  const Options& options_;
  std::array<GivenShape, kDistance.operands()> shapes_;
  Shape results_;
  Extents extents_;
  Shape each_source_;
};

template <class AnyBackend, Element E>
E* zeroed_output(Call<AnyBackend>& call, const char* name, const std::optional<AnyView<E>>& view,
                 const Shape& shape) {
  E* const data = call.output(name, view, Layout(shape));
  zero_if_wanted(call.backend(), data, view ? product(shape) : 0);
  return data;
}

}  // namespace

Match match_distance(GivenShapes shapes, const Options& options, bool wants_nearest) {
  const auto given = [&](const char* name) { return shapes[kDistance.parameter(name)]; };
  Match match(kDistance, shapes);
  const Extents extents = extents_of(shapes, options);
  const auto rank = static_cast<int>(extents.batch.size());
  const auto d = static_cast<int>(extents.dimension());
  extents.require_medium(options.spacing, options.periodic, given("walls"), given("drift"));
  require_options(options);

  const Shape values = match.shape("source_values");
  if (given("mask")) {
    match.define_as("batch", "marks", rank);
    match.define_as("item", "marks", d, rank);
    if (product(values) != 1 || values.size() > given("mask")->size()) {
      extents.require_fit("source_values, unless it is one number,", values, extents.grid);
    }
  } else {
    match.specialise("d");
    const auto after = static_cast<int>(extents.metric_item().size());
    match.define_as("item", "field", d, static_cast<int>(shapes[0]->size()) - after - d);
    const Shape all = joined(extents.batch, {match["s"]});
    if (broadcast(values, all) != all) {
      throw_invalid("source_values must be one number, or one for each of the ", match["s"],
                    " sources, not of shape ", format_shape(values));
    }
    if (match["s"] > kMaxGridPoints) {
      throw_invalid("sources has ", match["s"], " rows, but their limit is ", kMaxGridPoints);
    }
  }
  if (given("at")) {
    const Shape at = match.shape("at");
    extents.require_fit("at", at, {at.size() < 2 ? 1 : at.rbegin()[1], d});
    match.define_as("item", "probes", 1, static_cast<int>(at.size()) - 2);
  }
  wants_nearest ? match.define_as("lead", "batch", rank) : match.define("lead", 0);
  match.define_as("tail", "item", wants_nearest ? static_cast<int>(match.axes("item").size()) : 0);
  return match;
}

template <Real T>
void distance(const Context& context, const AnyView<const T>& metric, const Sources& sources,
              const AnyView<T>& out, const Options& options, Tape* tape) {
  const Request<T> request(metric, sources, options);
  require_shape("out", out.shape(), request.results());
  if (options.nearest) {
    require_shape("nearest", options.nearest->shape(), request.results());
  }
  if (request.is_empty()) {
    return;
  }
  const auto recording = std::make_shared<Recording>();
  run_call(context, {"geodesic.distance", Needs::kWaits}, [&](auto& call) {
    Setting setting = request.read(call);
    setting.wants_gradients = tape != nullptr;
    const Probes probes = request.read_probes(call);
    const Layout layout(request.results());
    const Results results{call.output("out", out, layout), check_overflow(call, layout.shape),
                          call.output("nearest", options.nearest, layout)};
    request.for_each_run(call, setting, [&](Fronts fronts) {
      const Field field = fronts.field(setting);
      options.at ? write_probes(call.backend(), field, fronts.problems, probes, results)
                 : write_field(call.backend(), field, fronts.problems, results);
      if (tape != nullptr) {
        recording->fronts.push_back(std::move(fronts));
      }
    });
  });
  if (tape != nullptr) {
    tape->recording = recording;
  }
}

template <Real T>
void distance_backward(const Context& context, const AnyView<const T>& grad,
                       const AnyView<const T>& metric, const Sources& sources,
                       const Gradients<T>& gradients, const Options& options, const Tape& tape) {
  const Request<T> request(metric, sources, options);
  const Extents& extents = request.extents();
  require_shape("grad", grad.shape(), request.results());
  require_gradient_shape<T>("d_metric", gradients.metric, metric);
  require_gradient_shape("d_source_values", gradients.source_values, options.source_values);
  require_gradient_shape("d_drift", gradients.drift, options.drift);
  require_gradient_shape("d_at", gradients.at, options.at);
  const Function function{"geodesic.distance_backward", Needs::kWaits};
  run_call(context, function, [&](auto& call) {
    const auto& backend = call.backend();
    const bool is_empty = request.is_empty();
    Setting setting = is_empty ? Setting() : request.read(call);
    setting.wants_gradients = true;
    setting.wants_labels = options.at.has_value();
    // An argument that is spread over the batch needs a gradient for each problem.
    const auto is_batched = [&](const auto& view, const Shape& item) {
      return view && product(view->shape()) > product(joined(extents.grid, item));
    };
    const Shape d = {extents.dimension()};
    setting.medium.is_shared &=
        !is_batched(gradients.metric, extents.metric_item()) && !is_batched(gradients.drift, d);
    const Shape media = joined(
        setting.medium.is_shared ? Shape(extents.batch.size(), 1) : extents.batch, extents.grid);
    const Input<T> given = call.input("grad", grad, Layout(request.results()));
    const Pullback pullback{
        given.data,
        given.check,
        {zeroed_output(call, "d_metric", gradients.metric, joined(media, extents.metric_item())),
         zeroed_output(call, "d_drift", gradients.drift, joined(media, d))},
        zeroed_output(call, "d_source_values", gradients.source_values, request.all_sources()),
        zeroed_output(call, "d_at", gradients.at, joined(request.results(), d))};
    if (is_empty) {
      return;
    }
    const Probes probes = request.read_probes(call);
    if (!tape.recording) {
      request.for_each_run(call, setting, [&](const Fronts& fronts) {
        pull_back(backend, setting, fronts, probes, pullback);
      });
      return;
    }
    for (const Fronts& fronts : tape.recording->fronts) {
      pull_back(backend, setting, fronts, probes, pullback);
      setting.medium.first_problem += fronts.problems;
    }
  });
}

template decltype(distance<float>) distance<float>;
template decltype(distance<double>) distance<double>;
template decltype(distance_backward<float>) distance_backward<float>;
template decltype(distance_backward<double>) distance_backward<double>;

}  // namespace zono::geodesic
