#include <cmath>

#include "core/call/call.hpp"
#include "image/foreground/steps.hpp"
#include "image/signatures.hpp"

namespace zono::image {

Match match_foreground(GivenShapes shapes, const ForegroundOptions& options) {
  if (!(options.alpha_scale >= 1) || options.alpha_scale > 0x1p32) {
    throw_invalid("alpha_scale must be from 1 to 2^32, not ", options.alpha_scale);
  }
  const Shape image = to_shape(shapes[0]);
  if ((image.size() != 2 && image.size() != 3) || image[0] < 1 || image[1] < 1) {
    throw_invalid("image must have shape (h, w) or (h, w, c), at least 1 by 1, not ",
                  format_shape(image));
  }
  require_grid_size("image", {image[0], image[1]});
  return {kForeground, shapes};
}

template <Real T>
void foreground(const Context& context, const AnyView<const T>& image,
                const AnyView<const T>& alpha, const AnyView<T>& out,
                const ForegroundOptions& options) {
  match_foreground(shapes_of(image, alpha), options).require_results(shapes_of(out));
  const double scale = options.alpha_scale;
  run_call(context, {"foreground", Needs::kNoWait}, [&](auto& call) {
    const Composite<T> composite{
        .image = call.input("image", image, Layout(image.shape())),
        .alpha = call.input("alpha", alpha, Layout(alpha.shape()), "must be from 0 to 1"),
        .height = image.extent(0),
        .width = image.extent(1),
        .channels = image.rank() == 3 ? image.extent(2) : 1,
        .alpha_scale = static_cast<T>(scale),
        .too_faint = call.check([scale](index_t greatest) {
          throw_invalid("alpha is at most ", greatest,
                        ", as if it held classes: it must run from 0 to ", scale,
                        ", or be of floats from 0 to 1");
        }),
        .faint = static_cast<T>(scale == 1 ? 0 : scale / 10),
        .overflow = call.check([](index_t) { throw_invalid("the result overflows"); })};
    estimate_foreground(call.backend(), composite, call.output("out", out, Layout(out.shape())));
  });
}

template decltype(foreground<float>) foreground<float>;
template decltype(foreground<double>) foreground<double>;

}  // namespace zono::image
