// From a medium to the terms of each point.

#include "geodesic/graph.hpp"

#include <algorithm>
#include <cmath>

#include "core/math/integers.hpp"
#include "core/parallel/group.hpp"
#include "geodesic/common/decomposition.hpp"
#include "geodesic/common/slots.hpp"
#include "geodesic/news.hpp"
#include "geodesic/segment.hpp"

namespace zono::geodesic {
namespace {

/// A `Graph`, to write to.
struct Target {
  Terms terms;
  Ends* ends;
  RealOutput rates;
  std::uint64_t* offsets;
  RealOutput raises;
  Reach* reaches;

  /// Rates below its inverse count as 0. This leaves the solvers room for their sums.
  double greatest_rate;
};

/// Writes the terms of one slot.
template <class Axes>
class TermWriter {
 public:
  ZONO_INLINE TermWriter(const TiledGrid<Axes>& grid, const Medium& medium, const Target& target,
                         const Site& site)
      : grid_(grid),
        medium_(medium),
        target_(target),
        site_(site),
        norm_(norm_or_impassable(grid, medium, site.problem, site.point)) {}

  ZONO_INLINE const Norm<Axes>& norm() const { return norm_; }

  ZONO_INLINE void refuse() const {
    medium_.out_of_range.fail(medium_.item(site_.problem, grid_.index_of(site_.point)));
  }

  /// Both ends are raised by `delay`. A term of rate 0 keeps its ends, for gradients.
  ZONO_INLINE void write(int term, double rate, const Point& offset, double delay = 0) {
    if (rate > target_.greatest_rate) {
      refuse();
    }
    bool fits = norm_.unit != kUnreached;
    grid_.axes.each([&](int axis) { fits &= std::abs(offset[axis]) <= grid_.extents[axis]; });
    const index_t place = target_.terms.place_in(site_.problem, site_.slot, term);
    Ends ends{{site_.slot, site_.slot}};
    ZONO_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Point towards = moved({}, offset, 1 - 2 * side);
      const Slot end = fits ? end_of(towards) : site_.slot;
      (side == 0 ? ends.slots[0] : ends.slots[1]) = end;
      if (!target_.raises.is_null()) {
        target_.raises.store(2 * place + side, end == site_.slot ? 0 : delay + raise_of(towards));
      }
    }
    const bool counts = (ends.slots[0] != site_.slot || ends.slots[1] != site_.slot) &&
                        rate * target_.greatest_rate > 1 && rate <= target_.greatest_rate;
    target_.ends[place] = ends;
    target_.rates.store(place, counts ? rate : 0);
    if (target_.offsets != nullptr) {
      target_.offsets[place] = target_.terms.code.pack(grid_.axes, offset);
    }
    if (counts) {
      extend_reach(offset);
    }
  }

  ZONO_INLINE void finish() const {
    Reach& shared =
        target_
            .reaches[site_.problem * grid_.tile_count() + (site_.slot >> TiledGrid<>::kTileBits)];
    grid_.axes.each([&](int axis) { raise_together(shared.along[axis], reach_.along[axis]); });
    raise_together(shared.axes, reach_.axes);
  }

 private:
  ZONO_INLINE Slot end_of(const Point& offset) const {
    const Point end = grid_.wrapped(moved(site_.point, offset));
    const bool is_usable = grid_.contains(end) && !is_hidden(end, offset);
    return is_usable ? grid_.slot_of(end) : site_.slot;
  }

  ZONO_INLINE bool is_hidden(const Point& end, const Point& offset) const {
    if (medium_.is_diagonal()) {
      return medium_.is_wall(site_.problem, grid_.index_of(end));
    }
    return medium_.may_have_walls() &&
           touches_wall(grid_, medium_, site_.problem, site_.point, offset);
  }

  /// A current that is rounded up to the speed of the front would lower values for ever.
  ZONO_INLINE double raise_of(const Point& offset) const {
    const double shrink = target_.terms.rates.is_wide() ? 1 : 1 - 0x1p-22;
    return norm_.unit * dot(norm_.tilt, position_of<Axes>(offset)) * shrink +
           barrier(grid_, medium_, site_.problem, site_.point, offset);
  }

  ZONO_INLINE void extend_reach(const Point& offset) {
    std::uint32_t axes = 0;
    grid_.axes.each([&](int axis) {
      reach_.along[axis] = greater<std::uint32_t>(reach_.along[axis], std::abs(offset[axis]));
      axes += offset[axis] != 0 ? 1 : 0;
    });
    reach_.axes = greater(reach_.axes, axes);
  }

  const TiledGrid<Axes>& grid_;
  const Medium& medium_;
  const Target& target_;
  const Site& site_;
  Norm<Axes> norm_;
  /// Steps along the axes take the same ways between tiles.
  Reach reach_{{1, 1, 1, 1, 1, 1}, 1};
};

struct AxisTerms {
  Medium medium;
  Target target;
  Scheme scheme;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    constexpr double kSharpness = 0x1p24;
    TermWriter writer(grid, medium, target, site);
    grid.axes.each([&](int term) {
      Point offset{};
      offset[term] = 1;
      const double side =
          medium.is_diagonal() ? medium.stretch[term] : std::sqrt(writer.norm().form(term, term));
      const double length = writer.norm().unit * side;
      const bool is_step = scheme == Scheme::kAxisSteps;
      const double rate = is_step ? lesser(kSharpness / length, target.greatest_rate) : 1 / length;
      writer.write(term, rate, offset, is_step ? greater(length - 1 / rate, 0.0) : 0);
    });
    writer.finish();
  }
};

