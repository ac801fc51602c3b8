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

  /// Becomes 1 if any raise is not 0.
  std::uint32_t* is_raised;

  /// Rates below its inverse count as 0. This leaves the solvers room for their sums.
  double greatest_rate;

  /// Tells whether the term counts.
  ZONO_INLINE bool store(const Site& site, int term, const Ends& pair, double rate) const {
    const index_t place = terms.place_in(site.problem, site.slot, term);
    const bool counts = rate * greatest_rate > 1 && rate <= greatest_rate;
    ends[place] = pair;
    rates.store(place, counts ? rate : 0);
    return counts;
  }

  ZONO_INLINE Reach& reach_of(const Site& site) const {
    return reaches[(site.problem * terms.slots + site.slot) >> TiledGrid<>::kTileBits];
  }
};

ZONO_INLINE Reach reach_of_axes() { return {{1, 1, 1, 1, 1, 1}, 1}; }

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

  /// Both ends are raised by `delay`. A term of rate 0 keeps its ends, for gradients. Returns a bit
  /// for each side that has one.
  ZONO_INLINE unsigned write(int term, double rate, const Point& offset, double delay = 0) {
    if (rate > target_.greatest_rate) {
      refuse();
    }
    bool fits = norm_.unit != kUnreached;
    grid_.axes.each([&](int axis) { fits &= std::abs(offset[axis]) <= grid_.extents[axis]; });
    const index_t place = target_.terms.place_in(site_.problem, site_.slot, term);
    const double drift = drift_along(offset);
    Ends ends;
    unsigned sides = 0;
    // A term that walls hide keeps its rate: seeds at the edge must not take it for lost.
    bool meets_grid = false;
    each<2>([&](int side) {
      const Point towards = moved<Axes>({}, offset, 1 - 2 * side);
      const Point end = grid_.wrapped(moved<Axes>(site_.point, towards));
      const bool is_inside = fits && grid_.contains(end);
      const Slot slot = is_inside ? grid_.slot_of(end) : site_.slot;
      meets_grid |= slot != site_.slot;
      ends.slots[side] = is_inside && is_hidden(towards) ? site_.slot : slot;
      const bool exists = ends.slots[side] != site_.slot;
      set_raise(2 * place + side, exists ? delay + (side == 0 ? drift : -drift) : 0);
      sides |= exists ? 1U << side : 0;
    });
    if (target_.offsets != nullptr) {
      target_.offsets[place] = target_.terms.code.pack(grid_.axes, offset);
    }
    if (target_.store(site_, term, ends, meets_grid ? rate : 0)) {
      extend_reach(offset);
    }
    return sides;
  }

  /// Raises one end further, by what lies between.
  ZONO_INLINE void add_barrier(int term, int side, const Point& offset) {
    const Point towards = moved({}, offset, 1 - 2 * side);
    set_raise(2 * target_.terms.place_in(site_.problem, site_.slot, term) + side,
              drift_along(towards) + barrier(grid_, medium_, site_.problem, site_.point, towards));
  }

  ZONO_INLINE void finish() const {
    Reach& shared = target_.reach_of(site_);
    grid_.axes.each([&](int axis) { raise_together(shared.along[axis], reach_.along[axis]); });
    raise_together(shared.axes, reach_.axes);
    if (is_raised_) {
      atomic_raise(*target_.is_raised, 1U);
    }
  }

 private:
  ZONO_INLINE bool is_hidden(const Point& offset) const {
    return medium_.may_have_walls() &&
           touches_wall(grid_, medium_, site_.problem, site_.point, offset);
  }

  /// A current that is rounded up to the speed of the front would lower values for ever.
  ZONO_INLINE double drift_along(const Point& offset) const {
    const double shrink = target_.terms.rates.is_wide() ? 1 : 1 - 0x1p-22;
    return medium_.drift == nullptr
               ? 0
               : norm_.unit * dot(norm_.tilt, position_of<Axes>(offset)) * shrink;
  }

  ZONO_INLINE void set_raise(index_t place, double raise) {
    target_.raises.store(place, raise);
    is_raised_ |= raise != 0;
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
  bool is_raised_ = false;

  /// Steps along the axes take the same ways between tiles.
  Reach reach_ = reach_of_axes();
};

