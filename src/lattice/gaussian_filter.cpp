// The front end of a filter that is used once, by either method.

#include "lattice/arguments.hpp"
#include "lattice/backward.hpp"
#include "lattice/signatures.hpp"

namespace zono::lattice {
namespace {

/// The arguments that the forward and the backward call share.
template <class AnyBackend, Real T>
class GaussianFilter {
 public:
  GaussianFilter(Call<AnyBackend>& call, const Shapes& shapes, const AnyView<const T>& values,
                 const AnyView<const T>& positions, const Options<T>& options)
      : call_(call),
        sources_(read_points(call, "positions", positions, shapes.items())),
        filter_(read_filter(call, shapes, std::min(sources_.dimension, kMaxDimension), options)),
        counts_{product(shapes.items()), sources_.per_item, readers().per_item} {
    filter_.values = call.input("values", values, shapes.values());
  }

  void exactly(const exact::Goal<T>& goal, const exact::Selection& chosen = {}) const {
    const exact::Filter<T> filter{
        .positions = sources_.features,
        .dimension = sources_.dimension,
        .values = filter_.values,
        .channels = filter_.channels,
        .queries = filter_.queries ? std::optional(readers().features) : std::nullopt,
        .normalize = filter_.normalize,
        .readers = chosen,
        .overflow = overflow_check(call_)};
    exact::filter_pairs(call_.backend(), filter, counts_, goal);
  }

  /// With `Method::kAuto`, the recording says which queries are still to be served.
  Recording<T> on_lattice(Method method, T* out, bool records_moments) const {
    if (method == Method::kLattice) {
      return build_and_apply(call_, sources_, filter_, out, records_moments);
    }
    auto masses = call_.backend().template allocate<T>(readers().count);
    Filter<T> filter = filter_;
    filter.masses = masses.data();
    Recording<T> recording = build_and_apply(call_, sources_, filter, out, records_moments);
    recording.unreached =
        find_unreached(call_.backend(), Masses<T>{masses.data()}, counts_.items, counts_.readers);
    return recording;
  }

  void pull_back(Method method, const Pullback<T>& pullback, Tape<T> tape) const {
    const exact::Goal<T> goal{
        .pullback = {{pullback.grad, pullback.d_values, pullback.d_positions, pullback.d_queries}}};
    if (method == Method::kExact) {
      zero_if_wanted(call_.backend(), pullback.d_values, sources_.count * filter_.channels);
      zero_if_wanted(call_.backend(), pullback.d_positions, sources_.count * sources_.dimension);
      zero_if_wanted(call_.backend(), pullback.d_queries, readers().count * sources_.dimension);
      exactly(goal);
      return;
    }
    if (method == Method::kAuto && !tape.recording) {
      auto result = call_.backend().template allocate<T>(readers().count * filter_.channels);
      keep(on_lattice(method, result.data(), false), &tape);
    }
    build_and_apply_backward(call_, sources_, filter_, pullback, tape);
    if (method == Method::kAuto && !tape.recording->unreached.is_empty()) {
      exactly(goal, tape.recording->unreached.selection());
    }
  }

 private:
  const Points<T>& readers() const { return filter_.queries ? *filter_.queries : sources_; }

  Call<AnyBackend>& call_;
  Points<T> sources_;
  Filter<T> filter_;
  exact::Counts counts_;
};

}  // namespace

template <Real T>
Method method_for(const Match& match, const Options<T>& options) {
  constexpr index_t kFewPoints = 4096;
  constexpr double kMostPairs = 1e10;
  const index_t dimension = match["d"];
  const bool is_exact = options.method == Method::kExact;
  if (dimension < 1 || dimension > (is_exact ? exact::kMaxDimension : kMaxDimension)) {
    throw_invalid("positions must have shape (..., n, d) with d from 1 to ", kMaxDimension,
                  ", or to ", exact::kMaxDimension, " with method=\"exact\", not ",
                  format_shape(match.shape("positions")));
  }
  if (is_exact && options.scale) {
    throw_invalid("scale is the lattice's, and cannot go with method=\"exact\"");
  }
  if (options.method != Method::kAuto || options.scale) {
    return is_exact ? Method::kExact : Method::kLattice;
  }
  const double pairs = static_cast<double>(match["n"]) * static_cast<double>(match["m"]);
  if (std::min(match["n"], match["m"]) <= kFewPoints ||
      (dimension > kMaxSmoothDimension && (pairs <= kMostPairs || !options.normalize))) {
    return Method::kExact;
  }
  // A source always reaches itself.
  return match.shape("queries").empty() ? Method::kLattice : Method::kAuto;
}

template <Real T>
void gaussian_filter(const Context& context, const AnyView<const T>& values,
                     const AnyView<const T>& positions, const AnyView<T>& out,
                     const Options<T>& options, Tape<T>* tape) {
  const Match match = match_filter(kGaussianFilter, shapes_of(values, positions, options.queries));
  const Method method = method_for(match, options);
  match.require_results(shapes_of(out));
  const Shapes shapes(match, positions.shape());
  run_call(context, {"gaussian_filter", Needs::kWaits}, [&](auto& call) {
    const GaussianFilter job(call, shapes, values, positions, options);
    T* const result = call.output("out", out, shapes.result());
    if (method == Method::kExact) {
      job.exactly({result});
      return;
    }
    Recording<T> recording =
        job.on_lattice(method, result,
                       tape != nullptr && options.position_gradient == PositionGradient::kGaussian);
    if (!recording.unreached.is_empty()) {
      job.exactly({result}, recording.unreached.selection());
    }
    keep(std::move(recording), tape);
  });
}

template <Real T>
void gaussian_filter_backward(const Context& context, const AnyView<const T>& grad,
                              const AnyView<const T>& values, const AnyView<const T>& positions,
                              const Gradients<T>& gradients, const Options<T>& options,
                              const Tape<T>& tape) {
  const Match match = match_filter(kGaussianFilter, shapes_of(values, positions, options.queries));
  const Method method = method_for(match, options);
  const Shapes shapes(match, positions.shape());
  require_shape("grad", grad.shape(), shapes.result().shape);
  require_gradient_shape("d_values", gradients.values, std::optional(values));
  require_gradient_shape("d_positions", gradients.positions, std::optional(positions));
  require_gradient_shape("d_queries", gradients.queries, options.queries);
  run_call(context, {"gaussian_filter", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    const GaussianFilter job(call, shapes, values, positions, options);
    const Pullback<T> pullback{
        .grad = call.input("grad", grad, shapes.result()),
        .d_values = call.output("d_values", gradients.values, shapes.values()),
        .d_positions = call.output("d_positions", gradients.positions,
                                   points_layout(shapes.items(), positions)),
        .d_queries =
            call.output("d_queries", gradients.queries,
                        points_layout(shapes.items(), options.queries.value_or(positions))),
        .kind = options.position_gradient};
    job.pull_back(method, pullback, tape);
  });
}

#define ZONO_INSTANTIATE(T)                                 \
  template decltype(method_for<T>) method_for<T>;           \
  template decltype(gaussian_filter<T>) gaussian_filter<T>; \
  template decltype(gaussian_filter_backward<T>) gaussian_filter_backward<T>
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::lattice
