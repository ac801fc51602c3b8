// The part of the gradients that stays at each point: see adjoint.cpp.

#include "geodesic/adjoint.hpp"
#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

/// From the gradients of a line's two bends to those of its four values.
ZONO_INLINE std::array<double, 4> spread(const LineGradient& of_line) {
  const double here = of_line.bend_here;
  const double there = of_line.bend_there;
  return {here, there - 2 * here, here - 2 * there, there};
}

struct PullBackPoint {
  static constexpr Registers kRegisters = Registers::kMany;

  Solved solved;
  Correction correction;
  bool is_corrected;

  /// The graph's.
  Raises own;

  Ledger ledger;
  const double* adjoints;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const index_t first = site.problem * correction.terms.slots;
    const double adjoint = adjoints[first + site.slot];
    if (adjoint == 0 || solved.values[first + site.slot] == kUnreached) {
      return;
    }
    const double slope = solved.slope(site.problem, site.slot);
    if (slope == 0) {
      pull_back_seed(grid, site, adjoint);
      return;
    }
    const Medium& medium = ledger.medium;
    const Equations& equations = solved.of(first + site.slot);
    const Lines<Axes> lines(grid, correction, site.problem, site.slot, site.point);
    const Norm<Axes>& norm = lines.norm();
    NormGradient<Axes> gradient;
    // All lines share the way from the source.
    double of_radius = 0;
    Position<Axes> of_way{};
    ZONO_NO_UNROLL
    for (int term = 0; term < equations.terms.count; ++term) {
      const Upwind upwind =
          upwind_of(equations, solved.values + first, site.problem, site.slot, term);
      if (upwind.drop == 0 || upwind.end == site.slot) {
        continue;
      }
      const index_t place = equations.terms.place(site.problem, site.slot, term);
      const Point offset = equations.terms.offset(grid.axes, place, term, upwind.side);
      const Position<Axes> move = position_of<Axes>(offset);
      const double of_raise = adjoint * (upwind.drop * upwind.rate * (upwind.rate / slope));
      if (solved.is_stepped(first + site.slot)) {
        gradient.add_time(medium, of_raise, norm, -1.0 * move);
        continue;
      }
      const double drop = upwind.drop / norm.unit;
      const double of_weight =
          -adjoint * drop * drop / (2 * slope * norm.unit * dot(move, norm.form * move));
      if (ledger.norms != nullptr) {
        ledger.add(ledger.cell(site.problem, grid.index_of(site.point),
                               Ledger::first_of_terms(grid.axes()) + term),
                   site.problem, of_weight);
        gradient.add_tilt(medium, of_raise, move);
        // Without a current, only a barrier raises an end.
        if (medium.drift != nullptr ||
            own(equations.terms, site.problem, site.slot, term, upwind.side) > 0) {
          pull_back_barrier(grid, site, offset, of_raise);
        }
      }
      if (is_corrected && of_raise != 0) {
        const Slot opposite = equations.terms.ends[place].slots[1 - upwind.side];
        const LineSlots slots = lines.slots(offset, upwind.end, opposite);
        const Line line = lines.line(offset, slots);
        const LineGradient of_line = line.gradient(grid.axes(), -of_raise);
        of_radius += of_line.radius;
        of_way = of_way + of_line.product * move;
        gradient.add_product(medium, of_line.length / (2 * line.length), move, move);
        gradient.current += of_line.current;
        if (correction.rough != nullptr) {
          add_to_values(site, slots, spread(of_line));
        }
      }
    }
    if (is_corrected) {
      gradient.add_radius(medium, of_radius, norm, lines.way());
      gradient.add_product(medium, 1, lines.way(), of_way);
    }
    ledger.add_norm(grid.axes, site.problem, grid.index_of(site.point), gradient);
  }

  template <class Axes>
  [[gnu::noinline]] ZONO_HOST_DEVICE void pull_back_barrier(const TiledGrid<Axes>& grid, Site site,
                                                            Point offset, double of_raise) const {
    if (barrier(grid, ledger.medium, site.problem, site.point, offset) > 0) {
      ledger.add_time(grid.axes, site.problem, grid.index_of(site.point),
                      -kBarrierTolerance * of_raise, -1.0 * position_of<Axes>(offset));
      for_each_cube_between(grid, site.point, offset, [&](index_t index, double share) {
        ledger.add_time(grid.axes, site.problem, index, share * of_raise,
                        -1.0 * position_of<Axes>(offset));
      });
    }
  }

  ZONO_INLINE void add_to_values(const Site& site, const LineSlots& slots,
                                 const std::array<double, 4>& of_values) const {
    each<4>([&](int i) {
      if (slots[i] != kNoSlot) {
        ledger.add(ledger.values[site.problem * correction.terms.slots + slots[i]], site.problem,
                   of_values[i]);
      }
    });
  }

  template <class Axes>
  [[gnu::noinline]] ZONO_HOST_DEVICE void pull_back_seed(const TiledGrid<Axes>& grid, Site site,
                                                         double adjoint) const {
    const Seeds& seeds = correction.seeds;
    const Medium& medium = ledger.medium;
    const index_t source =
        source_of(seeds.planter(site.problem, site.problem * grid.slots() + site.slot, site.point));
    if (ledger.starts != nullptr) {
      ledger.add(ledger.starts[site.problem * seeds.sources.count + source], site.problem, adjoint);
    }
    const Position<Axes> way = seeds.sources.way_to(grid, medium, site.problem, source, site.point);
    for_each_cube(grid, site.point, -1.0 * way, [&](index_t index, double share) {
      ledger.add_time(grid.axes, site.problem, index, share * adjoint, way);
    });
    if (is_to_corner(way)) {
      return;
    }
    using Number = Dual<4>;
    const index_t index = grid.index_of(site.point);
    const Lines<Axes> lines(grid, correction, site.problem, site.slot, site.point);
    const auto& norm = lines.norm();
    const Number trace = Number::input(0, trace_of(norm));
    const Number near_source = seed_penalty(grid.axes(), Number::input(1, norm.radius(way)), trace,
                                            Number::input(2, norm.current));
    const bool is_at_edge = near_source > lines.penalty_at_edge();
    const Number penalty =
        is_at_edge ? edge_penalty(Number::input(3, lines.share_inside()), trace) : near_source;
    const auto [of_trace, of_radius, of_current, of_share] = (adjoint * penalty.slopes).entries;
    NormGradient<Axes> gradient{.current = of_current};
    gradient.add_radius(medium, of_radius, norm, way);
    if (of_share != 0) {
      pull_back_share(site, lines, of_share, gradient);
    }
    for (int axis = 0; axis < grid.axes(); ++axis) {
      gradient.form(axis, axis) += of_trace * medium.stretch[axis] * medium.stretch[axis];
    }
    ledger.add_norm(grid.axes, site.problem, index, gradient);
  }

  /// The share is the sum of weight * (product / radius)^2.
  template <class Axes>
  ZONO_INLINE void pull_back_share(const Site& site, const Lines<Axes>& lines, double of_share,
                                   NormGradient<Axes>& gradient) const {
    const Medium& medium = ledger.medium;
    const auto& norm = lines.norm();
    const double radius = norm.radius(lines.way());
    lines.for_each_inside([&](int term, const Position<Axes>& move, double weight, double slope) {
      const double of_slope = 2 * of_share * weight * slope;
      gradient.add_product(medium, of_slope / radius, lines.way(), move);
      gradient.add_radius(medium, -of_slope * slope / radius, norm, lines.way());
      if (ledger.norms != nullptr) {
        ledger.add(ledger.cell(site.problem, medium.grid.index_of(site.point),
                               Ledger::first_of_terms(medium.grid.axes()) + term),
                   site.problem, of_share * slope * slope / dot(move, norm.form * move));
      }
    });
  }
};

