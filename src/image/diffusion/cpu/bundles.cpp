// From tensors to bundles, a run at a time, so that no pixel's terms are ever stored. Ordinary
// tensors are decomposed in vectors; any other sends its run to the medium, which has the checks.

#include <algorithm>
#include <vector>

#include "image/diffusion/runs.hpp"

#ifndef ZONO_DIFFUSION_BUNDLES
#define ZONO_DIFFUSION_BUNDLES
namespace zono::image {
namespace {

template <int d>
struct RunTensors {
  std::array<std::array<OfRun<float>, d>, d> entries;
  std::array<OfRun<std::int32_t>, d> coordinates;
};

template <int d>
using RunTerms = std::array<RunTerm, voronoi::kSlots<d>>;

constexpr int most_bundles_of_run(int d) { return 4 * voronoi::num_weights(d); }

/// Products of two numbers within this factor of 1 neither overflow nor underflow.
constexpr float kOrdinaryRange = 1e18F;

template <int d>
RunTerms<d> terms_by_pixel(const Medium& medium, index_t first) {
  const Raster& raster = medium.raster;
  RunTerms<d> terms{};
  for (int lane = 0; lane < kPixelsPerRun && first + lane < raster.pixels(); ++lane) {
    const Coordinates at = raster.pixel_at(first + lane);
    const auto links = medium.links_at<d>(first + lane);
    for (int k = 0; k < voronoi::kSlots<d>; ++k) {
      const Link& link = links[k];
      const unsigned sides = raster.edges_inside(at, link.offset);
      if (sides == 0 || !(link.conductance > 0)) {
        continue;
      }
      const auto both = medium.holds_edges_back() ? medium.insulated<d>(first + lane, link)
                                                  : std::array{link.conductance, link.conductance};
      const auto towards = [&](int side) {
        return (sides >> side & 1) != 0 ? narrowed(both[side]) : 0;
      };
      const index_t step = raster.index_of(link.offset);
      terms[k].steps[lane] = static_cast<std::int32_t>(std::abs(step));
      terms[k].ahead[lane] = towards(step > 0 ? 0 : 1);
      terms[k].behind[lane] = towards(step > 0 ? 1 : 0);
    }
  }
  return terms;
}

}  // namespace
}  // namespace zono::image
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/diffusion/cpu/bundles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "image/diffusion/cpu/superbase_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace zono::image::HWY_NAMESPACE {
namespace {

template <int d>
HWY_INLINE void read_run(const Medium& medium, index_t first, RunTensors<d>& run) {
  const TensorField& field = medium.tensors;
  field.entries.visit([&](const auto* entries) HWY_ATTR {
    for (int i = 0; i < d; ++i) {
      for (int j = 0; j < d; ++j) {
        const auto* from = entries + field.place(first, i, j);
        for (int lane = 0; lane < kPixelsPerRun; ++lane) {
          run.entries[i][j][lane] = static_cast<float>(from[lane * field.pixel_stride]);
        }
      }
    }
  });
  const Raster& raster = medium.raster;
  const Coordinates start = raster.pixel_at(first);
  const bool is_in_one_line = start[d - 1] <= raster.extents[d - 1] - kPixelsPerRun;
  for (int lane = 0; lane < kPixelsPerRun; ++lane) {
    Coordinates at = is_in_one_line ? start : raster.pixel_at(first + lane);
    at[d - 1] += is_in_one_line ? lane : 0;
    for (int axis = 0; axis < d; ++axis) {
      run.coordinates[axis][lane] = at[axis];
    }
  }
}

/// Whether all are surely nearly symmetric, and have no eigenvalue below a thousandth of the trace.
/// Then Selling's algorithm takes few steps, whose rounding does about as much as the tensor's own.
template <int d>
HWY_INLINE bool read_ordinary(const RunTensors<d>& run, int lane, Symmetric<Floats, d>& tensor) {
  Floats trace = hn::Zero(kFloats);
  Floats asymmetry = hn::Zero(kFloats);
  for (int i = 0; i < d; ++i) {
    for (int j = 0; j <= i; ++j) {
      const Floats lower = hn::LoadU(kFloats, &run.entries[i][j][lane]);
      const Floats upper = hn::LoadU(kFloats, &run.entries[j][i][lane]);
      tensor(i, j) = (lower + upper) * hn::Set(kFloats, 0.5F);
      asymmetry += hn::Abs(lower - upper);
    }
    trace += tensor(i, i);
  }
  const Floats least = trace * hn::Set(kFloats, 0x1p-10F);
  auto holds = hn::And(trace > hn::Set(kFloats, 1 / kOrdinaryRange),
                       trace < hn::Set(kFloats, kOrdinaryRange));
  holds = hn::And(holds, asymmetry < least * hn::Set(kFloats, voronoi::kMostAsymmetry));
  Symmetric<Floats, d> rest = tensor;
  for (int k = 0; k < d; ++k) {
    const Floats pivot = rest(k, k) - least;
    holds = hn::And(holds, pivot > hn::Zero(kFloats));
    for (int i = k + 1; i < d; ++i) {
      const Floats multiplier = rest(i, k) / pivot;
      for (int j = k + 1; j <= i; ++j) {
        rest(i, j) -= multiplier * rest(j, k);
      }
    }
  }
  return hn::AllTrue(kFloats, holds);
}

template <int d>
HWY_INLINE void write_term(const Medium& medium, const RunTensors<d>& run, int lane,
                           const Superbase<d>& superbase, int pair, RunTerm& term) {
  const Integers zero = hn::Zero(kIntegers);
  Floats ahead = superbase.weight(pair) * hn::Set(kFloats, static_cast<float>(medium.time / 2));
  Floats behind = ahead;
  Integers step = zero;
  for (int axis = 0; axis < d; ++axis) {
    const Integers offset = superbase.offset(pair, axis);
    const Integers at = hn::LoadU(kIntegers, &run.coordinates[axis][lane]);
    const Integers extent = hn::Set(kIntegers, medium.raster.extents[axis]);
    const auto if_inside = [&](Integers end, Floats conductance) HWY_ATTR {
      const auto is_inside = hn::AndNot(end < zero, end < extent);
      return hn::IfThenElseZero(hn::RebindMask(kFloats, is_inside), conductance);
    };
    ahead = if_inside(at + offset, ahead);
    behind = if_inside(at - offset, behind);
    step = step * extent + offset;
  }
  const auto is_reversed = hn::RebindMask(kFloats, step < zero);
  const auto has_edge = hn::RebindMask(kIntegers, ahead + behind > hn::Zero(kFloats));
  hn::StoreU(hn::Abs(hn::IfThenElseZero(has_edge, step)), kIntegers, &term.steps[lane]);
  hn::StoreU(hn::IfThenElse(is_reversed, behind, ahead), kFloats, &term.ahead[lane]);
  hn::StoreU(hn::IfThenElse(is_reversed, ahead, behind), kFloats, &term.behind[lane]);
}

/// False unless the run is an ordinary one.
template <int d>
HWY_INLINE bool find_terms_in_vectors(const Medium& medium, index_t first, RunTerms<d>& terms) {
  if (medium.holds_edges_back() || first + kPixelsPerRun > medium.raster.pixels() ||
      medium.time < 1 / kOrdinaryRange || medium.time > kOrdinaryRange) {
    return false;
  }
  RunTensors<d> run;
  read_run<d>(medium, first, run);
  for (int lane = 0; lane < kPixelsPerRun; lane += kLanes) {
    Symmetric<Floats, d> tensor;
    if (!read_ordinary<d>(run, lane, tensor)) {
      return false;
    }
    Superbase<d> superbase(tensor);
    if (!superbase.make_obtuse()) {
      return false;
    }
#pragma GCC unroll 6
    for (int pair = 0; pair < voronoi::kSlots<d>; ++pair) {
      write_term<d>(medium, run, lane, superbase, pair, terms[pair]);
    }
  }
  return true;
}

/// Sums the conductances that have this step, and returns the next shorter one, or 0.
template <int d>
HWY_INLINE std::int32_t collect(const RunTerms<d>& terms, std::int32_t step, OfRun<float>& ahead,
                                OfRun<float>& behind, bool& is_two_sided) {
  const Integers wanted = hn::Set(kIntegers, step);
  Integers next = hn::Zero(kIntegers);
  is_two_sided = true;
  for (int lane = 0; lane < kPixelsPerRun; lane += kLanes) {
    Floats forward = hn::Zero(kFloats);
    Floats backward = hn::Zero(kFloats);
    for (const RunTerm& term : terms) {
      const Integers steps = hn::LoadU(kIntegers, &term.steps[lane]);
      const auto matches = hn::RebindMask(kFloats, steps == wanted);
      forward += hn::IfThenElseZero(matches, hn::LoadU(kFloats, &term.ahead[lane]));
      backward += hn::IfThenElseZero(matches, hn::LoadU(kFloats, &term.behind[lane]));
      next = hn::Max(next, hn::IfThenElseZero(steps < wanted, steps));
    }
    hn::StoreU(forward, kFloats, &ahead[lane]);
    hn::StoreU(backward, kFloats, &behind[lane]);
    is_two_sided &= hn::AllTrue(kFloats, forward == backward);
  }
  return hn::GetLane(hn::MaxOfLanes(kIntegers, next));
}

template <int d>
HWY_INLINE std::int32_t longest_step(const RunTerms<d>& terms) {
  Integers longest = hn::Zero(kIntegers);
  for (const RunTerm& term : terms) {
    for (int lane = 0; lane < kPixelsPerRun; lane += kLanes) {
      longest = hn::Max(longest, hn::LoadU(kIntegers, &term.steps[lane]));
    }
  }
  return hn::GetLane(hn::MaxOfLanes(kIntegers, longest));
}

struct BundleWriter {
  Bundle* bundles;
  OfRun<float>* conductances;

