// Preconditioned conjugate gradients. The scalars of a step stay on the device. The host looks at
// them between bursts of steps, and believes only a residual that was recomputed from x.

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
#include "sparse/iterative/rows.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

/// Steps between two looks of the host, which cost a GPU about one step with the diagonal.
constexpr index_t kBurst = kThisIsGpu ? 16 : 1;
constexpr index_t kBurstOfCycles = kThisIsGpu ? 2 : 1;

/// Multigrid usually takes so many steps. It has stalled if it gains little in far more.
constexpr index_t kUsualCycles = 25;
constexpr index_t kPatientCycles = 64;

enum class Status : std::uint8_t { kRunning, kResting, kIndefinite };

struct ColumnState {
  /// B is divided by 2 to this power.
  int exponent;
  Status status;

  /// r^T z, and the usual coefficients.
  double rho;
  double alpha;
  double beta;

  /// |r|^2 + |weight z|^2 with z = D^-1 r, and the value at which the column rests.
  double residual;
  double aim;
  double weight;

  /// |z| and |x| at the last restart.
  Sums lengths;
};

/// Some of the columns. The vectors are (n, columns).
struct Iterates : Rows {
  const double* diagonal;
  index_t first_column;
  ColumnState* states;
  double* x;
  double* r;
  double* p;
  double* q;

  ZONO_INLINE index_t at(index_t row, int column) const { return row * columns + column; }

  ZONO_INLINE index_t source(index_t row, int column, const Sides& sides) const {
    return row * sides.columns + first_column + column;
  }
};

/// Finds each column's scale, which is a power of two so that it changes no digit.
void measure(const ThisBackend& backend, ColumnSums& table, const Iterates& it, const Sides& sides,
             const CgOptions& options) {
  const auto term = [=, has_start = options.x0.has_value(), x0 = options.x0.value_or(sides.b),
                     bad_x0 = options.bad_x0] ZONO_ANYWHERE(index_t row, int column) {
    const double b = sides.b[it.source(row, column, sides)];
    if (has_start && !std::isfinite(x0[it.source(row, column, sides)])) {
      bad_x0.fail(it.source(row, column, sides));
      return Sums{0, 1};
    }
    if (!std::isfinite(b)) {
      sides.not_finite.fail(it.source(row, column, sides));
      return Sums{0, 1};
    }
    return Sums{std::fabs(b), 0};
  };
  const auto finish = [=] ZONO_ANYWHERE(int column, const Sums& greatest) {
    it.states[column] = {.exponent = greatest[0] > 0 ? ilogb(greatest[0]) : 0,
                         .status = Status::kResting,
                         .rho = 0,
                         .alpha = 0,
                         .beta = 0,
                         .residual = greatest[1],
                         .aim = 0,
                         .weight = 0,
                         .lengths = {}};
  };
  sum_columns(backend, "cg.measure", table, term, finish, Greatest());
}

/// `starts` has a bit for each column that is not to begin at zero.
void load_start(const ThisBackend& backend, const Iterates& it, const Sides& sides, Reals x0,
                std::uint32_t starts) {
  const auto load = [=] ZONO_ANYWHERE(index_t row, int column, index_t i) {
    const double start = (starts >> column & 1) == 0 ? 0 : x0[it.source(row, column, sides)];
    it.x[i] = std::scalbn(start, -it.states[column].exponent);
  };
  for_each_element(backend, "cg.start", it.view.size, it.columns, load);
}

/// Recomputes the residual from x, and starts the directions anew.
void restart(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
             const Sides& sides) {
  const auto term = [=] ZONO_ANYWHERE(index_t row, int column) {
    const double b =
        std::scalbn(sides.b[it.source(row, column, sides)], -it.states[column].exponent);
    const double r = it.r[it.at(row, column)] = b - it.product(row, column, it.x);
    const double z = it.p[it.at(row, column)] = r / it.diagonal[row];
    return Sums{r * z, r * r};
  };
  sum_columns(backend, "cg.restart", table, term, [=] ZONO_ANYWHERE(int column, const Sums& sums) {
    it.states[column].rho = sums[0];
    it.states[column].residual = sums[1];
  });
}