/// The same for a cost c. Rates go as 1 / c, and a raise is homogeneous in c and the bends b
/// together, so by Euler's identity c d raise / dc = raise - b . d raise / db.
struct PullBackAlongAxes {
  static constexpr Registers kRegisters = Registers::kFew;

  PullBackPoint general;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const Solved& solved = general.solved;
    const index_t first = site.problem * general.correction.terms.slots;
    const index_t row = first + site.slot;
    const double adjoint = general.adjoints[row];
    if (adjoint == 0 || solved.values[row] == kUnreached) {
      return;
    }
    const Equations& equations = solved.equations;
    std::array<Upwind, Axes::kMost> upwinds;
    double squares = 0;
    double slope = 0;
    double raised = 0;
    grid.axes.each([&](int axis) {
      const Upwind upwind = upwinds[axis] =
          upwind_of(equations, solved.values + first, site.problem, site.slot, axis);
      const double rise = upwind.drop * upwind.rate;
      squares = multiply_add(rise, rise, squares);
      slope += rise * upwind.rate;
      raised += rise * upwind.rate *
                equations.raises(equations.terms, site.problem, site.slot, axis, upwind.side);
    });
    if (squares < 1) {
      general.pull_back_seed(grid, site, adjoint);
      return;
    }
    const Ledger& ledger = general.ledger;
    const index_t index = grid.index_of(site.point);
    const Medium& medium = ledger.medium;
    // A tile's rows lie far apart in the caller's order.
    const index_t ahead = grid.extents[grid.axes() - 1];
    prefetch(medium.metric.address(
        medium.metric_strides(medium.first_problem + site.problem, index + ahead)));
    const double unit = medium.spacing * medium.cost(site.problem, index);
    double of_trace = adjoint * (squares + raised) / (2 * unit * slope);
    if (general.correction.rough != nullptr) {
      of_trace -= pull_back_bends(grid, site, upwinds, slope, unit) / 2;
    }
    if (ledger.norms != nullptr) {
      std::uint64_t& cell = ledger.cell(site.problem, index, 0);
      prefetch(&cell + ahead);
      ledger.add(cell, site.problem, of_trace);
    }
  }

  /// Returns the product of the bends with their gradient.
  template <class Axes>
  ZONO_INLINE double pull_back_bends(const TiledGrid<Axes>& grid, const Site& site,
                                     const std::array<Upwind, Axes::kMost>& upwinds, double slope,
                                     double unit) const {
    const AxisLines<Axes> lines(grid, general.correction, site, unit);
    const index_t first = site.problem * general.correction.terms.slots;
    const double adjoint = general.adjoints[first + site.slot];
    std::array<LineSlots, Axes::kMost> slots;
    std::array<std::array<double, 4>, Axes::kMost> of_values{};
    double sum = 0;
    grid.axes.each([&](int axis) {
      const Upwind& upwind = upwinds[axis];
      slots[axis] = lines.slots(axis, upwind.side);
      if (upwind.drop > 0 && upwind.end != site.slot) {
        const double share = upwind.drop * upwind.rate * (upwind.rate / slope);
        const Line line = lines.line(axis, upwind.side, slots[axis]);
        const LineGradient of_line = line.gradient(grid.axes(), -adjoint * share);
        sum += (line.has_here ? line.bend_here * of_line.bend_here : 0) +
               (line.has_there ? line.bend_there * of_line.bend_there : 0);
        of_values[axis] = spread(of_line);
      }
    });
    // Atomics come last and are few, since no load passes one.
    grid.axes.each_but_last([&](int axis) {
      of_values[0][1] += of_values[axis + 1][1];
      of_values[axis + 1][1] = 0;
    });
    grid.axes.each([&](int axis) { general.add_to_values(site, slots[axis], of_values[axis]); });
    return sum;
  }
};

}  // namespace

template <class AnyBackend>
void pull_back_points(const AnyBackend& backend, const Setting& setting, const Fronts& fronts,
                      const Solved& solved, const Ledger& ledger, const double* adjoints) {
  const bool is_corrected = fronts.rough.size() > 0;
  const bool is_second = is_corrected && solved.values != fronts.rough.data();
  Correction correction = fronts.correction(setting, is_second);
  correction.seeds.has_cones = is_corrected;
  const Raises own = fronts.equations(setting, {}).raises;
  const PullBackPoint general{solved, correction, is_corrected, own, ledger, adjoints};
  const TiledGrid<>& grid = setting.medium.grid;
  if (setting.medium.is_diagonal()) {
    for_each_slot_unrolled(backend, "geodesic.d_points_along_axes", grid, fronts.region(),
                           fronts.problems, PullBackAlongAxes{general}, 32);
  } else {
    for_each_slot_unrolled(backend, "geodesic.d_points", grid, fronts.region(), fronts.problems,
                           general, 128);
  }
}

ZONO_FOR_THIS_BACKEND(pull_back_points);

}  // namespace zono::geodesic
