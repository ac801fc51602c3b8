// The front ends of `diffuse` and `enhance`.

#include <algorithm>
#include <cmath>

#include "core/call/call.hpp"
#include "image/diffusion/laplacian.hpp"
#include "image/diffusion/runs.hpp"
#include "image/diffusion/structure.hpp"
#include "image/diffusion/tiled.hpp"
#include "image/pixels.hpp"
#include "image/signatures.hpp"
#include "sparse/matrix/symmetric.hpp"
#include "voronoi/refusal.hpp"
#include "zono/diffusion.hpp"

namespace zono::image {
namespace {

void require_within(const char* name, double value, double least, double most) {
  if (!(value >= least) || !(value <= most)) {
    throw_invalid(name, " must be from ", least, " to ", most, ", not ", value);
  }
}

void require_not_negative(const char* name, double value) {
  if (!std::isfinite(value) || value < 0) {
    throw_invalid(name, " must be finite and not negative, not ", value);
  }
}

Raster raster_of(const Shape& grid) {
  Raster raster{static_cast<int>(grid.size()), {1, 1, 1}};
  std::ranges::copy(grid, raster.extents.begin());
  return raster;
}

Spacing spacing_of(const std::vector<double>& given, index_t dimension) {
  // Its square must leave a tensor of float32 room for its own condition.
  constexpr double kMostRatio = 1e6;
  const std::vector<double> steps = one_for_each("spacing", given, dimension, "axes");
  const auto [finest, coarsest] = std::ranges::minmax(steps);
  if (finest <= 0) {
    throw_invalid("spacing must be positive, not ", finest);
  }
  if (coarsest > kMostRatio * finest) {
    throw_invalid("spacing may differ between the axes by a factor of 1e6, not ",
                  coarsest / finest);
  }
  Spacing spacing{finest, {1, 1, 1}};
  std::ranges::transform(steps, spacing.shares.begin(),
                         [&](double step) { return spacing.finest / step; });
  return spacing;
}

void require_stiffness(double stiffness, Scheme scheme) {
  const bool is_explicit = scheme == Scheme::kExplicit;
  if (stiffness > (is_explicit ? 1e7 : 1e10)) {
    throw_invalid("time is too long: times the greatest diagonal entry of the operator it is ",
                  stiffness, ", but the limit is ",
                  is_explicit ? "1e7 for the explicit scheme" : "1e10 for the implicit scheme");
  }
}

template <class AnyBackend, Real T>
void advance(Call<AnyBackend>& call, const Medium& medium, Scheme scheme, Planes<T>& planes) {
  const AnyBackend& backend = call.backend();
  if constexpr (std::is_same_v<T, float>) {
    if (const auto packed =
            scheme == Scheme::kExplicit ? pack_laplacian(backend, medium) : std::nullopt) {
      call.raise_failure();
      evolve(backend, *packed, planes);
      return;
    }
  }
  const Laplacian laplacian = build_laplacian(backend, medium);
  call.raise_failure();
  require_stiffness(laplacian.stiffness, scheme);
  scheme == Scheme::kExplicit ? evolve(backend, laplacian, planes)
                              : step_implicitly(backend, laplacian, planes);
}

/// What takes no part in a change.
struct Exceptions {
  bool has_spikes = false;

