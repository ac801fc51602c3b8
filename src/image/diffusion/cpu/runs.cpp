// Diffusion in vectors. Reading the conductances sets the time, and one serves both ends of its
// term.

#include "image/diffusion/runs.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel/reduce.hpp"
#include "image/diffusion/series.hpp"

#ifndef ZONO_DIFFUSION_RUNS
#define ZONO_DIFFUSION_RUNS
namespace zono::image {
namespace {

/// One step of Chebyshev's recurrence, in one channel. `older` becomes the next polynomial, but for
/// its sign, while `newer` joins the sum.
struct Product {
  const float* newer;
  float* older;
  float* sum;
  float of_newer;
  float of_flux;
  float coefficient;
};

}  // namespace
}  // namespace zono::image
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/diffusion/cpu/runs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, kPixelsPerRun> kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kVectors = kPixelsPerRun / kLanes;
using Floats = hn::Vec<decltype(kFloats)>;
using Run = std::array<Floats, kVectors>;

HWY_INLINE Run load(const float* from) {
  Run run;
  for (index_t k = 0; k < kVectors; ++k) {
    run[k] = hn::LoadU(kFloats, from + k * kLanes);
  }
  return run;
}

HWY_INLINE void add(float* to, float factor, const Run& run) {
  const Run old = load(to);
  for (index_t k = 0; k < kVectors; ++k) {
    hn::StoreU(hn::MulAdd(hn::Set(kFloats, factor), run[k], old[k]), kFloats, to + k * kLanes);
  }
}

/// Sends the fluxes of a run to their far ends, and returns their sums.
HWY_INLINE Run send_in_bundles(BundleReader& reader, const float* newer, float* older,
                               float of_flux) {
  const Run values = load(newer);
  Run lost;
  lost.fill(hn::Zero(kFloats));
  reader.read_bundles([&](Bundle bundle, const OfRun<float>& given) HWY_ATTR {
    const Run conductances = load(given.data());
    const auto send = [&](std::int32_t step) HWY_ATTR {
      Run fluxes = load(newer + step);
      for (int k = 0; k < kVectors; ++k) {
        fluxes[k] = conductances[k] * (values[k] - fluxes[k]);
        lost[k] += fluxes[k];
      }
      add(older + step, of_flux, fluxes);
    };
    send(bundle.step);
    if (bundle.kind == Bundle::Kind::kTwoSided) {
      send(-bundle.step);
    }
  });
  return lost;
}

HWY_INLINE Run send_by_pixel(BundleReader& reader, const float* newer, float* older,
                             float of_flux) {
  OfRun<float> lost{};
  reader.read_terms([&](const RunTerm& term) HWY_ATTR {
    for (index_t lane = 0; lane < kPixelsPerRun; ++lane) {
      const index_t step = term.steps[lane];
      const float ahead = term.ahead[lane] * (newer[lane] - newer[lane + step]);
      const float behind = term.behind[lane] * (newer[lane] - newer[lane - step]);
      older[lane + step] += of_flux * ahead;
      older[lane - step] += of_flux * behind;
      lost[lane] += ahead + behind;
    }
  });
  return load(lost.data());
}

void multiply_chunk(const BundledLaplacian& laplacian, index_t chunk, Product product) {
  BundleReader reader = laplacian.reader_of(chunk);
  const index_t end = laplacian.start_of(chunk + 1);
  for (index_t first = laplacian.start_of(chunk); first < end; first += kPixelsPerRun) {
    const float* const newer = product.newer + first;
    float* const older = product.older + first;
    const Run lost = reader.is_at_rough_run()
                         ? send_by_pixel(reader, newer, older, product.of_flux)
                         : send_in_bundles(reader, newer, older, product.of_flux);
    const Run values = load(newer);
    add(older, -product.of_flux, lost);
    add(older, product.of_newer, values);
    add(product.sum + first, product.coefficient, values);
  }
}

