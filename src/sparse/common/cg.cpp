// Preconditioned conjugate gradients. The scalars of a step stay on the device. The host looks at
// them between bursts of steps, and believes only a residual that was recomputed from x.

#include "sparse/cg.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

/// Steps between two looks of the host, which cost a GPU about one step.
constexpr index_t kBurst = kThisIsGpu ? 16 : 1;

enum class Status : std::uint8_t { kRunning, kResting, kIndefinite };

struct Column {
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
struct Iterates {
  StructureView structure;
  const double* values;
  const double* diagonal;
  index_t first_column;
  int columns;
  Column* states;
  double* x;
  double* r;
  double* p;
  double* q;

  ZONO_INLINE index_t at(index_t row, int column) const { return row * columns + column; }

  ZONO_INLINE index_t source(index_t row, int column, const Sides& sides) const {
    return row * sides.columns + first_column + column;
  }

  /// One element of A times a vector.
  ZONO_INLINE double product(index_t row, int column, const double* vector) const {
    double sum = 0;
    const index_t end = structure.starts[row + 1];
    for (index_t entry = structure.starts[row]; entry < end; ++entry) {
      sum += values[entry] * vector[at(structure.columns[entry], column)];
    }
    return sum;
  }
};

/// Finds each column's scale, which is a power of two so that it changes no digit.
void measure(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
             const Sides& sides) {
  const auto term = [=] ZONO_ANYWHERE(index_t row, int column) {
    const double b = sides.b[it.source(row, column, sides)];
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
    if (Column& state = it.states[column]; state.status == Status::kRunning) {
      state.alpha = state.rho / sums[0];
      state.status = sums[0] <= 0 ? Status::kIndefinite : Status::kRunning;
    }
  });
}

void advance(const ThisBackend& backend, ColumnSums& table, const Iterates& it) {
  const auto term = [=] ZONO_ANYWHERE(index_t row, int column) {
    const Column& state = it.states[column];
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
    if (Column& state = it.states[column]; state.status == Status::kRunning) {
      state.beta = sums[0] / state.rho;
      state.rho = sums[0];
      state.residual = sums[1];
      state.status = sums[1] > state.aim && sums[0] > 0 ? Status::kRunning : Status::kResting;
    }
  });
}

/// `advance` has left the preconditioned residual in q.
void turn(const ThisBackend& backend, const Iterates& it) {
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    const Column& state = it.states[it.columns == 1 ? 0 : i % it.columns];
    if (state.status == Status::kRunning) {
      it.p[i] = it.q[i] + state.beta * it.p[i];
    }
  };
  for_each(backend, "cg.turn", it.structure.size * it.columns, body, 4);
}

void deliver(const ThisBackend& backend, const Iterates& it, const Sides& sides) {
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    const auto column = static_cast<int>(i % it.columns);
    const index_t target = it.source(i / it.columns, column, sides);
    if (!sides.x.store(target, std::scalbn(it.x[i], it.states[column].exponent))) {
      sides.overflow.fail(target);
    }
  };
  for_each(backend, "cg.deliver", it.structure.size * it.columns, body, 4);
}

/// Takes one group of columns to their tolerance.
class Driver {
 public:
  Driver(const ThisBackend& backend, const Iterates& iterates, const Sides& sides, double rtol,
         index_t max_steps)
      : backend_(backend),
        it_(iterates),
        sides_(sides),
        rtol_(rtol),
        max_steps_(max_steps),
        table_(backend, iterates.structure.size, iterates.columns) {}

