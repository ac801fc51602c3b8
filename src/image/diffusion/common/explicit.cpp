// The series in double precision, for any offsets and any time.

#include <cmath>
#include <utility>

#include "core/math/atomics.hpp"
#include "image/diffusion/common/scatter.hpp"
#include "image/diffusion/series.hpp"

namespace zono::image {
namespace {

struct Exchange {
  LaplacianView laplacian;
  Reals image;
  const double* newer;
  double* older;
  Step step;

  /// `step.of_newer` over the stiffness.
  double of_flux;

  /// Adding and subtracting this rounds to a grid on which all sums are exact. So the order of a
  /// GPU's deposits does not matter.
  double rounder;

  ZONO_INLINE double on_grid(double amount) const {
    return kIsOnGpu ? amount + rounder - rounder : amount;
  }

  ZONO_INLINE void operator()(index_t channel, index_t pixel) const {
    const index_t first = channel * laplacian.pixels;
    const double value = newer[first + pixel];
    double own = on_grid(step.of_image * image[first + pixel]) + step.of_newer * value;
    laplacian.for_each_edge(pixel, [&](index_t other, double conductance) {
      const double flux = on_grid(of_flux * conductance * (value - newer[first + other]));
      deposit(older[first + other], flux);
      own -= flux;
    });
    deposit(older[first + pixel], own);
  }
};

}  // namespace

template <class AnyBackend, Real T>
void evolve(const AnyBackend& backend, const Laplacian& laplacian, Planes<T>& planes) {
  constexpr double kTail = std::is_same_v<T, float> ? 1e-5 : 1e-7;
  constexpr double kHeadroom = 32;
  constexpr index_t kValuesBetweenPolls = 1 << 28;
  constexpr index_t kValuesPerLaunch = 1 << 18;
  if (laplacian.stiffness == 0) {
    return;
  }
  const Series series = exponential_series(laplacian.stiffness, kTail);
  const double rounder = std::ldexp(3 * kHeadroom, std::ilogb(series.peak) + 1);
  const index_t count = planes.values.size();
  // The gap keeps like pixels of the two from competing for one set of a cache.
  constexpr index_t kGap = 160;
  auto vectors = zeros<double>(backend, 2 * (count + kGap));
  double* newer = vectors.data() + kGap;
  double* older = newer + count + kGap;
  index_t queued = 0;
  for (const Step& step : series.steps) {
    const Exchange exchange{laplacian.view(),
                            planes.values.data(),
                            newer,
                            older,
                            step,
                            step.of_newer / laplacian.stiffness,
                            rounder};
    scatter(backend, "diffusion.exchange", laplacian, planes.channels, exchange);
    std::swap(newer, older);
    if (queued += count + kValuesPerLaunch; queued > kValuesBetweenPolls) {
      wait_and_poll(backend);
      queued = 0;
    }
  }
  const auto deliver = [=, values = planes.values.data()]
      ZONO_ANYWHERE(index_t i) { values[i] = static_cast<T>(newer[i]); };
  for_each(backend, "diffusion.deliver", count, deliver);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(evolve);

}  // namespace zono::image
