// Diffusion in vectors. One conductance serves both ends of its term.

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
constexpr hn::Rebind<std::int32_t, decltype(kFloats)> kIntegers;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kVectors = kPixelsPerRun / kLanes;
using Floats = hn::Vec<decltype(kFloats)>;
using Run = std::array<Floats, kVectors>;

constexpr index_t kAhead = 8 * kPixelsPerRun;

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

/// How a vector that starts so many lanes into an aligned one falls into that and the next.
struct alignas(64) Shift {
  std::array<std::int32_t, kLanes> sources;
  std::array<float, kLanes> in_first;
  std::array<float, kLanes> in_second;
};

constexpr auto kShifts = [] {
  std::array<Shift, kLanes> shifts{};
  for (int shift = 0; shift < kLanes; ++shift) {
    for (int lane = 0; lane < kLanes; ++lane) {
      shifts[shift].sources[lane] = (lane - shift) & (kLanes - 1);
      (lane < shift ? shifts[shift].in_second : shifts[shift].in_first)[lane] = 1;
    }
  }
  return shifts;
}();

/// Adds a run at `to + step`, through the aligned vectors around that. A load that overlapped only
/// part of a recent store would wait until that has reached the cache.
HWY_INLINE void add_at(float* to, index_t step, const Run& run) {
  const Shift& shift = kShifts[step & (kLanes - 1)];
  const auto sources = hn::SetTableIndices(kFloats, shift.sources.data());
  float* place = to + (step & -kLanes);
  Floats sum = hn::Load(kFloats, place);
  for (const Floats& part : run) {
    const Floats turned = hn::TableLookupLanes(part, sources);
    hn::Store(hn::MulAdd(turned, hn::Load(kFloats, shift.in_first.data()), sum), kFloats, place);
    place += kLanes;
    sum = hn::MulAdd(turned, hn::Load(kFloats, shift.in_second.data()), hn::Load(kFloats, place));
  }
  hn::Store(sum, kFloats, place);
}

/// Calls `body(step, conductances)` for both sides of each bundle of the next run, with the
/// conductances times a factor.
template <int kTerms, class Body>
HWY_INLINE void read_run(Cursor<const std::byte>& cursor, float factor, const Body& body) {
  cursor.prefetch_run(kTerms);
  const RunHead head = *cursor.take<RunHead>(1);
  const RunTerm* const terms = cursor.take<RunTerm>(kTerms);
  const OfRun<float>* const behind = cursor.take<OfRun<float>>(head.is_two_sided ? 0 : kTerms);
  const std::int32_t* const steps = cursor.take<std::int32_t>(head.bundles);

  const auto scaled = [&](const OfRun<float>& given) HWY_ATTR {
    Run run = load(given.data());
    for (Floats& part : run) {
      part *= hn::Set(kFloats, factor);
    }
    return run;
  };
  const hn::Rebind<std::uint8_t, decltype(kFloats)> bytes;
  std::array<std::array<hn::Vec<decltype(kIntegers)>, kVectors>, kTerms> numbers;
  std::array<Run, kTerms> ahead;
  for (int k = 0; k < kTerms; ++k) {
    ahead[k] = scaled(terms[k].ahead);
    for (index_t v = 0; v < kVectors; ++v) {
      numbers[k][v] = hn::PromoteTo(kIntegers, hn::LoadU(bytes, &terms[k].bundles[v * kLanes]));
    }
  }
  for (int bundle = 0; bundle < head.bundles; ++bundle) {
    const auto collect = [&](const auto& of_term) HWY_ATTR {
      Run sums;
      for (int k = 0; k < kTerms; ++k) {
        const Run conductances = of_term(k);
        for (int v = 0; v < kVectors; ++v) {
          const auto matches = hn::RebindMask(kFloats, numbers[k][v] == hn::Set(kIntegers, bundle));
          sums[v] = k == 0 ? hn::IfThenElseZero(matches, conductances[v])
                           : hn::IfThenElse(matches, sums[v] + conductances[v], sums[v]);
        }
      }
      return sums;
    };
    const Run forward = collect([&](int k) HWY_ATTR { return ahead[k]; });
    const index_t step = steps[bundle];
    body(step, forward);
    body(-step,
         head.is_two_sided ? forward : collect([&](int k) HWY_ATTR { return scaled(behind[k]); }));
  }
}

template <int kTerms>
void multiply_runs(const BundledLaplacian& laplacian, index_t chunk, Product product) {
  Cursor<const std::byte> cursor = laplacian.cursor_at(chunk);
  const index_t end = laplacian.start_of(chunk + 1);
  for (index_t first = laplacian.start_of(chunk); first < end; first += kPixelsPerRun) {
    const float* const newer = product.newer + first;
    float* const older = product.older + first;
    // The far ends of the longest steps come in no order that a core could foresee.
    prefetch(newer + laplacian.reach + kAhead);
    prefetch(older + laplacian.reach + kAhead);
    prefetch(product.sum + first + kAhead);
    const Run values = load(newer);
    Run lost;
    lost.fill(hn::Zero(kFloats));
    read_run<kTerms>(cursor, product.of_flux, [&](index_t step, const Run& conductances) HWY_ATTR {
      Run fluxes = load(newer + step);
      for (int v = 0; v < kVectors; ++v) {
        fluxes[v] = conductances[v] * (values[v] - fluxes[v]);
        lost[v] += fluxes[v];
      }
      add_at(older, step, fluxes);
    });
    add(older, -1, lost);
    add(older, product.of_newer, values);
    add(product.sum + first, product.coefficient, values);
  }
}

template <int kTerms>
void add_runs_to_diagonal(const BundledLaplacian& laplacian, index_t chunk, float* diagonal) {
  Cursor<const std::byte> cursor = laplacian.cursor_at(chunk);
  const index_t end = laplacian.start_of(chunk + 1);
  for (index_t first = laplacian.start_of(chunk); first < end; first += kPixelsPerRun) {
    float* const own = diagonal + first;
    prefetch(own + laplacian.reach + kAhead);
    Run sums;
    sums.fill(hn::Zero(kFloats));
    read_run<kTerms>(cursor, 1, [&](index_t step, const Run& conductances) HWY_ATTR {
      for (int v = 0; v < kVectors; ++v) {
        sums[v] += conductances[v];
      }
      add_at(own, step, conductances);
    });
    add(own, 1, sums);
  }
}

void multiply_chunk(const BundledLaplacian& laplacian, index_t chunk, Product product) {
  (laplacian.dimension == 2 ? multiply_runs<3> : multiply_runs<6>)(laplacian, chunk, product);
}

void add_to_diagonal(const BundledLaplacian& laplacian, index_t chunk, float* diagonal) {
  const auto add_runs =
      laplacian.dimension == 2 ? add_runs_to_diagonal<3> : add_runs_to_diagonal<6>;
  add_runs(laplacian, chunk, diagonal);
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
  auto vectors = cpu.allocate<float>(reach + 3 * length);
  for (index_t channel = 0; channel < planes.channels; ++channel) {
    float* const values = planes.values.data() + channel * pixels;
    float* newer = vectors.data() + reach;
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
