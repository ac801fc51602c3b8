// Gradients. At the solution the sum of weight * drop^2 stays 1, so with the slope S = the sum of
// weight * drop, a point changes by the sum of (weight * drop * (d end + d raise) - d weight *
// drop^2 / 2) / S. The first part is a `transport` against the fronts; the rest is local.

#include "geodesic/adjoint.hpp"

#include "geodesic/common/slots.hpp"
#include "geodesic/probe.hpp"

namespace zono::geodesic {
namespace {

/// The gradient that the caller gives for each result.
struct Given {
  Field field;
  Probes probes;
  Pullback pullback;

  /// Of one problem.
  index_t count;
  index_t slots;

  ZONO_INLINE index_t item(index_t problem, index_t i) const {
    return (field.medium.first_problem + problem) * count + i;
  }

  ZONO_INLINE Position<> position(index_t problem, index_t i) const {
    Position<> place;
    return probes.read(field.medium, problem, i, place) ? place : Position<>{};
  }

  ZONO_INLINE double operator()(index_t problem, index_t i) const {
    return at(problem, i, field.medium.grid.find(nearest_to(position(problem, i))));
  }

  /// 0 where the point, or the one nearest to the position, is not reached.
  ZONO_INLINE double at(index_t problem, index_t i, Slot slot) const {
    if (!field.is_finite(field.values[problem * slots + slot])) {
      return 0;
    }
    const double gradient = pullback.grad[item(problem, i)];
    if (!std::isfinite(gradient)) {
      pullback.bad_grad.fail(item(problem, i));
      return 0;
    }
    return gradient;
  }
};

/// Of the gradient that a medium's problems are given.
struct Magnitude {
  /// The bits of the greatest entry's size.
  std::uint64_t greatest;
  std::uint64_t nonzeros;
};

/// By medium, for the gradients `entry(problem, i)` with i below `count`.
template <class Entry>
Array<Resolution, 1> resolve(const ThisBackend& backend, const Medium& medium, index_t problems,
                             index_t count, const Entry& entry) {
  constexpr index_t kRun = kThisIsGpu ? 32 : 1024;
  const bool is_shared = medium.is_shared;
  auto magnitudes = zeros<Magnitude>(backend, is_shared ? 1 : problems);
  const index_t runs = ceil_div(count, kRun);
  const auto add_run = [=, out = magnitudes.data()] ZONO_ANYWHERE(index_t run) {
    const index_t problem = run / runs;
    const index_t first = run % runs * kRun;
    double greatest = 0;
    std::uint64_t nonzeros = 0;
    for (index_t i = first; i < first + kRun && i < count; ++i) {
      const double size = std::abs(entry(problem, i));
      greatest = greater(greatest, size);
      nonzeros += size > 0 ? 1 : 0;
    }
    Magnitude& magnitude = out[is_shared ? 0 : problem];
    atomic_raise(magnitude.greatest, std::bit_cast<std::uint64_t>(greatest));
    atomic_add(magnitude.nonzeros, nonzeros);
  };
  for_each(backend, "geodesic.magnitudes", problems * runs, add_run, 2 * kRun);
  auto resolutions = backend.allocate<Resolution>(magnitudes.size());
  // No point passes on more than all that is given, but long terms multiply that by their length.
  const auto choose = [all = magnitudes.data(), out = resolutions.data()] ZONO_ANYWHERE(index_t i) {
    const double step = greater(
        std::bit_cast<double>(all[i].greatest) * 0x1p-43 * static_cast<double>(all[i].nonzeros),
        0x1p-1022);
    out[i] = {step, 1 / step};
  };
  for_each(backend, "geodesic.resolutions", resolutions.size(), choose);
  return resolutions;
}

struct ReadGiven {
  Given given;
  double* adjoints;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    if (grid.contains(site.point)) {
      adjoints[site.problem * given.slots + site.slot] =
          given.at(site.problem, grid.index_of(site.point), site.slot);
    }
  }
};

struct Adjoints {
  const double* all;
  index_t slots;

  ZONO_INLINE double operator()(index_t problem, index_t slot) const {
    return all[problem * slots + slot];
  }
};

struct PullBackProbe {
  Given given;
  Ledger ledger;

