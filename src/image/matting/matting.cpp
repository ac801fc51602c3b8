// The front ends of photo smoothing and matting.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/call/call.hpp"
#include "image/extremes.hpp"
#include "image/matting/steps.hpp"
#include "image/signatures.hpp"
#include "sparse/factor/cholesky.hpp"
#include "sparse/iterative/cg.hpp"
#include "zono/image.hpp"

namespace zono::image {
namespace {

constexpr const char* kGuideRule = "must be finite and at most 1e100 in magnitude";

index_t channels_of(const Shape& shape) { return shape.size() == 3 ? shape[2] : 1; }

void require_image(const char* name, const Shape& shape) {
  if (shape.size() != 2 && shape.size() != 3) {
    throw_invalid(name, " must have shape (h, w) or (h, w, c), not ", format_shape(shape));
  }
}

void require_guide(const char* name, const Shape& shape, int padding) {
  constexpr double kEntriesPerPixel = (2 * kMattingReach + 1) * (2 * kMattingReach + 1);
  require_image(name, shape);
  const index_t least = padding > 0 ? 1 : 3;
  if (shape[0] < least || shape[1] < least || channels_of(shape) < 1 ||
      channels_of(shape) > kMaxGuideChannels) {
    throw_invalid(name, " must be at least ", least, " by ", least, ", with 1 to ",
                  kMaxGuideChannels, " channels, not of shape ", format_shape(shape));
  }
  const auto padded = [&](int axis) { return static_cast<double>(shape[axis]) + 2 * padding; };
  if (kEntriesPerPixel * padded(0) * padded(1) > sparse::kMaxCount) {
    throw_invalid(name, " of shape ", format_shape(shape), " is too large: its matrix has 25 ",
                  "entries a pixel, and their limit is 2^31 - 1 = ", sparse::kMaxCount);
  }
}

void require_positive(const char* name, double value) {
  if (!std::isfinite(value) || value <= 0) {
    throw_invalid(name, " must be positive and finite, not ", value);
  }
}

template <class AnyCall, Real T>
Padded read_image(AnyCall& call, const char* name, const AnyView<const T>& image, int padding,
                  const char* rule) {
  const Input<T> input = call.input(name, image, Layout(image.shape()), rule);
  return {.pixels = input.data,
          .check = input.check,
          .own_height = static_cast<int>(image.extent(0)),
          .own_width = static_cast<int>(image.extent(1)),
          .channels = channels_of(image.shape()),
          .padding = padding};
}

template <class AnyBackend>
double scale_of(const AnyBackend& backend, const Padded& guide, std::optional<double> given) {
  if (given) {
    return *given;
  }
  const auto [least, greatest] =
      find_extremes(backend, guide.pixels, guide.channels * guide.own_height * guide.own_width);
  return white_of(least, greatest);
}

/// Tools disagree on what the classes 0, 1, 2 and 3 mean, so none is guessed.
void require_bright(double greatest, const MatteOptions& options) {
  if (greatest > 0 && greatest / options.trimap_scale <= options.background) {
    throw_invalid("trimap is at most ", greatest,
                  ", so all of it would be background: it must be 0 "
                  "on the background, ",
                  options.trimap_scale, " on the foreground, and about ", options.trimap_scale / 2,
                  " where that is unknown");
  }
}

template <class AnyCall>
Check overflow_check(AnyCall& call) {
  return call.check([](index_t) { throw_invalid("the result overflows"); });
}

/// For a matrix that is known to be definite. Tells whether its pivots agreed.
template <class AnyBackend>
bool solve_on_grid(const AnyBackend& backend, const sparse::Symmetric& matrix,
                   const sparse::Stencil& stencil, const std::int32_t* pixels,
                   const sparse::Sides& sides) {
  sparse::Cholesky factor{std::make_shared<const sparse::Symbolic>(analyse_grid(
      backend, matrix.structure, dissect_grid(backend, stencil, matrix.size(), pixels)))};
  factorise(backend, factor, matrix, sparse::Definiteness::kKnown);
  if (!factor.failure) {
    substitute(backend, factor, sides);
  }
  return !factor.failure;
}

template <class AnyBackend>
void solve_smoothing(const AnyBackend& backend, const sparse::Symmetric& matrix,
                     const Padded& image, const sparse::Sides& sides, double lam) {
  // The least eigenvalue is about lam, so nothing needs to be estimated.
  constexpr double kLeastLam = 8 * std::numeric_limits<double>::epsilon();
  const auto refuse = [&] {
    throw_invalid("lam = ", lam, " is too small: the system is singular to within rounding");
  };
  if (lam < kLeastLam) {
    refuse();
  }
  try {
    if (!solve_on_grid(backend, matrix, image.stencil(), nullptr, sides)) {
      refuse();
    }
  } catch (const MemoryError&) {
    // The error is about the relative residual, which rounding keeps above 1e-16 / lam.
    const double rtol = std::max(1e-11, 4e-15 / lam);
    conjugate_gradients(backend, matrix, sides, {rtol});
  }
}

template <class AnyBackend>
void solve_matting(const AnyBackend& backend, const sparse::Symmetric& matrix,
                   const Assembly& assembly, Check overflow) {
  // The matrix is definite by construction, if only just where few pixels are known.
  if (!solve_on_grid(backend, matrix, assembly.guide.stencil(), assembly.pixels,
                     {1, assembly.pull, overflow, assembly.pull, overflow})) {
    throw_invalid(
        "the matting system is singular to within rounding: image is far above its scale");
  }
}

}  // namespace

Match match_photo_smooth(GivenShapes shapes, const SmoothOptions& options) {
  require_positive("lam", options.lam);
  require_positive("content_scale", options.content_scale.value_or(1));
  const Shape stylized = to_shape(shapes[0]);
  const Shape content = to_shape(shapes[1]);
  require_image("stylized", stylized);
  require_guide("content", content, kMattingReach);
  if (stylized[0] != content[0] || stylized[1] != content[1]) {
    throw_invalid("stylized and content must have the same height and width, not the shapes ",
                  format_shape(stylized), " and ", format_shape(content));
  }
  return {kPhotoSmooth, shapes};
}

Match match_matte(GivenShapes shapes, const MatteOptions& options) {
  require_positive("image_scale", options.image_scale.value_or(1));
  require_positive("trimap_scale", options.trimap_scale);
  require_guide("image", to_shape(shapes[0]), 0);
  return {kMatte, shapes};
}

template <Real T>
void photo_smooth(const Context& context, const AnyView<const T>& stylized,
                  const AnyView<const T>& content, const AnyView<T>& out,
                  const SmoothOptions& options) {
  match_photo_smooth(shapes_of(stylized, content), options).require_results(shapes_of(out));
  run_call(context, {"photo_smooth", Needs::kWaits}, [&](auto& call) {
    const auto& backend = call.backend();
    const Padded image = read_image(call, "stylized", stylized, kMattingReach, "must be finite");
    const Padded guide = read_image(call, "content", content, kMattingReach, kGuideRule);
    // Both sides are divided by 1 + lam, so that no lam overflows.
    const Assembly assembly{.guide = guide,
                            .guide_scale = scale_of(backend, guide, options.content_scale),
                            .laplacian_weight = 1 / (1 + options.lam),
                            .degree_weight = options.lam / (1 + options.lam),
                            .unknowns = image.area()};
    auto pixels = weighted_pixels(backend, image, assembly.degree_weight);
    const sparse::Symmetric matrix = assemble(backend, assembly);
    call.raise_failure();
    const Check overflow = overflow_check(call);
    solve_smoothing(backend, matrix, image,
                    {image.channels, pixels.data(), overflow, pixels.data(), overflow},
                    options.lam);
    crop(backend, image, pixels.data(), call.output("out", out, Layout(out.shape())), overflow);
  });
}

template <Real T>
void matte(const Context& context, const AnyView<const T>& image, const AnyView<const T>& trimap,
           const AnyView<T>& alpha, const MatteOptions& options) {
  match_matte(shapes_of(image, trimap), options).require_results(shapes_of(alpha));
  const Layout plane(alpha.shape());
  run_call(context, {"matte", Needs::kWaits}, [&](auto& call) {
    const auto& backend = call.backend();
    const Padded guide = read_image(call, "image", image, 0, kGuideRule);
    const Input<T> marks = call.input("trimap", trimap, plane, "must be from 0 to 1");
    const Unknowns unknowns =
        find_unknowns(backend, {marks.data, marks.check, guide.area(), options.trimap_scale,
                                options.foreground, options.background});
    auto solution = backend.template allocate<double>(unknowns.pixels.size());
    const Assembly assembly{.guide = guide,
                            .guide_scale = scale_of(backend, guide, options.image_scale),
                            .unknowns = solution.size(),
                            .pixels = unknowns.pixels.data(),
                            .places = unknowns.places.data(),
                            .pull = solution.data()};
    const sparse::Symmetric matrix = assemble(backend, assembly);
    call.raise_failure();
    if (solution.size() == guide.area()) {
      throw_invalid("trimap has no known pixel: none is at least ", options.foreground,
                    " or at most ", options.background);
    }
    if (solution.size() == 0) {
      require_bright(find_extremes(backend, marks.data, guide.area()).greatest, options);
    }
    solve_matting(backend, matrix, assembly, overflow_check(call));
    write_alpha(backend, unknowns, solution.data(), call.output("alpha", alpha, plane));
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(T)                                                                    \
  template void photo_smooth(const Context&, const AnyView<const T>&, const AnyView<const T>&, \
                             const AnyView<T>&, const SmoothOptions&);                         \
  template void matte(const Context&, const AnyView<const T>&, const AnyView<const T>&,        \
                      const AnyView<T>&, const MatteOptions&)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::image