/// A cost's terms are the axes, which have no raises and no barriers.
struct CostTerms {
  Medium medium;
  Target target;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const index_t index = grid.index_of(site.point);
    const double unit = grid.contains(site.point)
                            ? medium.spacing * medium.checked_cost(site.problem, index)
                            : kUnreached;
    index_t stride = 1;
    grid.each_backwards([&](int axis) {
      const double rate = 1 / (unit * medium.stretch[axis]);
      if (rate > target.greatest_rate) {
        medium.out_of_range.fail(medium.item(site.problem, index));
      }
      Ends ends;
      each<2>([&](int side) {
        Point end = site.point;
        end[axis] += 1 - 2 * side;
        const bool is_outside = end[axis] < 0 || end[axis] >= grid.extents[axis];
        end[axis] -= is_outside ? (1 - 2 * side) * grid.extents[axis] : 0;
        const bool is_usable =
            unit != kUnreached && (!is_outside || grid.is_periodic(axis)) &&
            !medium.is_wall(site.problem, index + (end[axis] - site.point[axis]) * stride);
        ends.slots[side] = is_usable ? grid.slot_of(end) : site.slot;
      });
      const bool has_end = ends.slots[0] != site.slot || ends.slots[1] != site.slot;
      target.store(site, axis, ends, has_end ? rate : 0);
      stride *= grid.extents[axis];
    });
    if (site.slot % (1U << TiledGrid<>::kTileBits) == 0) {
      target.reach_of(site) = reach_of_axes();
    }
  }
};

struct AxisSteps {
  Medium medium;
  Target target;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    constexpr double kSharpness = 0x1p24;
    TermWriter writer(grid, medium, target, site);
    grid.axes.each([&](int term) {
      Point offset{};
      offset[term] = 1;
      const double length = writer.norm().unit * std::sqrt(writer.norm().form(term, term));
      const double rate = lesser(kSharpness / length, target.greatest_rate);
      writer.write(term, rate, offset, greater(length - 1 / rate, 0.0));
    });
    writer.finish();
  }
};

template <int d>
struct MetricTerms {
  static constexpr Registers kRegisters = Registers::kMany;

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
    const auto offset_of = [&](int term) {
      Point offset{};
      each<d>([&](int axis) { offset[axis] = offsets[term * d + axis]; });
      return offset;
    };
    // Barriers are rare, and wait for the end: their code would take the loop's registers.
    std::uint64_t doubts = 0;
    ZONO_NO_UNROLL
    for (int term = 0; term < voronoi::kSlots<d>; ++term) {
      const Point offset = offset_of(term);
      const Position<Axes> move = position_of<Axes>(offset);
      const double weight = solution.weights[term];
      const bool counts = weight * dot(move, norm.form * move) > kLeastShare;
      const unsigned sides =
          writer.write(term, counts ? std::sqrt(weight) * inverse_unit : 0, offset);
      if (sides != 0) {
        doubts |= std::uint64_t{sides_in_doubt(grid, medium, site.problem, site.point, norm, offset,
                                               sides)}
                  << 2 * term;
      }
    }
    for (int end = 0; doubts != 0; ++end, doubts >>= 1) {
      if ((doubts & 1) != 0) {
        writer.add_barrier(end / 2, end % 2, offset_of(end / 2));
      }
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
          .is_raised = zeros<std::uint32_t>(backend, medium.is_diagonal() ? 0 : 1),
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
      .is_raised = graph.is_raised.data(),
      .greatest_rate = plan.is_wide ? 1e290 : std::numeric_limits<float>::max() / 256};
  if (medium.is_diagonal()) {
    for_each_slot_unrolled(backend, "geodesic.cost_terms", graph.grid, region, plan.media,
                           CostTerms{medium, target}, 8);
    return;
  }
  if (plan.scheme == Scheme::kAxisSteps) {
    for_each_slot_unrolled(backend, "geodesic.axis_steps", graph.grid, region, plan.media,
                           AxisSteps{medium, target}, 16);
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
