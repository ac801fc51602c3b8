// Preconditioned conjugate gradients. The host looks at their scalars between bursts of steps, and
// believes only a residual that was recomputed from x.

#include "sparse/iterative/cg.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "sparse/iterative/costs.hpp"
#include "sparse/iterative/multigrid.hpp"
#include "sparse/iterative/progress.hpp"
#include "sparse/iterative/recurrence.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

using recurrence::ColumnState, recurrence::Iterates, recurrence::Status;

/// Steps between two looks of the host, which cost a GPU about one step with the diagonal.
constexpr index_t kBurst = kThisIsGpu ? 16 : 1;
constexpr index_t kBurstOfCycles = kThisIsGpu ? 2 : 1;

/// Multigrid usually takes so many steps. It has stalled if it gains little in far more.
constexpr index_t kUsualCycles = 25;
constexpr index_t kPatientCycles = 64;

/// What the groups of columns share.
struct Preconditioner {
  bool has_tried_multigrid = false;
  std::optional<Multigrid> multigrid;
  double spent = 0;
};

/// Takes one group of columns to their tolerance.
class Driver {
 public:
  Driver(const ThisBackend& backend, const Symmetric& matrix, const Iterates& iterates,
         const Sides& sides, const CgOptions& options, Preconditioner& shared)
      : backend_(backend),
        matrix_(matrix),
        it_(iterates),
        sides_(sides),
        options_(options),
        shared_(shared),
        costs_(Costs::of(backend.context().device)),
        max_steps_(10 * matrix.size() + 100),
        table_(backend, matrix.size(), iterates.columns) {}

  /// Tells whether B and x0 were finite.
  bool run() {
    measure(backend_, table_, it_, sides_, options_);
    if (std::ranges::any_of(look().span(), [](const ColumnState& c) { return c.residual != 0; })) {
      return false;
    }
    backend_.zero(it_.x, it_.view.size * it_.columns * sizeof(double));
    auto states = recompute();
    for (const ColumnState& state : states.span()) {
      records_.push_back({.squared_b = state.residual, .scaled_b = state.lengths[0]});
    }
    if (options_.x0) {
      states = take_start();
    }
    for (; set_aims(states); states = recompute()) {
      iterate();
    }
    deliver(backend_, it_, sides_);
    return true;
  }

 private:
  struct Record {
    /// |b|^2 and |D^-1 b|
    double squared_b;
    double scaled_b;
    double last_residual = std::numeric_limits<double>::infinity();
  };

  Array<ColumnState, 1> look() const { return to_host(backend_, it_.states, it_.columns); }

  Array<ColumnState, 1> recompute() {
    restart(backend_, table_, it_, sides_);
    measure_lengths(backend_, table_, it_);
    return look();
  }

  /// A column of zeros stays so, as does one whose start is too large to compute with.
  Array<ColumnState, 1> take_start() {
    std::uint32_t starts = 0;
    for (int c = 0; c < it_.columns; ++c) {
      starts |= records_[c].squared_b > 0 ? 1U << c : 0;
    }
    while (true) {
      const std::uint32_t tried = starts;
      load_start(backend_, it_, sides_, *options_.x0, starts);
      auto states = recompute();
      for (int c = 0; c < it_.columns; ++c) {
        starts &= states.data()[c].residual < 1e60 * records_[c].squared_b ? ~0U : ~(1U << c);
      }
      if (starts == tried) {
        return states;
      }
    }
  }

  bool is_exhausted() const { return steps_ == max_steps_ || shared_.spent >= options_.budget; }

  /// Starts the columns whose true residual is too large, if there are any.
  bool set_aims(Array<ColumnState, 1>& states) {
    bool any_runs = false;
    for (int c = 0; c < it_.columns; ++c) {
      states.data()[c].status = Status::kResting;
      any_runs |= set_aim(c, states.data()[c]);
    }
    backend_.copy(states.data(), it_.states, it_.columns * sizeof(ColumnState));
    return any_runs;
  }

  /// A few rows with a huge diagonal, such as penalties, can make up all of |b|. So z has a test
  /// too, which the steps heed once it has failed.
  bool set_aim(int column, ColumnState& state) {
    // The recurrence falls for ever, but the true residual only by about the precision.
    constexpr double kGreatestFall = 1e-32;
    if (state.residual == 0) {
      return false;
    }
    Record& record = records_[column];
    const auto [z, x] = state.lengths;
    const double weight = std::sqrt(record.squared_b) / (x + record.scaled_b);
    const double of_z = (weight * z) * (weight * z);
    const double goal = options_.rtol * options_.rtol * record.squared_b;
    if (state.residual <= goal && of_z <= goal) {
      return false;
    }
    if (state.weight == 0 && state.residual <= goal) {
      record.last_residual = std::numeric_limits<double>::infinity();
    }
    const bool heeds_z = state.weight != 0 || state.residual <= goal;
    const double worst = heeds_z ? std::max(state.residual, of_z) : state.residual;
    if (!(worst < record.last_residual / 2) && shared_.multigrid) {
      change_preconditioner(std::nullopt);
    }
    if (is_exhausted() || !(worst < record.last_residual / 2)) {
      give_up(column, worst);
    }
    record.last_residual = worst;
    state.weight = heeds_z ? weight : 0;
    state.aim = std::clamp(0.8 * goal, kGreatestFall * worst, worst / 16);
    state.status = Status::kRunning;
    return true;
  }