void add_to_diagonal(const BundledLaplacian& laplacian, index_t chunk, float* diagonal) {
  BundleReader reader = laplacian.reader_of(chunk);
  const index_t end = laplacian.start_of(chunk + 1);
  for (index_t first = laplacian.start_of(chunk); first < end; first += kPixelsPerRun) {
    float* const own = diagonal + first;
    if (reader.is_at_rough_run()) {
      reader.read_terms([&](const RunTerm& term) HWY_ATTR {
        add(own, 1, load(term.ahead.data()));
        add(own, 1, load(term.behind.data()));
        for (index_t lane = 0; lane < kPixelsPerRun; ++lane) {
          own[lane + term.steps[lane]] += term.ahead[lane];
          own[lane - term.steps[lane]] += term.behind[lane];
        }
      });
    } else {
      reader.read_bundles([&](Bundle bundle, const OfRun<float>& given) HWY_ATTR {
        const Run conductances = load(given.data());
        const bool is_two_sided = bundle.kind == Bundle::Kind::kTwoSided;
        add(own, is_two_sided ? 2 : 1, conductances);
        add(own + bundle.step, 1, conductances);
        if (is_two_sided) {
          add(own - bundle.step, 1, conductances);
        }
      });
    }
  }
}

}  // namespace
}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image {
namespace {

HWY_EXPORT(multiply_chunk);
HWY_EXPORT(add_to_diagonal);

}  // namespace

double greatest_diagonal_entry(const CpuBackend& cpu, const BundledLaplacian& laplacian) {
  auto storage = zeros<float>(cpu, laplacian.pixels + 2 * laplacian.reach);
  float* const diagonal = storage.data() + laplacian.reach;
  laplacian.for_each_chunk(cpu, [&](index_t chunk) {
    HWY_DYNAMIC_DISPATCH(add_to_diagonal)(laplacian, chunk, diagonal);
  });
  const auto entry = [=](index_t pixel) { return diagonal[pixel]; };
  return *greatest_of(cpu, "diffusion.stiffness", laplacian.pixels, entry).data();
}

void evolve(const CpuBackend& cpu, const BundledLaplacian& laplacian, Planes<float>& planes) {
  constexpr double kTail = 1e-5;
  const std::vector<double> coefficients =
      exponential_series(laplacian.stiffness, kTail).coefficients;
  const index_t pixels = laplacian.pixels;
  const index_t reach = laplacian.reach;
  // The gap keeps like pixels of the vectors from competing for one set of a cache.
  constexpr index_t kGap = 336;
  const index_t length = round_up<index_t>(pixels + reach, 1024) + kGap;
  const auto margin = round_up<index_t>(reach, kPixelsPerRun);
  auto vectors = cpu.allocate<float>(margin + 3 * length);
  for (index_t channel = 0; channel < planes.channels; ++channel) {
    float* const values = planes.values.data() + channel * pixels;
    float* newer = vectors.data() + margin;
    float* older = newer + length;
    float* const sum = older + length;
    cpu.zero(vectors.data(), vectors.size() * sizeof(float));
    cpu.copy(values, newer, pixels * sizeof(float));
    // T(k + 1) = 2 X T(k) - T(k - 1) only adds if the signs of the polynomials go + + - -.
    const auto sign = [](std::size_t k) { return k % 4 < 2 ? 1.0 : -1.0; };
    const std::size_t last = coefficients.size() - 1;
    for (std::size_t k = 0; k < last; ++k) {
      const double factor = (k == 0 ? 1 : 2) * sign(k) * sign(k + 1);
      const Product product{newer,
                            older,
                            sum,
                            static_cast<float>(factor),
                            static_cast<float>(factor / laplacian.stiffness),
                            static_cast<float>(sign(k) * coefficients[k])};
      laplacian.for_each_chunk(cpu, [&](index_t chunk) {
        HWY_DYNAMIC_DISPATCH(multiply_chunk)(laplacian, chunk, product);
      });
      std::swap(newer, older);
    }
    const auto coefficient = static_cast<float>(sign(last) * coefficients[last]);
    for_each(cpu, "diffusion.deliver", pixels,
             [=](index_t i) { values[i] = sum[i] + coefficient * newer[i]; });
  }
}

}  // namespace zono::image
#endif
