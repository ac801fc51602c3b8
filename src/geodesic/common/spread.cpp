// The order of the passes.

#include "core/parallel/this_backend.hpp"
#include "geodesic/fronts.hpp"
#include "geodesic/scope.hpp"

namespace zono::geodesic {
namespace {

template <class AnyBackend>
class Spread {
 public:
  Spread(const Call<AnyBackend>& call, const Setting& setting, index_t problems, const Fronts& last,
         Scope<AnyBackend>& scope)
      : call_(call),
        backend_(call.backend()),
        setting_(setting),
        medium_(setting.medium),
        problems_(problems),
        rows_(problems * medium_.grid.slots()),
        scope_(scope) {
    fronts_.problems = problems;
    fronts_.tile_count = medium_.grid.tile_count();
    fronts_.graph = last.graph;
    fronts_.step_graph = last.step_graph;
  }

  /// Ends early if the scope is outgrown.
  Fronts from_sources() {
    const NewsBoard board = new_board();
    check_sources(backend_, medium_, setting_.sources, problems_, board.news());
    lay_graph(board.news());
    const bool has_one_source = setting_.sources.count == 1;
    const bool is_second_order = setting_.order == 2 && setting_.sources.count > 0;
    is_second_order ? solve_at_second_order(board.news()) : solve_from_corners(board.news());
    if (setting_.wants_labels && !has_one_source && !scope_.is_outgrown(fronts_)) {
      fronts_.labels = labels(is_second_order);
    }
    return std::move(fronts_);
  }

  Fronts from_zero_set(const LevelSet& set, Array<double, 1>& carried) {
    const NewsBoard board = new_board();
    find_crossings(backend_, medium_, set, problems_, board.news());
    lay_graph(board.news());
    fronts_.values = unreached(backend_, rows_);
    fronts_.rough = unreached(backend_, setting_.order == 2 ? rows_ : 0);
    fronts_.is_free = backend_.template allocate<bool>(rows_);
    fronts_.is_inside = zeros<bool>(backend_, rows_);
    carried = zeros<double>(backend_, set.extend.is_null() ? 0 : rows_);
    plant_crossings(backend_, medium_, set, fronts_.graph->terms(), fronts_.region(), problems_,
                    {fronts_.values.data(), fronts_.rough.data(), fronts_.is_free.data(),
                     fronts_.is_inside.data(), carried.data()},
                    board.news());
    call_.raise_failure();
    if (setting_.order == 2) {
      solve(backend_, fronts_.equations(setting_, {}), problems_, board.news(),
            fronts_.rough.data());
      fronts_.raises = new_raises();
      correct(backend_, fronts_.correction(setting_, true), fronts_.equations(setting_, {}).raises,
              fronts_.region(), problems_, fronts_.raises.output(), nullptr, board.news());
    }
    lower(board.news());
    take_axis_steps();
    if (!set.extend.is_null()) {
      transport(backend_, fronts_.solved(setting_), Sense::kWithFronts, fronts_.region(), problems_,
                carried.data());
    }
    return std::move(fronts_);
  }

 private:
  NewsBoard new_board() const { return {backend_, medium_.grid, problems_}; }
  RealArray new_raises() const {
    return {backend_, 2 * rows_ * fronts_.graph->count, setting_.is_wide};
  }

  Array<double, 1> copy_of(const Array<double, 1>& values) const {
    auto copy = backend_.template allocate<double>(rows_);
    backend_.copy(values.data(), copy.data(), rows_ * sizeof(double));
    return copy;
  }

  std::shared_ptr<const Graph> build(Scheme scheme) const {
    const GraphPlan plan{.media = medium_.is_shared ? 1 : problems_,
                         .is_wide = setting_.is_wide,
                         .keeps_offsets = setting_.order == 2 || setting_.wants_gradients ||
                                          setting_.sources.count == 0,
                         .scheme = scheme};
    auto graph = std::make_shared<Graph>(allocate_graph(backend_, medium_, plan));
    add_terms(backend_, medium_, fronts_.region(), *graph);
    find_readers(backend_, fronts_.region(), *graph);
    // Most media have no barrier, and raises are much of what a solver reads.
    if (!medium_.is_diagonal() && fetch(backend_, graph->is_raised.data()) == 0) {
      graph->raises = {};
    }
    return graph;
  }

  void lay_graph(const News& news) {
    scope_.assign(news, fronts_);
    if (!fronts_.graph) {
      fronts_.graph = build(Scheme::kUpwind);
    }
    call_.raise_failure();
  }

  void lower(const News& news) {
    solve(backend_, fronts_.equations(setting_, fronts_.raises.data()), problems_, news,
          fronts_.values.data());
  }

  Equations step_equations() {
    if (!fronts_.step_graph) {
      fronts_.step_graph = build(Scheme::kAxisSteps);
    }
    return fronts_.solved(setting_).steps;
  }

