// Diffusion in vectors. Neighbouring pixels mostly have the same offsets, so the edges of a run of
// pixels fall into a few bundles of one step each, and a bundle's far ends lie side by side too.
// Reading the conductances then sets the time, and one serves both ends of its term.

#include "image/diffusion/runs.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "image/diffusion/series.hpp"

#ifndef ZONO_DIFFUSION_RUNS
#define ZONO_DIFFUSION_RUNS
namespace zono::image {
namespace {

constexpr int kRun = 16;

struct Bundle {
  /// The difference of indices.
  std::int32_t step;

  /// Whether the same conductances lead the other way too.
  bool is_two_sided;

  bool ends_run;
};

using Conductances = std::array<float, kRun>;

/// The image is cut into bands of whole runs, so long that two share no pixel unless they touch.
struct Bundles {
  index_t pixels;
  index_t band_length;

  /// Each band has room for this many, and its runs' bundles follow one another.
  index_t capacity;
  Array<Bundle, 1> bundles;
  Array<Conductances, 1> conductances;
};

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

void multiply_band(const Bundles& all, index_t band, const Product& given) {
  const hn::CappedTag<float, kRun> tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  const Product product = given;
  const Bundle* bundles = all.bundles.data() + band * all.capacity;
  const Conductances* conductances = all.conductances.data() + band * all.capacity;
  const index_t end = std::min((band + 1) * all.band_length, all.pixels);
  for (index_t run = band * all.band_length; run < end; run += kRun) {
    int count = 0;
    for (int lane = 0; lane < kRun; lane += lanes) {
      const index_t pixel = run + lane;
      const auto value = hn::LoadU(tag, product.newer + pixel);
      auto lost = hn::Zero(tag);
      count = 0;
      for (bool ends_run = false; !ends_run; ends_run = bundles[count++].ends_run) {
        const auto conductance = hn::Mul(hn::LoadU(tag, conductances[count].data() + lane),
                                         hn::Set(tag, product.of_flux));
        const auto exchange = [&](index_t other) HWY_ATTR {
          const auto flux =
              hn::Mul(conductance, hn::Sub(value, hn::LoadU(tag, product.newer + other)));
          hn::StoreU(hn::Add(hn::LoadU(tag, product.older + other), flux), tag,
                     product.older + other);
          lost = hn::Add(lost, flux);
        };
        exchange(pixel + bundles[count].step);
        if (bundles[count].is_two_sided) {
          exchange(pixel - bundles[count].step);
        }
      }
      const auto own = hn::Sub(hn::Mul(hn::Set(tag, product.of_newer), value), lost);
      hn::StoreU(hn::Add(hn::LoadU(tag, product.older + pixel), own), tag, product.older + pixel);
      const auto term = hn::Mul(hn::Set(tag, product.coefficient), value);
      hn::StoreU(hn::Add(hn::LoadU(tag, product.sum + pixel), term), tag, product.sum + pixel);
    }
    bundles += count;
    conductances += count;
  }
}

}  // namespace
}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image {
namespace {

HWY_EXPORT(multiply_band);

/// Of the bundle with this step among the first `count`; or `count`.
int place_of(const Bundle* bundles, int count, std::int32_t step, bool is_two_sided) {
  const auto matches = [&](const Bundle& bundle) {
    return bundle.step == step && bundle.is_two_sided == is_two_sided;
  };
  return static_cast<int>(std::find_if(bundles, bundles + count, matches) - bundles);
}

/// Writes at least one bundle, and returns their number.
int bundle_run(const LaplacianView& laplacian, index_t first, Bundle* bundles,
               Conductances* conductances) {
  int count = 0;
  const auto add = [&](int lane, std::int32_t step, bool is_two_sided, float conductance) {
    const int place = place_of(bundles, count, step, is_two_sided);
    if (place == count) {
      bundles[count] = {step, is_two_sided, false};
      conductances[count++] = {};
    }
    conductances[place][lane] += conductance;
  };
  const auto add_term = [&](int lane, index_t place, unsigned sides) {
    const auto [ahead, step] = laplacian.terms[place];
    const float behind = laplacian.backward == nullptr ? ahead : laplacian.backward[place];
    if (sides == 3 && ahead == behind) {
      add(lane, std::abs(step), true, ahead);
      return;
    }
    if ((sides & 1) != 0) {
      add(lane, step, false, ahead);
    }
    if ((sides & 2) != 0) {
      add(lane, -step, false, behind);
    }
  };
  for (int lane = 0; lane < kRun && first + lane < laplacian.pixels; ++lane) {
    index_t place = laplacian.place_of(first + lane, 0);
    for (unsigned left = laplacian.edges[first + lane]; left != 0; left >>= 2, ++place) {
      if ((left & 3) != 0) {
        add_term(lane, place, left & 3);
      }
    }
  }
  if (count == 0) {
    add(0, 0, false, 0);
  }
  bundles[count - 1].ends_run = true;
  return count;
}

/// Nothing if the offsets differ so much that most lanes would be idle.
std::optional<Bundles> bundle(const CpuBackend& cpu, const LaplacianView& laplacian,
                              index_t reach) {
  constexpr index_t kLeastBandLength = 8192;
  const auto band_length = round_up<index_t>(std::max(2 * reach, kLeastBandLength), kRun);
  const index_t bands = ceil_div(laplacian.pixels, band_length);
  const index_t most_of_run = index_t{2} * kRun * laplacian.terms_per_pixel;
  const index_t capacity = ceil_div<index_t>(std::min(band_length, laplacian.pixels), kRun) * 4 *
                               laplacian.terms_per_pixel +
                           most_of_run;
  Bundles all{laplacian.pixels, band_length, capacity, cpu.allocate<Bundle>(bands * capacity),
              cpu.allocate<Conductances>(bands * capacity)};
  std::atomic<bool> fits = true;
  cpu.parallel_for(bands, 1, [&](index_t band, index_t next) {
    index_t place = band * capacity;
    for (index_t run = band * band_length;
         run < std::min(next * band_length, laplacian.pixels) && fits; run += kRun) {
      place +=
          bundle_run(laplacian, run, all.bundles.data() + place, all.conductances.data() + place);
      if (place + most_of_run > next * capacity) {
        fits = false;
      }
    }
  });
  return fits ? std::optional(std::move(all)) : std::nullopt;
}

}  // namespace

bool evolve_by_runs(const CpuBackend& cpu, const Laplacian& laplacian, Planes<float>& planes) {
  // Beyond this, float32 is too coarse for the recurrence.
  constexpr double kGreatestStiffness = 1000;
  constexpr double kLeastStiffness = 1e-30;
  constexpr double kTail = 1e-5;
  const Raster& raster = laplacian.raster;
  // Idle lanes touch what lies a step from them too, even past the image.
  const index_t reach =
      (index_t{laplacian.reach[0]} + 1) * raster.extents[1] * raster.extents[2] + kRun;
  const bool is_moderate =
      laplacian.stiffness > kLeastStiffness && laplacian.stiffness <= kGreatestStiffness;
  const auto all = is_moderate ? bundle(cpu, laplacian.view(), reach) : std::nullopt;
  if (!all) {
    return false;
  }
  const std::vector<double> coefficients =
      exponential_series(laplacian.stiffness, kTail).coefficients;
  const index_t pixels = all->pixels;
  const index_t bands = ceil_div(pixels, all->band_length);
  // The gap keeps like pixels of the vectors from competing for one set of a cache.
  constexpr index_t kGap = 336;
  const index_t length = round_up<index_t>(pixels + reach, 1024) + kGap;
  const auto margin = round_up<index_t>(reach, kRun);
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
      for (const index_t colour : {0, 1}) {
        cpu.parallel_for((bands + 1 - colour) / 2, 1, [&](index_t pair, index_t /*end*/) {
          HWY_DYNAMIC_DISPATCH(multiply_band)(*all, 2 * pair + colour, product);
        });
      }
      std::swap(newer, older);
    }
    const auto coefficient = static_cast<float>(sign(last) * coefficients[last]);
    for_each(cpu, "diffusion.deliver", pixels,
             [=](index_t i) { values[i] = sum[i] + coefficient * newer[i]; });
  }
  return true;
}

}  // namespace zono::image
#endif