  /// Writes at least one, from the longest step on. False, and nothing, if the run is rough.
  template <int d>
  HWY_INLINE bool write_bundles(const RunTerms<d>& terms, std::int32_t step) {
    int count = 0;
    do {
      if (count + 2 > most_bundles_of_run(d)) {
        return false;
      }
      bool is_two_sided = false;
      const std::int32_t next =
          collect<d>(terms, step, conductances[count], conductances[count + 1], is_two_sided);
      if (is_two_sided) {
        bundles[count++] = {step, Bundle::Kind::kTwoSided, next == 0};
      } else {
        bundles[count++] = {step, Bundle::Kind::kOneSided, false};
        bundles[count++] = {-step, Bundle::Kind::kOneSided, next == 0};
      }
      step = next;
    } while (step > 0);
    bundles += count;
    conductances += count;
    return true;
  }

  template <int d>
  HWY_INLINE void write_terms(const RunTerms<d>& terms) {
    for (const RunTerm& term : terms) {
      *bundles++ = {0, Bundle::Kind::kTerm, &term == &terms.back()};
      std::memcpy(conductances, &term, sizeof(term));
      conductances += Bundle::kPlacesOfTerm;
    }
  }
};

template <int d>
std::int32_t bundle_runs(const Medium& medium, index_t begin, index_t end, BundleWriter writer) {
  std::int32_t longest = 0;
  for (index_t first = begin; first < end; first += kPixelsPerRun) {
    RunTerms<d> terms;
    if (!find_terms_in_vectors<d>(medium, first, terms)) {
      terms = terms_by_pixel<d>(medium, first);
    }
    const std::int32_t step = longest_step<d>(terms);
    if (!writer.write_bundles<d>(terms, step)) {
      writer.write_terms<d>(terms);
    }
    longest = std::max(longest, step);
  }
  return longest;
}

/// Returns the longest step.
std::int32_t bundle_chunk(const Medium& medium, index_t chunk, BundledLaplacian& laplacian) {
  const index_t place = chunk * laplacian.capacity;
  const BundleWriter writer{laplacian.bundles.data() + place,
                            laplacian.conductances.data() + place};
  const auto bundle = medium.raster.dimension == 2 ? bundle_runs<2> : bundle_runs<3>;
  return bundle(medium, laplacian.start_of(chunk), laplacian.start_of(chunk + 1), writer);
}

}  // namespace
}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image {
namespace {

HWY_EXPORT(bundle_chunk);

}  // namespace

std::optional<BundledLaplacian> pack_laplacian(const CpuBackend& cpu, const Medium& medium) {
  // Beyond this, float32 is too coarse for the recurrence.
  constexpr double kGreatestStiffness = 1000;
  constexpr double kLeastStiffness = 1e-30;

  BundledLaplacian laplacian{.pixels = medium.raster.pixels()};
  const auto runs = ceil_div<index_t>(laplacian.start_of(1), kPixelsPerRun);
  laplacian.capacity = runs * most_bundles_of_run(medium.raster.dimension);
  laplacian.bundles = cpu.allocate<Bundle>(laplacian.chunks() * laplacian.capacity);
  laplacian.conductances = cpu.allocate<OfRun<float>>(laplacian.bundles.size());

  std::vector<std::int32_t> longest_steps(laplacian.chunks());
  cpu.parallel_for(laplacian.chunks(), 1, [&](index_t chunk, index_t /*end*/) {
    longest_steps[chunk] = HWY_DYNAMIC_DISPATCH(bundle_chunk)(medium, chunk, laplacian);
  });
  laplacian.reach = index_t{std::ranges::max(longest_steps)} + kPixelsPerRun;
  laplacian.stiffness = greatest_diagonal_entry(cpu, laplacian);
  const bool is_moderate =
      laplacian.stiffness > kLeastStiffness && laplacian.stiffness <= kGreatestStiffness;
  return is_moderate ? std::optional(std::move(laplacian)) : std::nullopt;
}

}  // namespace zono::image
#endif