  /// Steps until all columns rest, or the preconditioner changes.
  void iterate() {
    std::optional<Multigrid>& multigrid = shared_.multigrid;
    if (multigrid) {
      precondition(backend_, table_, it_, *multigrid, it_.p);
    }
    Progress progress(multigrid ? kPatientCycles : 16);
    while (!is_exhausted()) {
      const index_t steps = std::min(multigrid ? kBurstOfCycles : kBurst, max_steps_ - steps_);
      for (index_t i = 0; i < steps; ++i) {
        step();
      }
      const double excess = greatest_excess();
      if (excess == 0 || (progress.note(steps, excess) && reconsider(progress.verdict()))) {
        return;
      }
    }
  }

  void step() {
    multiply(backend_, table_, it_);
    advance(backend_, table_, it_, !shared_.multigrid);
    if (shared_.multigrid) {
      precondition(backend_, table_, it_, *shared_.multigrid, it_.q);
    }
    turn(backend_, it_);
    ++steps_;
    const Structure& structure = *matrix_.structure;
    shared_.spent += shared_.multigrid ? costs_.cycle(structure, it_.columns)
                                       : costs_.step(structure, it_.columns);
  }

  /// Of a running column's residual over its aim; 0 if all rest.
  double greatest_excess() const {
    double excess = 0;
    for (auto states = look(); const ColumnState& state : states.span()) {
      if (state.status == Status::kIndefinite) {
        throw NotPositiveDefiniteError(
            "A is not positive definite: conjugate gradients met a direction p with p^T A p <= 0",
            -1);
      }
      excess = std::max(excess, state.status == Status::kRunning ? state.residual / state.aim : 0);
    }
    return excess;
  }

  /// Tells whether it has changed the preconditioner.
  bool reconsider(const Progress::Verdict& verdict) {
    if (shared_.multigrid) {
      const bool has_stalled = verdict.fall < 4;
      if (has_stalled) {
        change_preconditioner(std::nullopt);
      }
      return has_stalled;
    }
    const Structure& structure = *matrix_.structure;
    const index_t columns = sides_.columns - it_.first_column;
    const double set_up = costs_.set_up(structure);
    const double with_multigrid = set_up + kUsualCycles * costs_.cycle(structure, columns);
    if (shared_.has_tried_multigrid || shared_.spent + with_multigrid > options_.budget ||
        with_multigrid > verdict.remaining * costs_.step(structure, columns)) {
      return false;
    }
    shared_.has_tried_multigrid = true;
    shared_.spent += set_up;
    std::optional<Multigrid> multigrid = build_multigrid(backend_, matrix_, it_.columns);
    const bool is_built = multigrid.has_value();
    if (is_built) {
      change_preconditioner(std::move(multigrid));
    }
    return is_built;
  }

  /// What the last one did not gain is not held against it.
  void change_preconditioner(std::optional<Multigrid> multigrid) {
    shared_.multigrid = std::move(multigrid);
    for (Record& record : records_) {
      record.last_residual = std::numeric_limits<double>::infinity();
    }
  }

  [[noreturn]] void give_up(int column, double residual) const {
    throw ConvergenceError(
        concatenate("conjugate gradients ", is_exhausted() ? "ran out of steps" : "stagnated",
                    " at a relative residual of ", std::sqrt(residual / records_[column].squared_b),
                    " in column ", it_.first_column + column, ", above rtol = ", options_.rtol,
                    ": raise rtol, or use the method 'cholesky'"));
  }

  const ThisBackend& backend_;
  const Symmetric& matrix_;
  Iterates it_;
  Sides sides_;
  const CgOptions& options_;
  Preconditioner& shared_;
  Costs costs_;
  index_t max_steps_;
  ColumnSums table_;
  index_t steps_ = 0;
  std::vector<Record> records_;
};

}  // namespace

template <class AnyBackend>
void conjugate_gradients(const AnyBackend& backend, const Symmetric& matrix, const Sides& sides,
                         const CgOptions& options) {
  const index_t width = std::min<index_t>(sides.columns, ColumnSums::kMaxColumns);
  const index_t length = matrix.size() * width;
  auto vectors = backend.template allocate<double>(4 * length);
  auto states = backend.template allocate<ColumnState>(width);
  Preconditioner shared;
  for (index_t first = 0; first < sides.columns && length > 0; first += width) {
    const auto columns = static_cast<int>(std::min(width, sides.columns - first));
    double* const x = vectors.data();
    const Iterates iterates{{matrix.structure->view(), matrix.values.data(), columns},
                            matrix.diagonal.data(),
                            first,
                            states.data(),
                            x,
                            x + length,
                            x + 2 * length,
                            x + 3 * length};
    if (!Driver(backend, matrix, iterates, sides, options, shared).run()) {
      return;
    }
  }
}

ZONO_FOR_THIS_BACKEND(conjugate_gradients);

}  // namespace zono::sparse