/// After a restart, which leaves z in p. Squares are scaled, since the diagonal may have any size.
void measure_lengths(const ThisBackend& backend, ColumnSums& table, const Iterates& it) {
  const auto magnitudes = [=] ZONO_ANYWHERE(index_t row, int column) {
    return Sums{std::fabs(it.p[it.at(row, column)]), std::fabs(it.x[it.at(row, column)])};
  };
  const auto keep = [=]
      ZONO_ANYWHERE(int column, const Sums& greatest) { it.states[column].lengths = greatest; };
  sum_columns(backend, "cg.magnitudes", table, magnitudes, keep, Greatest());

  const auto squares = [=] ZONO_ANYWHERE(index_t row, int column) {
    Sums shares = magnitudes(row, column);
    each<2>([&](int k) {
      const double share = shares[k] > 0 ? shares[k] / it.states[column].lengths[k] : 0;
      shares[k] = share * share;
    });
    return shares;
  };
  sum_columns(backend, "cg.lengths", table, squares,
              [=] ZONO_ANYWHERE(int column, const Sums& sums) {
                each<2>([&](int k) { it.states[column].lengths[k] *= std::sqrt(sums[k]); });
              });
}

void multiply(const ThisBackend& backend, ColumnSums& table, const Iterates& it) {
  const auto term = [=] ZONO_ANYWHERE(index_t row, int column) {
    if (it.states[column].status != Status::kRunning) {
      return Sums{};
    }
    const double q = it.q[it.at(row, column)] = it.product(row, column, it.p);
    return Sums{it.p[it.at(row, column)] * q, 0};
  };
  sum_columns(backend, "cg.multiply", table, term, [=] ZONO_ANYWHERE(int column, const Sums& sums) {
    if (ColumnState& state = it.states[column]; state.status == Status::kRunning) {
      state.alpha = state.rho / sums[0];
      state.status = sums[0] <= 0 ? Status::kIndefinite : Status::kRunning;
    }
  });
}

/// With the diagonal as the preconditioner, it also does what `precondition` does.
void advance(const ThisBackend& backend, ColumnSums& table, const Iterates& it, bool by_diagonal) {
  const auto term = [=] ZONO_ANYWHERE(index_t row, int column) {
    const ColumnState& state = it.states[column];
    if (state.status != Status::kRunning) {
      return Sums{};
    }
    const index_t i = it.at(row, column);
    const double x = it.x[i] + state.alpha * it.p[i];
    const double r = it.r[i] - state.alpha * it.q[i];
    const double z = r / it.diagonal[row];
    it.x[i] = x;
    it.r[i] = r;
    it.q[i] = z;
    return Sums{r * z, r * r + (state.weight * z) * (state.weight * z)};
  };
  sum_columns(backend, "cg.advance", table, term, [=] ZONO_ANYWHERE(int column, const Sums& sums) {
    if (ColumnState& state = it.states[column]; state.status == Status::kRunning) {
      if (by_diagonal) {
        state.beta = sums[0] / state.rho;
        state.rho = sums[0];
      }
      state.residual = sums[1];
      state.status = sums[1] > state.aim && sums[0] > 0 ? Status::kRunning : Status::kResting;
    }
  });
}

/// Leaves M^-1 r in `z`, which is q, or p to begin anew. A column rests if M seems not to be
/// definite.
void precondition(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
                  Multigrid& multigrid, double* z) {
  cycle(backend, multigrid, it.r, z, it.columns);
  const auto term = [=] ZONO_ANYWHERE(index_t row, int column) {
    return Sums{it.r[it.at(row, column)] * z[it.at(row, column)], 0};
  };
  sum_columns(backend, "cg.rho", table, term, [=] ZONO_ANYWHERE(int column, const Sums& sums) {
    if (ColumnState& state = it.states[column]; state.status == Status::kRunning) {
      state.beta = sums[0] / state.rho;
      state.rho = sums[0];
      state.status = sums[0] > 0 && std::isfinite(sums[0]) ? Status::kRunning : Status::kResting;
    }
  });
}

/// The preconditioned residual is in q.
void turn(const ThisBackend& backend, const Iterates& it) {
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    const ColumnState& state = it.states[it.columns == 1 ? 0 : i % it.columns];
    if (state.status == Status::kRunning) {
      it.p[i] = it.q[i] + state.beta * it.p[i];
    }
  };
  for_each(backend, "cg.turn", it.view.size * it.columns, body, 4);
}

void deliver(const ThisBackend& backend, const Iterates& it, const Sides& sides) {
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    const auto column = static_cast<int>(i % it.columns);
    const index_t target = it.source(i / it.columns, column, sides);
    if (!sides.x.store(target, std::scalbn(it.x[i], it.states[column].exponent))) {
      sides.overflow.fail(target);
    }
  };
  for_each(backend, "cg.deliver", it.view.size * it.columns, body, 4);
}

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
