#pragma once

// The kernels of conjugate gradients, whose scalars stay on the device. For sources in a folder
// common/.

#include <cmath>
#include <cstdint>

#include "sparse/iterative/cg.hpp"
#include "sparse/iterative/multigrid.hpp"
#include "sparse/iterative/rows.hpp"

namespace zono::sparse::recurrence {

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
inline void measure(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
                    const Sides& sides, const CgOptions& options) {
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
inline void load_start(const ThisBackend& backend, const Iterates& it, const Sides& sides, Reals x0,
                       std::uint32_t starts) {
  const auto load = [=] ZONO_ANYWHERE(index_t row, int column, index_t i) {
    const double start = (starts >> column & 1) == 0 ? 0 : x0[it.source(row, column, sides)];
    it.x[i] = std::scalbn(start, -it.states[column].exponent);
  };
  for_each_element(backend, "cg.start", it.view.size, it.columns, load);
}

/// Recomputes the residual from x, and starts the directions anew.
inline void restart(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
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
inline void measure_lengths(const ThisBackend& backend, ColumnSums& table, const Iterates& it) {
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

inline void multiply(const ThisBackend& backend, ColumnSums& table, const Iterates& it) {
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
inline void advance(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
                    bool by_diagonal) {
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
inline void precondition(const ThisBackend& backend, ColumnSums& table, const Iterates& it,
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
inline void turn(const ThisBackend& backend, const Iterates& it) {
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    const ColumnState& state = it.states[it.columns == 1 ? 0 : i % it.columns];
    if (state.status == Status::kRunning) {
      it.p[i] = it.q[i] + state.beta * it.p[i];
    }
  };
  for_each(backend, "cg.turn", it.view.size * it.columns, body, 4);
}

inline void deliver(const ThisBackend& backend, const Iterates& it, const Sides& sides) {
  const auto body = [=] ZONO_ANYWHERE(index_t i) {
    const auto column = static_cast<int>(i % it.columns);
    const index_t target = it.source(i / it.columns, column, sides);
    if (!sides.x.store(target, std::scalbn(it.x[i], it.states[column].exponent))) {
      sides.overflow.fail(target);
    }
  };
  for_each(backend, "cg.deliver", it.view.size * it.columns, body, 4);
}

}  // namespace zono::sparse::recurrence