  /// Tells whether B was finite.
  bool run() {
    measure(backend_, table_, it_, sides_);
    if (std::ranges::any_of(look().span(), [](const Column& c) { return c.residual != 0; })) {
      return false;
    }
    backend_.zero(it_.x, it_.structure.size * it_.columns * sizeof(double));
    while (set_aims()) {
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

  Array<Column, 1> look() const { return to_host(backend_, it_.states, it_.columns); }

  /// Starts the columns whose true residual is too large, if there are any.
  bool set_aims() {
    restart(backend_, table_, it_, sides_);
    measure_lengths(backend_, table_, it_);
    auto states = look();
    bool any_runs = false;
    for (int c = 0; c < it_.columns; ++c) {
      Column& state = states.data()[c];
      if (std::ssize(records_) == c) {
        records_.push_back({.squared_b = state.residual, .scaled_b = state.lengths[0]});
      }
      any_runs |= set_aim(c, state);
    }
    backend_.copy(states.data(), it_.states, it_.columns * sizeof(Column));
    return any_runs;
  }

  /// A few rows with a huge diagonal, such as penalties, can make up all of |b|. So z has a test
  /// too, which the steps heed once it has failed.
  bool set_aim(int column, Column& state) {
    // The recurrence falls for ever, but the true residual only by about the precision.
    constexpr double kGreatestFall = 1e-32;
    if (state.residual == 0) {
      return false;
    }
    Record& record = records_[column];
    const auto [z, x] = state.lengths;
    const double weight = std::sqrt(record.squared_b) / (x + record.scaled_b);
    const double of_z = (weight * z) * (weight * z);
    const double goal = rtol_ * rtol_ * record.squared_b;
    if (state.residual <= goal && of_z <= goal) {
      return false;
    }
    if (state.weight == 0 && state.residual <= goal) {
      record.last_residual = std::numeric_limits<double>::infinity();
    }
    const bool heeds_z = state.weight != 0 || state.residual <= goal;
    const double worst = heeds_z ? std::max(state.residual, of_z) : state.residual;
    if (steps_ == max_steps_ || !(worst < record.last_residual / 2)) {
      give_up(column, worst);
    }
    record.last_residual = worst;
    state.weight = heeds_z ? weight : 0;
    state.aim = std::clamp(0.8 * goal, kGreatestFall * worst, worst / 16);
    state.status = Status::kRunning;
    return true;
  }

  /// Steps until all columns rest.
  void iterate() {
    for (bool any_runs = true; any_runs && steps_ < max_steps_;) {
      for (const index_t end = std::min(steps_ + kBurst, max_steps_); steps_ < end; ++steps_) {
        multiply(backend_, table_, it_);
        advance(backend_, table_, it_);
        turn(backend_, it_);
      }
      auto states = look();
      const auto any_is = [&](Status status) {
        return std::ranges::count(states.span(), status, &Column::status) > 0;
      };
      if (any_is(Status::kIndefinite)) {
        throw NotPositiveDefiniteError(
            "A is not positive definite: conjugate gradients met a direction p with p^T A p <= 0",
            -1);
      }
      any_runs = any_is(Status::kRunning);
    }
  }

  [[noreturn]] void give_up(int column, double residual) const {
    throw ConvergenceError(
        concatenate("conjugate gradients ", steps_ == max_steps_ ? "ran out of steps" : "stagnated",
                    " at a relative residual of ", std::sqrt(residual / records_[column].squared_b),
                    " in column ", it_.first_column + column, ", above rtol = ", rtol_,
                    ": raise rtol, or use the method 'cholesky'"));
  }

  const ThisBackend& backend_;
  Iterates it_;
  Sides sides_;
  double rtol_;
  index_t max_steps_;
  ColumnSums table_;
  index_t steps_ = 0;
  std::vector<Record> records_;
};

}  // namespace

template <class AnyBackend>
void conjugate_gradients(const AnyBackend& backend, const Symmetric& matrix, const Sides& sides,
                         double rtol, index_t max_steps) {
  const index_t width = std::min<index_t>(sides.columns, ColumnSums::kMaxColumns);
  const index_t length = matrix.size() * width;
  auto vectors = backend.template allocate<double>(4 * length);
  auto states = backend.template allocate<Column>(width);
  for (index_t first = 0; first < sides.columns && length > 0; first += width) {
    const Iterates iterates{.structure = matrix.structure->view(),
                            .values = matrix.values.data(),
                            .diagonal = matrix.diagonal.data(),
                            .first_column = first,
                            .columns = static_cast<int>(std::min(width, sides.columns - first)),
                            .states = states.data(),
                            .x = vectors.data(),
                            .r = vectors.data() + length,
                            .p = vectors.data() + 2 * length,
                            .q = vectors.data() + 3 * length};
    if (!Driver(backend, iterates, sides, rtol, max_steps).run()) {
      return;
    }
  }
}

ZONO_FOR_THIS_BACKEND(conjugate_gradients);

}  // namespace zono::sparse