  /// A matrix's stencils may leave out a corner, or a room behind a narrow door.
  void take_axis_steps() {
    if (medium_.is_diagonal()) {
      return;
    }
    fronts_.is_stepped = zeros<bool>(backend_, rows_);
    const NewsBoard board = new_board();
    if (flag_unreached(backend_, medium_, fronts_.region(), problems_, fronts_.values.data(),
                       fronts_.is_stepped.data(), board.news())) {
      solve(backend_, step_equations(), problems_, board.news(), fronts_.values.data());
      scope_.check_pockets(fronts_);
    } else {
      fronts_.is_stepped = {};
    }
  }

  /// First order.
  void solve_from_corners(const News& news) {
    fronts_.values = unreached(backend_, rows_);
    fronts_.owners = zeros<Label>(backend_, rows_);
    plant_corners(backend_, fronts_.seeds(setting_, false), problems_, fronts_.values.data(),
                  fronts_.owners.data(), news);
    if (medium_.is_diagonal() || setting_.sources.value_strides.point == 0) {
      lower(news);
      take_axis_steps();
      return;
    }
    // Where only steps along the axes reach, it takes them to tell that a source is beaten. But the
    // scheme may take longer than those steps, and then the source counts after all.
    const Array<double, 1> given = std::move(fronts_.values);
    Array<double, 1> starts = copy_of(given);
    solve(backend_, step_equations(), problems_, news, starts.data());
    keep_unbeaten(backend_, fronts_.seeds(setting_, false), given, starts.data());
    do {
      fronts_.values = copy_of(starts);
      lower(news);
      take_axis_steps();
    } while (restore_sources(backend_, given, fronts_.values.data(), starts.data()));
  }

  void solve_at_second_order(const News& news) {
    if (setting_.sources.count > 1) {
      // A cone's seeds may lie beyond points that take first order any time to pass.
      const double cap = fronts_.cap;
      fronts_.cap = medium_.is_uniform() ? cap : kUnreached;
      solve_from_corners(news);
      if (scope_.is_outgrown(fronts_)) {
        return;
      }
      fronts_.cones = labels(false);
      disown(backend_, fronts_.is_stepped, fronts_.owners.data());
      fronts_.cap = cap;
    }
    fronts_.raises = new_raises();
    solve_with_cones(false);
    if (scope_.is_outgrown(fronts_)) {
      return;
    }
    fronts_.rough = std::move(fronts_.values);
    solve_with_cones(true);
    take_axis_steps();
  }

  void solve_with_cones(bool is_second) {
    // Without a limit, `correct` writes every slot.
    fronts_.values = {};
    fronts_.values =
        fronts_.tiles ? unreached(backend_, rows_) : backend_.template allocate<double>(rows_);
    const NewsBoard board = new_board();
    correct(backend_, fronts_.correction(setting_, is_second),
            fronts_.equations(setting_, {}).raises, fronts_.region(), problems_,
            fronts_.raises.output(), fronts_.values.data(), board.news());
    lower(board.news());
  }

  Array<Label, 1> labels(bool has_cones) const {
    return find_labels(backend_, fronts_.solved(setting_), fronts_.seeds(setting_, has_cones),
                       fronts_.region(), problems_);
  }

  const Call<AnyBackend>& call_;
  const AnyBackend& backend_;
  const Setting& setting_;
  const Medium& medium_;
  index_t problems_;
  index_t rows_;
  Scope<AnyBackend>& scope_;
  Fronts fronts_;
};

/// Tries `solve(spread)` in an ever wider scope, until it has missed nothing.
template <class AnyBackend, class Solve>
Fronts spread_far_enough(const Call<AnyBackend>& call, const Setting& setting, index_t problems,
                         const Fronts& last, const Solve& solve) {
  Scope scope(call.backend(), setting);
  while (true) {
    Spread spread(call, setting, problems, last, scope);
    if (Fronts fronts = solve(spread); !scope.widen(fronts)) {
      return fronts;
    }
  }
}

}  // namespace

template <class AnyBackend>
Fronts spread_from_sources(const Call<AnyBackend>& call, const Setting& setting, index_t problems,
                           const Fronts& last) {
  return spread_far_enough(call, setting, problems, last,
                           [](auto& spread) { return spread.from_sources(); });
}

template <class AnyBackend>
Fronts spread_from_zero_set(const Call<AnyBackend>& call, const Setting& setting, index_t problems,
                            const Fronts& last, const LevelSet& set, Array<double, 1>& carried) {
  return spread_far_enough(call, setting, problems, last,
                           [&](auto& spread) { return spread.from_zero_set(set, carried); });
}

ZONO_FOR_THIS_BACKEND(spread_from_sources);
ZONO_FOR_THIS_BACKEND(spread_from_zero_set);

}  // namespace zono::geodesic
