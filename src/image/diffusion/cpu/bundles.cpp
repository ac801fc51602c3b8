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

/// One term of each pixel of a run. Its step is positive, or 0 if it has no edge.
struct Edges {
  OfRun<std::int32_t> steps;
  OfRun<float> ahead;
  OfRun<float> behind;
};

template <int d>
using RunTerms = std::array<Edges, voronoi::kSlots<d>>;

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
        prefetch(from +
                 (8 * kPixelsPerRun + (i * d + j) * kPixelsPerRun / (d * d)) * field.pixel_stride);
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
                           const Superbase<d>& superbase, int pair, Edges& term) {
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

/// Numbers the distinct steps, from the longest down, and returns how many there are. An edge
/// without a step gets a number that no bundle has.
template <int d>
HWY_INLINE int find_bundles(const RunTerms<d>& terms, RunTerm* numbered, std::int32_t* steps) {
  constexpr int kVectors = kPixelsPerRun / kLanes;
  constexpr int kNone = 255;
  constexpr int kCount = voronoi::kSlots<d> * kVectors;
  std::array<Integers, kCount> left;
  std::array<Integers, kCount> numbers;
  for (int i = 0; i < kCount; ++i) {
    left[i] = hn::LoadU(kIntegers, &terms[i / kVectors].steps[i % kVectors * kLanes]);
    numbers[i] = hn::Set(kIntegers, kNone);
  }
  int count = 0;
  while (true) {
    Integers longest = left[0];
    for (int i = 1; i < kCount; ++i) {
      longest = hn::Max(longest, left[i]);
    }
    longest = hn::MaxOfLanes(kIntegers, longest);
    if (hn::GetLane(longest) == 0) {
      break;
    }
    for (int i = 0; i < kCount; ++i) {
      const auto matches = left[i] == longest;
      numbers[i] = hn::IfThenElse(matches, hn::Set(kIntegers, count), numbers[i]);
      left[i] = hn::IfThenZeroElse(matches, left[i]);
    }
    steps[count++] = hn::GetLane(longest);
  }
  const hn::Rebind<std::uint8_t, decltype(kFloats)> bytes;
  for (int i = 0; i < kCount; ++i) {
    hn::StoreU(hn::DemoteTo(bytes, numbers[i]), bytes,
               &numbered[i / kVectors].bundles[i % kVectors * kLanes]);
  }
  return count;
}

/// Returns its longest step.
template <int d>
HWY_INLINE std::int32_t write_run(const RunTerms<d>& terms, Cursor<std::byte>& cursor) {
  constexpr int kTerms = voronoi::kSlots<d>;
  RunHead& head = *cursor.take<RunHead>(1);
  RunTerm* const written = cursor.take<RunTerm>(kTerms);
  bool is_two_sided = true;
  for (int k = 0; k < kTerms; ++k) {
    for (int lane = 0; lane < kPixelsPerRun; lane += kLanes) {
      const Floats ahead = hn::LoadU(kFloats, &terms[k].ahead[lane]);
      hn::StoreU(ahead, kFloats, &written[k].ahead[lane]);
      is_two_sided &= hn::AllTrue(kFloats, ahead == hn::LoadU(kFloats, &terms[k].behind[lane]));
    }
  }
  for (int k = 0; k < kTerms && !is_two_sided; ++k) {
    *cursor.take<OfRun<float>>(1) = terms[k].behind;
  }
  std::int32_t* const steps = cursor.take<std::int32_t>(0);
  const int count = find_bundles<d>(terms, written, steps);
  cursor.take<std::int32_t>(count);
  head = {static_cast<std::int16_t>(count), is_two_sided};
  return count == 0 ? 0 : steps[0];
}

template <int d>
std::int32_t bundle_runs(const Medium& medium, index_t begin, index_t end,
                         Cursor<std::byte> cursor) {
  std::int32_t longest = 0;
  for (index_t first = begin; first < end; first += kPixelsPerRun) {
    cursor.prefetch_run(voronoi::kSlots<d>);
    RunTerms<d> terms;
    if (!find_terms_in_vectors<d>(medium, first, terms)) {
      terms = terms_by_pixel<d>(medium, first);
    }
    longest = std::max(longest, write_run<d>(terms, cursor));
  }
  return longest;
}

/// Returns the longest step.
std::int32_t bundle_chunk(const Medium& medium, index_t chunk, BundledLaplacian& laplacian) {
  const auto bundle = medium.raster.dimension == 2 ? bundle_runs<2> : bundle_runs<3>;
  return bundle(medium, laplacian.start_of(chunk), laplacian.start_of(chunk + 1),
                {laplacian.runs.data() + chunk * laplacian.capacity});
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

  const int d = medium.raster.dimension;
  BundledLaplacian laplacian{.pixels = medium.raster.pixels(), .dimension = d};
  const auto runs = ceil_div<index_t>(laplacian.start_of(1), kPixelsPerRun);
  laplacian.capacity = runs * most_bytes_of_run(voronoi::num_weights(d));
  laplacian.runs = cpu.allocate<std::byte>(laplacian.chunks() * laplacian.capacity);

  std::vector<std::int32_t> longest_steps(laplacian.chunks());
  cpu.parallel_for(laplacian.chunks(), 1, [&](index_t chunk, index_t /*end*/) {
    longest_steps[chunk] = HWY_DYNAMIC_DISPATCH(bundle_chunk)(medium, chunk, laplacian);
  });
  laplacian.reach =
      round_up<index_t>(std::ranges::max(longest_steps), kPixelsPerRun) + 2 * kPixelsPerRun;
  laplacian.stiffness = greatest_diagonal_entry(cpu, laplacian);
  const bool is_moderate =
      laplacian.stiffness > kLeastStiffness && laplacian.stiffness <= kGreatestStiffness;
  return is_moderate ? std::optional(std::move(laplacian)) : std::nullopt;
}

}  // namespace zono::image
#endif