  ZONO_INLINE void operator()(index_t number) const {
    const index_t problem = number / given.count;
    const index_t i = number % given.count;
    const Position<> position = given.position(problem, i);
    const double gradient = given(problem, i);
    const Probe probe(given.field, problem, position);
    const Probe::Reading reading = probe.read();
    if (gradient == 0 || !given.field.is_finite(reading.value)) {
      return;
    }
    if (reading.value < probe.start(reading)) {
      if (ledger.starts != nullptr) {
        ledger.add(ledger.starts[problem * given.field.sources.count + source_of(reading.cone)],
                   problem, gradient);
      }
      return;
    }
    const Medium& medium = ledger.medium;
    Position<> slope{};
    for (int corner = 0; corner < probe.corners(); ++corner) {
      if ((reading.corners >> corner & 1) == 0) {
        continue;
      }
      const double share = gradient * probe.weight(corner) / reading.weight;
      const double excess = probe.extrapolated(corner, reading.cone) - reading.value;
      medium.grid.axes.each([&](int axis) {
        slope[axis] += gradient * probe.weight(corner, axis) / reading.weight * excess;
      });
      ledger.add(ledger.values[probe.row_of(probe.point_of(corner))], problem, share);
      if (reading.cone != kNoLabel && share != 0) {
        const Position<> way = probe.way(reading.cone);
        const auto norm = medium.norm(medium.grid.axes, problem, probe.index_of(corner));
        const double radius = norm.radius(way);
        slope = slope + (share * norm.unit) *
                            ((radius > 0 ? 1 / radius : 0) * (norm.form * way) - norm.tilt);
        ledger.add_time(problem, probe.index_of(corner), share, way);
        ledger.add_time(problem, probe.index_of(corner), -share, probe.way(reading.cone, corner));
      }
    }
    if (double* const d_at = given.pullback.d_at; d_at != nullptr) {
      medium.grid.axes.each([&](int axis) {
        d_at[given.item(problem, i) * medium.grid.axes() + axis] = slope[axis];
      });
    }
  }
};

/// Hands each point's adjoint to what its equation, or its seed, was made of.
struct PullBackPoint {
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
      pull_back_seed(site, adjoint);
      return;
    }
    const Medium& medium = ledger.medium;
    const Equations& equations = solved.of(first + site.slot);
    const Lines<Axes> lines(grid, correction, site.problem, site.slot, site.point);
    const Norm<Axes>& norm = lines.norm();
    NormGradient<Axes> gradient;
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
      const double steepness = upwind.drop / (norm.unit * norm.radius(move));
      const double of_weight = -adjoint * steepness * steepness / (2 * slope * norm.unit);
      if (ledger.norms != nullptr) {
        ledger.add(ledger.cell(site.problem, grid.index_of(site.point),
                               Ledger::first_of_terms(grid.axes()) + term),
                   site.problem, of_weight);
        gradient.add_tilt(medium, of_raise, move);
        // Without a current, only a barrier raises an end.
        if (medium.drift != nullptr ||
            own(equations.terms, site.problem, site.slot, term, upwind.side) > 0) {
          pull_back_barrier(grid, site, offset, norm, of_raise, gradient);
        }
      }
      if (is_corrected && of_raise != 0) {
        const Slot opposite = equations.terms.ends[place].slots[1 - upwind.side];
        pull_back_line(site, lines, offset, lines.slots(offset, upwind.end, opposite), -of_raise,
                       gradient);
      }
    }
    ledger.add_norm(grid.axes, site.problem, grid.index_of(site.point), gradient);
  }

  template <class Axes>
  ZONO_INLINE void pull_back_barrier(const TiledGrid<Axes>& grid, const Site& site,
                                     const Point& offset, const Norm<Axes>& norm, double of_raise,
                                     NormGradient<Axes>& gradient) const {
    const Medium& medium = ledger.medium;
    if (barrier(grid, medium, site.problem, site.point, offset) > 0) {
      gradient.add_time(medium, -kBarrierTolerance * of_raise, norm,
                        -1.0 * position_of<Axes>(offset));
      for_each_cube_between(grid, site.point, offset, [&](index_t index, double share) {
        ledger.add_time(site.problem, index, share * of_raise, -1.0 * position_of(offset));
      });
    }
  }

  template <class Axes>
  ZONO_INLINE void pull_back_line(const Site& site, const Lines<Axes>& lines, const Point& offset,
                                  const LineSlots& slots, double of_pull,
                                  NormGradient<Axes>& gradient) const {
    using Number = Dual<6>;
    const Medium& medium = ledger.medium;
    const Line<double> line = lines.line(offset, slots);
    const Line<Number> traced{Number::input(0, line.radius),
                              Number::input(1, line.product),
                              Number::input(2, line.length),
                              Number::input(3, line.current),
                              Number::input(4, line.has_here ? line.bend_here : 0),
                              Number::input(5, line.has_there ? line.bend_there : 0),
                              line.has_here,
                              line.has_there};
    const auto [of_radius, of_product, of_length, of_current, of_here, of_there] =
        (of_pull * traced.pull(medium.grid.axes()).slopes).entries;
    const Position<Axes> move = position_of<Axes>(offset);
    gradient.add_radius(medium, of_radius, lines.norm(), lines.way());
    gradient.add_product(medium, of_product, lines.way(), move);
    gradient.add_radius(medium, of_length, lines.norm(), move);
    gradient.current += of_current;
    pull_back_bends(site, slots, of_here, of_there);
  }

  ZONO_INLINE void pull_back_bends(const Site& site, const LineSlots& slots, double of_here,
                                   double of_there) const {
    const std::array of_values = {of_here, of_there - 2 * of_here, of_here - 2 * of_there,
                                  of_there};
    each<4>([&](int i) {
      if (slots[i] != kNoSlot && correction.rough != nullptr) {
        ledger.add(ledger.values[site.problem * correction.terms.slots + slots[i]], site.problem,
                   of_values[i]);
      }
    });
  }

  [[gnu::noinline]] ZONO_HOST_DEVICE void pull_back_seed(Site site, double adjoint) const {
    const Seeds& seeds = correction.seeds;
    const Medium& medium = ledger.medium;
    const TiledGrid<>& grid = medium.grid;
    const index_t source =
        source_of(seeds.planter(site.problem, site.problem * grid.slots() + site.slot, site.point));
    if (ledger.starts != nullptr) {
      ledger.add(ledger.starts[site.problem * seeds.sources.count + source], site.problem, adjoint);
    }
    const Position<> way = seeds.sources.way_to(grid, medium, site.problem, source, site.point);
    for_each_cube(grid, site.point, -1.0 * way, [&](index_t index, double share) {
      ledger.add_time(site.problem, index, share * adjoint, way);
    });
    if (is_to_corner(way)) {
      return;
    }
    using Number = Dual<4>;
    const index_t index = grid.index_of(site.point);
    const Lines<AnyDimension> lines(grid, correction, site.problem, site.slot, site.point);
    const auto& norm = lines.norm();
    const Number trace = Number::input(0, trace_of(norm));
    const Number near_source = seed_penalty(grid.axes(), Number::input(1, norm.radius(way)), trace,
                                            Number::input(2, norm.current));
    const bool is_at_edge = near_source > lines.penalty_at_edge();
    const Number penalty =
        is_at_edge ? edge_penalty(Number::input(3, lines.share_inside()), trace) : near_source;
    const auto [of_trace, of_radius, of_current, of_share] = (adjoint * penalty.slopes).entries;
    NormGradient<AnyDimension> gradient{.current = of_current};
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
  ZONO_INLINE void pull_back_share(const Site& site, const Lines<AnyDimension>& lines,
                                   double of_share, NormGradient<AnyDimension>& gradient) const {
    const Medium& medium = ledger.medium;
    const auto& norm = lines.norm();
    const double radius = norm.radius(lines.way());
    lines.for_each_inside([&](int term, const Position<>& move, double weight, double slope) {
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
  static constexpr bool kIsLight = true;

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
      general.pull_back_seed(site, adjoint);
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
    double of_logarithm = (squares + raised) / slope;
    if (general.correction.rough != nullptr) {
      const Lines<Axes> lines(grid, general.correction, site.problem, site.slot, site.point);
      grid.axes.each([&](int axis) {
        const Upwind& upwind = upwinds[axis];
        if (upwind.drop > 0 && upwind.end != site.slot) {
          const double share = upwind.drop * upwind.rate * (upwind.rate / slope);
          of_logarithm +=
              share * unit * pull_back_bends(site, lines, axis, upwind, -adjoint * share);
        }
      });
    }
    if (ledger.norms != nullptr) {
      std::uint64_t& cell = ledger.cell(site.problem, index, 0);
      prefetch(&cell + ahead);
      ledger.add(cell, site.problem, adjoint * (of_logarithm / (2 * unit)));
    }
  }

  /// Returns b . d pull / db.
  template <class Axes>
  ZONO_INLINE double pull_back_bends(const Site& site, const Lines<Axes>& lines, int axis,
                                     const Upwind& upwind, double of_pull) const {
    using Number = Dual<2>;
    const Terms& terms = general.correction.terms;
    Point offset{};
    offset[axis] = 1 - 2 * upwind.side;
    const Ends ends = terms.ends[terms.place(site.problem, site.slot, axis)];
    const LineSlots slots =
        lines.slots(offset, upwind.end, upwind.side == 0 ? ends.slots[1] : ends.slots[0]);
    const Line<double> line = lines.line(offset, slots);
    const Line<Number, double> traced{line.radius,
                                      line.product,
                                      line.length,
                                      line.current,
                                      Number::input(0, line.has_here ? line.bend_here : 0),
                                      Number::input(1, line.has_there ? line.bend_there : 0),
                                      line.has_here,
                                      line.has_there};
    const auto [by_here, by_there] = traced.pull(terms.grid.axes()).slopes.entries;
    general.pull_back_bends(site, slots, of_pull * by_here, of_pull * by_there);
    return traced.bend_here.value * by_here + traced.bend_there.value * by_there;
  }
};

/// Moves the gradients of the values out of the ledger.
void withdraw(const ThisBackend& backend, const Ledger& ledger, Array<double, 1>& adjoints) {
  const auto move = [=, out = adjoints.data(), slots = ledger.medium.grid.slots()]
      ZONO_ANYWHERE(index_t row) {
        out[row] = ledger.values[row] == 0 ? 0 : ledger.read(ledger.values[row], row / slots);
        ledger.values[row] = 0;
      };
  for_each(backend, "geodesic.adjoints", adjoints.size(), move, 2);
}

}  // namespace

template <class AnyBackend>
void pull_back(const AnyBackend& backend, const Setting& setting, const Fronts& fronts,
               const Probes& probes, const Pullback& pullback) {
  const Medium& medium = setting.medium;
  const TiledGrid<>& grid = medium.grid;
  const index_t problems = fronts.problems;
  const index_t media = medium.is_shared ? 1 : problems;
  const bool has_probes = probes.positions != nullptr;
  const Given given{fronts.field(setting), probes, pullback,
                    has_probes ? probes.count : grid.points(), grid.slots()};
  auto adjoints = zeros<double>(backend, problems * grid.slots());
  if (!has_probes) {
    for_each_slot_unrolled(backend, "geodesic.grad", grid, fronts.region(), problems,
                           ReadGiven{given, adjoints.data()}, 4);
  }
  const auto resolutions = has_probes ? resolve(backend, medium, problems, given.count, given)
                                      : resolve(backend, medium, problems, grid.slots(),
                                                Adjoints{adjoints.data(), grid.slots()});

  const bool wants_norms = !pullback.medium.metric.is_null() || pullback.medium.drift != nullptr;
  const int entries =
      medium.is_diagonal() ? 1 : Ledger::first_of_terms(grid.axes()) + fronts.graph->count;
  auto norms = zeros<std::uint64_t>(backend, wants_norms ? media * entries * grid.points() : 0);
  auto starts = zeros<std::uint64_t>(
      backend, pullback.d_source_values != nullptr ? problems * setting.sources.count : 0);
  const bool is_corrected = fronts.rough.size() > 0;
  auto values = zeros<std::uint64_t>(backend, has_probes || is_corrected ? adjoints.size() : 0);
  const Ledger ledger{medium,  resolutions.data(), norms.data(),
                      entries, starts.data(),      values.data()};

  if (has_probes) {
    for_each(backend, "geodesic.d_probes", problems * probes.count, PullBackProbe{given, ledger},
             1024);
    withdraw(backend, ledger, adjoints);
  }

  const auto take_back = [&](const Solved& solved, bool is_second) {
    Correction correction = fronts.correction(setting, is_second);
    correction.seeds.has_cones = is_corrected;
    transport(backend, solved, Sense::kAgainstFronts, fronts.region(), problems, adjoints.data());
    const PullBackPoint general{solved,       correction,
                                is_corrected, fronts.equations(setting, {}).raises,
                                ledger,       adjoints.data()};
    if (medium.is_diagonal()) {
      for_each_slot_unrolled(backend, "geodesic.d_points_along_axes", grid, fronts.region(),
                             problems, PullBackAlongAxes{general}, 32);
    } else {
      for_each_slot_unrolled(backend, "geodesic.d_points", grid, fronts.region(), problems, general,
                             128);
    }
  };
  take_back(fronts.solved(setting), is_corrected);
  if (is_corrected) {
    withdraw(backend, ledger, adjoints);
    RealArray raises(backend, 2 * values.size() * fronts.graph->count, setting.is_wide);
    correct(backend, fronts.correction(setting, false), fronts.equations(setting, {}).raises,
            fronts.region(), problems, raises.output(), nullptr, {});
    take_back({fronts.equations(setting, raises.data()), fronts.rough.data()}, false);
  }

  if (wants_norms) {
    pull_back_norms(backend, ledger, fronts.region(), media, pullback.medium);
  }
  const auto deliver = [=, count = setting.sources.count, out = pullback.d_source_values]
      ZONO_ANYWHERE(index_t i) {
        out[ledger.medium.first_problem * count + i] = ledger.read(ledger.starts[i], i / count);
      };
  for_each(backend, "geodesic.d_starts", starts.size(), deliver, 2);
}

ZONO_FOR_THIS_BACKEND(pull_back);

}  // namespace zono::geodesic
