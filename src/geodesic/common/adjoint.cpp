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
        ledger.add_time(medium.grid.axes, problem, probe.index_of(corner), share, way);
        ledger.add_time(medium.grid.axes, problem, probe.index_of(corner), -share,
                        probe.way(reading.cone, corner));
      }
    }
    if (double* const d_at = given.pullback.d_at; d_at != nullptr) {
      medium.grid.axes.each([&](int axis) {
        d_at[given.item(problem, i) * medium.grid.axes() + axis] = slope[axis];
      });
    }
  }
};

/// Moves the gradients of the values out of the ledger.
void withdraw(const ThisBackend& backend, const Ledger& ledger, const Fronts& fronts,
              Array<double, 1>& adjoints) {
  const auto move = [=, out = adjoints.data(), slots = ledger.medium.grid.slots()]
      ZONO_ANYWHERE(index_t row) {
        out[row] = ledger.values[row] == 0 ? 0 : ledger.read(ledger.values[row], row / slots);
        ledger.values[row] = 0;
      };
  for_each_row(backend, "geodesic.adjoints", ledger.medium.grid, fronts.region(), fronts.problems,
               move);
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
    withdraw(backend, ledger, fronts, adjoints);
  }

  const auto take_back = [&](const Solved& solved) {
    transport(backend, solved, Sense::kAgainstFronts, fronts.region(), problems, adjoints.data());
    pull_back_points(backend, setting, fronts, solved, ledger, adjoints.data());
  };
  take_back(fronts.solved(setting));
  if (is_corrected) {
    withdraw(backend, ledger, fronts, adjoints);
    RealArray raises(backend, 2 * values.size() * fronts.graph->count, setting.is_wide);
    correct(backend, fronts.correction(setting, false), fronts.equations(setting, {}).raises,
            fronts.region(), problems, raises.output(), nullptr, {});
    take_back({fronts.equations(setting, raises.data()), fronts.rough.data()});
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