template <int d>
struct MetricTerms {
  /// A term that makes up less than this share of the matrix in every direction is only rounding.
  static constexpr double kLeastShare = 1e-13;

  Medium medium;
  Target target;
  const voronoi::Atlas<d>* atlas;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    TermWriter writer(grid, medium, target, site);
    const Norm<Axes>& norm = writer.norm();
    const voronoi::Solution<d> solution = voronoi::solve(*atlas, inverse_of(norm.form));
    if (solution.verdict != voronoi::Verdict::kSolved) {
      writer.refuse();
    }
    const auto offsets = stencil(*atlas, solution);
    const double inverse_unit = 1 / norm.unit;
    ZONO_NO_UNROLL
    for (int term = 0; term < voronoi::kSlots<d>; ++term) {
      Point offset{};
      each<d>([&](int axis) { offset[axis] = offsets[term * d + axis]; });
      const Position<Axes> move = position_of<Axes>(offset);
      const double weight = solution.weights[term];
      const bool counts = weight * dot(move, norm.form * move) > kLeastShare;
      writer.write(term, counts ? std::sqrt(weight) * inverse_unit : 0, offset);
    }
    writer.finish();
  }
};

bool is_along_axes(const Medium& medium, const GraphPlan& plan) {
  return medium.is_diagonal() || plan.scheme == Scheme::kAxisSteps;
}

OffsetCode code_for(const TiledGrid<>& grid) {
  OffsetCode code;
  int used = 0;
  grid.axes.each([&](int axis) {
    code.shifts[axis] = used;
    code.widths[axis] = bit_width(static_cast<std::uint32_t>(grid.extents[axis])) + 1;
    used += code.widths[axis];
  });
  return code;
}

}  // namespace

template <class AnyBackend>
Graph allocate_graph(const AnyBackend& backend, const Medium& medium, const GraphPlan& plan) {
  const TiledGrid<>& grid = medium.grid;
  const bool has_offsets = plan.keeps_offsets && !is_along_axes(medium, plan);
  const int count = is_along_axes(medium, plan) ? grid.axes() : voronoi::num_weights(grid.axes());
  const index_t places = plan.media * grid.slots() * count;
  const index_t reals = medium.is_diagonal() ? 1 : 3;
  backend.require_capacity(
      static_cast<double>(places) *
      static_cast<double>((has_offsets ? 16 : 8) + reals * (plan.is_wide ? 8 : 4)));
  return {.grid = grid,
          .plan = plan,
          .count = count,
          .code = code_for(grid),
          .ends = backend.template allocate<Ends>(places),
          .rates = RealArray(backend, places, plan.is_wide),
          .offsets = backend.template allocate<std::uint64_t>(has_offsets ? places : 0),
          .raises = RealArray(backend, (reals - 1) * places, plan.is_wide),
          .reaches = zeros<Reach>(backend, plan.media * grid.tile_count()),
          .readers = zeros<Reach>(backend, plan.media * grid.tile_count())};
}

template <class AnyBackend>
void add_terms(const AnyBackend& backend, const Medium& medium, const Region& region,
               Graph& graph) {
  const GraphPlan& plan = graph.plan;
  const Target target{
      .terms = graph.terms(),
      .ends = graph.ends.data(),
      .rates = graph.rates.output(),
      .offsets = graph.offsets.data(),
      .raises = graph.raises.output(),
      .reaches = graph.reaches.data(),
      .greatest_rate = plan.is_wide ? 1e290 : std::numeric_limits<float>::max() / 256};
  if (is_along_axes(medium, plan)) {
    for_each_slot_unrolled(backend, "geodesic.axis_terms", graph.grid, region, plan.media,
                           AxisTerms{medium, target, plan.scheme}, 16);
    return;
  }
  with_atlas(backend, graph.grid, [&]<int d>(const auto& grid, const voronoi::Atlas<d>* atlas) {
    for_each_slot(backend, "geodesic.terms", grid, region, plan.media,
                  MetricTerms<d>{medium, target, atlas}, 4 * d * d * d);
  });
}

template <class AnyBackend>
void find_readers(const AnyBackend& backend, const Region& region, Graph& graph) {
  constexpr int kLanes = kThisIsGpu ? 32 : 1;
  const auto enrol = [=, grid = graph.grid, reaches = graph.reaches.data(),
                      readers = graph.readers.data()] ZONO_ANYWHERE(index_t item) {
    const index_t listed = item / kLanes % region.count;
    const index_t first = item / kLanes / region.count * grid.tile_count();
    const index_t tile = region.tiles == nullptr ? listed : region.tiles[listed];
    const Reach reach = reaches[first + tile];
    const Box box = tiles_around(grid, grid.position_of_tile(tile), reach);
    for (std::uint32_t i = item % kLanes; i < box.size(); i += kLanes) {
      Reach& other = readers[first + tile_at(grid, box[i])];
      grid.axes.each([&](int axis) { atomic_raise(other.along[axis], reach.along[axis]); });
      atomic_raise(other.axes, reach.axes);
    }
  };
  for_each(backend, "geodesic.readers", graph.plan.media * region.count * kLanes, enrol, 64);
}

ZONO_FOR_THIS_BACKEND(allocate_graph);
ZONO_FOR_THIS_BACKEND(add_terms);
ZONO_FOR_THIS_BACKEND(find_readers);

}  // namespace zono::geodesic