  /// Only beside spikes.
  Presence presence{};
};

/// Calls `change(planes)` on the image in the precision `Working`, and writes the result.
template <Real Working, class AnyBackend, Real T, class Change>
void transform(Call<AnyBackend>& call, const ImageAxes& axes, const AnyView<const T>& image,
               const AnyView<T>& out, const Exceptions& exceptions, const Change& change) {
  const Input<T> input = call.input("image", image, axes.layout());
  const Raster raster = raster_of(axes.spatial());
  Array<T, 1> calm;
  std::optional<Difference> set_aside;
  if (exceptions.has_spikes) {
    calm = without_spikes(call.backend(), raster, axes.channels(), input.data, exceptions.presence);
    set_aside = {.whole = input.data, .part = calm.data()};
  }
  Planes<Working> planes = split_channels<AnyBackend, Working>(
      call.backend(), raster, axes.channels(), set_aside ? set_aside->part : input.data,
      input.check, exceptions.presence);
  change(planes);
  merge_channels(call.backend(), planes, set_aside, call.output("out", out, axes.layout()),
                 call.check([](index_t) { throw_invalid("the result overflows its type"); }));
}

/// The medium may borrow from `scaled`.
template <class AnyBackend, Real T>
Medium read_tensors(Call<AnyBackend>& call, const AnyView<const T>& tensors, const Raster& raster,
                    double time, const Spacing& spacing, Array<double, 1>& scaled) {
  const Shape grid = without_last(tensors.shape(), 2);
  const Input<T> input = call.input("tensors", tensors, Layout(tensors.shape()));
  const auto raise_asymmetric = [grid](index_t pixel) {
    voronoi::throw_asymmetric("tensors", grid, pixel);
  };
  const auto raise_indefinite = [grid](index_t pixel) {
    voronoi::throw_indefinite("tensors", grid, pixel);
  };
  const auto raise_out_of_range = [grid](index_t pixel) {
    throw_invalid(name_element("tensors", grid, pixel),
                  " is too ill-conditioned: its offsets could pass the limit of 2^31 - 1");
  };
  const index_t d = raster.dimension;
  TensorField field{.entries = input.data, .pixel_stride = grid.empty() ? 0 : d * d, .places = {}};
  each<3, 3>([&](int i, int j) { field.places[i][j] = i * d + j; });
  if (!spacing.is_even()) {
    scaled = in_pixels(call.backend(), field.entries, product(grid), raster.dimension, spacing);
    field.entries = Reals(scaled.data());
  }
  return {.raster = raster,
          .time = spacing.in_pixels(time),
          .tensors = field,
          .has_insulators = !grid.empty() && may_insulate(call.backend(), field, raster),
          .not_finite = input.check,
          .not_symmetric = call.check(raise_asymmetric),
          .not_definite = call.check(raise_indefinite),
          .out_of_range = call.check(raise_out_of_range)};
}

template <class AnyBackend, Real T>
void enhance_planes(Call<AnyBackend>& call, Planes<T>& planes, const EnhanceOptions& options) {
  const AnyBackend& backend = call.backend();
  const Spacing spacing = spacing_of(options.spacing, planes.raster.dimension);
  const double least_share = std::ranges::min(spacing.shares);
  const auto inner = make_gaussians<AnyBackend, T>(backend, planes.raster, spacing, options.sigma);
  const auto outer = make_gaussians<AnyBackend, T>(backend, planes.raster, spacing, options.rho);
  const Check singular = call.check([alpha = options.alpha](index_t) {
    throw_invalid("alpha = ", alpha, " is too small: a tensor is singular to within rounding");
  });
  for (index_t update = 0; update < options.updates; ++update) {
    const Array<T, 1> tensors = enhancing_tensors(backend, planes, inner, outer, spacing, options);
    TensorField field{.entries = tensors.data(), .pixel_stride = 1, .places = {}};
    each<3, 3>([&](int i, int j) {
      field.places[i][j] = Symmetric<T, 3>::place(i, j) * planes.raster.pixels();
    });
    const Medium medium{
        .raster = planes.raster,
        .time = spacing.in_pixels(options.time) / static_cast<double>(options.updates),
        .tensors = field,
        .has_insulators = options.alpha * least_share * least_share * kInsulatingContrast < 1,
        .presence = planes.presence,
        .not_finite = singular,
        .not_symmetric = singular,
        .not_definite = singular,
        .out_of_range = singular};
    advance(call, medium, Scheme::kExplicit, planes);
  }
}

ImageAxes axes_to_enhance(const Shape& image, const EnhanceOptions& options) {
  const int d = static_cast<int>(image.size()) - (options.channel_axis ? 1 : 0);
  if (d != 2 && d != 3) {
    throw_invalid("image must have 2 or 3 axes",
                  options.channel_axis ? " besides channel_axis" : "", ", not the shape ",
                  format_shape(image));
  }
  return {"image", image, options.channel_axis, d};
}

}  // namespace

Match match_diffuse(GivenShapes shapes, const DiffuseOptions& options) {
  require_not_negative("time", options.time);
  Match match(kDiffuse, shapes);
  const auto d = static_cast<int>(match["d"]);
  spacing_of(options.spacing, d);
  const Shape image = match.shape("image");
  if (std::ssize(image) != d && std::ssize(image) != d + 1) {
    throw_invalid("tensors are ", d, " by ", d, ", so image must have ", d,
                  " axes and perhaps one of channels, not the shape ", format_shape(image));
  }
  const Shape grid(image.begin(), image.begin() + d);
  require_grid_size("image", grid);
  if (!match.axes("grid").empty()) {
    require_shape("tensors", match.shape("tensors"), joined(grid, {d, d}));
  }
  const index_t entries_per_pixel = 2 * voronoi::num_weights(d) + 1;
  if (options.scheme == Scheme::kImplicit &&
      product(grid) * entries_per_pixel > sparse::kMaxCount) {
    throw_invalid("image is too large for the implicit scheme: its matrix has ", entries_per_pixel,
                  " entries a pixel, and their limit is 2^31 - 1 = ", sparse::kMaxCount);
  }
  return match;
}

Match match_enhance(GivenShapes shapes, const EnhanceOptions& options) {
  require_not_negative("time", options.time);
  require_not_negative("contrast", options.contrast);
  require_within("updates", static_cast<double>(options.updates), 1, 100000);
  if (!(options.alpha > 0) || options.alpha > 1) {
    throw_invalid("alpha must be above 0 and at most 1, not ", options.alpha);
  }
  const Shape grid = axes_to_enhance(to_shape(shapes[0]), options).spatial();
  require_grid_size("image", grid);
  if (shapes[1]) {
    require_shape("present", to_shape(shapes[1]), grid);
  }
  const double widest = 1000 * spacing_of(options.spacing, std::ssize(grid)).finest;
  require_within("sigma", options.sigma, 0, widest);
  require_within("rho", options.rho, 0, widest);
  return {kEnhance, shapes};
}

template <Real T>
void diffuse(const Context& context, const AnyView<const T>& image, const AnyView<const T>& tensors,
             double time, const AnyView<T>& out, Scheme scheme,
             const std::vector<double>& spacing) {
  match_diffuse(shapes_of(image, tensors), {time, scheme, spacing}).require_results(shapes_of(out));
  const auto d = static_cast<int>(tensors.extent(-1));
  const ImageAxes axes("image", image.shape(), image.rank() == d ? std::nullopt : std::optional(-1),
                       d);
  const Raster raster = raster_of(axes.spatial());
  if (product(image.shape()) == 0) {
    return;
  }
  run_call(context, {"diffuse", Needs::kWaits}, [&](auto& call) {
    transform<T>(call, axes, image, out, {}, [&](Planes<T>& planes) {
      Array<double, 1> scaled;
      advance(call, read_tensors(call, tensors, raster, time, spacing_of(spacing, d), scaled),
              scheme, planes);
    });
  });
}

template <Real T>
void enhance(const Context& context, const AnyView<const T>& image, const AnyView<T>& out,
             const EnhanceOptions& options) {
  // In float32, the rounding of a tensor would change a smaller eigenvalue by more than 0.1%.
  constexpr double kLeastNarrowAlpha = 1e-4;
  match_enhance(shapes_of(image, options.present), options).require_results(shapes_of(out));
  const ImageAxes axes = axes_to_enhance(image.shape(), options);
  if (product(image.shape()) == 0) {
    return;
  }
  run_call(context, {"enhance", Needs::kWaits}, [&](auto& call) {
    const auto change = [&](auto& planes) { enhance_planes(call, planes, options); };
    Exceptions exceptions{.has_spikes = true};
    if (options.present) {
      exceptions.presence = {call.input("present", *options.present, Layout(axes.spatial())).data};
    }
    options.alpha < kLeastNarrowAlpha
        ? transform<double>(call, axes, image, out, exceptions, change)
        : transform<T>(call, axes, image, out, exceptions, change);
  });
}

template decltype(diffuse<float>) diffuse<float>;
template decltype(diffuse<double>) diffuse<double>;
template decltype(enhance<float>) enhance<float>;
template decltype(enhance<double>) enhance<double>;

}  // namespace zono::image
