// Solves with a factor: forward from the leaves up, and backward from the root down.

#include <algorithm>
#include <cmath>

#include "sparse/factor/cholesky.hpp"
#include "sparse/factor/small_sweep.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// The columns that share one pass over the factor. It bounds the scratch memory.
constexpr index_t kPassColumns = 4 * kGroupColumns;

/// Some of the columns, in the order of elimination.
struct Pass {
  index_t members;
  index_t size;
  const bool* failed;
  index_t first_column;
  int columns;
  double* x;

  ZONO_INLINE bool has_failed(index_t member) const { return failed != nullptr && failed[member]; }
};

/// The caller's row for each position.
struct RowMap {
  const std::uint32_t* rows;

  ZONO_INLINE index_t operator[](index_t position) const {
    return rows == nullptr ? position : rows[position];
  }
};

/// The place in the caller's arrays of a member's element `i`, or of one so many rows later.
ZONO_INLINE index_t source_of(const Pass& pass, RowMap rows, index_t all_columns, index_t member,
                              index_t i, index_t later = 0) {
  const index_t position = pass.columns == 1 ? i : i / pass.columns;
  const index_t row = rows[later == 0 ? position : std::min(position + later, pass.size - 1)];
  return (member * pass.size + row) * all_columns + pass.first_column + i - position * pass.columns;
}

void load(const ThisBackend& backend, const Pass& pass, RowMap rows, const Sides& sides) {
  constexpr index_t kAhead = 32;
  const index_t count = pass.size * pass.columns;
  const auto gather = [=] ZONO_ANYWHERE(index_t member, index_t i) {
    prefetch(sides.b.address(source_of(pass, rows, sides.columns, member, i, kAhead)));
    const index_t source = source_of(pass, rows, sides.columns, member, i);
    const double value = pass.has_failed(member) ? 0 : sides.b[source];
    pass.x[member * count + i] = value;
    if (!std::isfinite(value)) {
      sides.not_finite.fail(source);
    }
  };
  for_each_in_batch(backend, "sparse.permute", pass.members, count, gather, 4);
}

void store(const ThisBackend& backend, const Pass& pass, RowMap rows, const Sides& sides,
           double of_failed) {
  const index_t count = pass.size * pass.columns;
  const auto scatter = [=] ZONO_ANYWHERE(index_t member, index_t i) {
    const index_t source = source_of(pass, rows, sides.columns, member, i);
    if (pass.has_failed(member)) {
      sides.x.store(source, of_failed);
    } else if (!sides.x.store(source, pass.x[member * count + i])) {
      sides.overflow.fail(source);
    }
  };
  for_each_in_batch(backend, "sparse.unpermute", pass.members, count, scatter, 4);
}

/// The sweeps over one block of columns.
class Divider {
 public:
  Divider(const ThisBackend& backend, const Cholesky& factor, double* x, int columns)
      : backend_(backend),
        factor_(factor),
        symbolic_(*factor.symbolic),
        members_(factor.members()),
        x_{x, factor.size() * columns},
        columns_(columns),
        sweeps_(backend, symbolic_, members_, 2, ceil_div(columns, kGroupColumns)) {}

  void forward() {
    const index_t per_member = symbolic_.small.pieces.size() * columns_;
    auto sums = backend_.allocate<double>(members_ * per_member);
    take_small(true, {sums.data(), per_member});
    const std::array strides = {symbolic_.plan.carry_rows[0] * columns_,
                                symbolic_.plan.carry_rows[1] * columns_};
    std::array carries = {backend_.allocate<double>(members_ * strides[0]),
                          backend_.allocate<double>(members_ * strides[1])};
    for (index_t depth = sweeps_.levels() - 1; depth >= 0; --depth) {
      const index_t own = depth % 2;
      run(backend_, Substitution{sweeps_.at(depth, kForward),
                                 factor_.member_panels(),
                                 true,
                                 columns_,
                                 x_,
                                 {carries[1 - own].data(), strides[1 - own]},
                                 {carries[own].data(), strides[own]},
                                 depth < sweeps_.levels() - 1});
    }
  }

  void multiply_by_signs() const {
    const auto flip = [x = x_, columns = columns_, signs = factor_.member_signs()]
        ZONO_ANYWHERE(index_t member, index_t i) {
          x.of(member)[i] *= signs.of(member)[i / columns];
        };
    for_each_in_batch(backend_, "sparse.flip", members_, x_.stride, flip);
  }

  void backward() {
    for (index_t depth = 0; depth < sweeps_.levels(); ++depth) {
      run(backend_, Substitution{sweeps_.at(depth, kBackward, 1),
                                 factor_.member_panels(),
                                 false,
                                 columns_,
                                 x_,
                                 {},
                                 {},
                                 depth > 0});
    }
    take_small(false, {});
  }

 private:
  void take_small(bool is_forward, PerMember<double> sums) {
    const SmallSweep sweep(symbolic_, members_, sweeps_.of_small(is_forward ? 0 : 1));
    run(backend_, symbolic_.small,
        SmallSubstitution{sweep, factor_.member_panels(), is_forward, columns_, x_, sums});
  }

  const ThisBackend& backend_;
  const Cholesky& factor_;
  const Symbolic& symbolic_;
  index_t members_;
  PerMember<double> x_;
  int columns_;
  Sweeps sweeps_;
};

}  // namespace

template <class AnyBackend>
// NOLINTNEXTLINE(readability-non-const-parameter): the sweeps write x.
void divide(const AnyBackend& backend, const Cholesky& factor, Half half, double* x, int columns) {
  Divider divider(backend, factor, x, columns);
  if (half != Half::kBackward) {
    divider.forward();
  }
  if (half == Half::kBoth && factor.decomposition == Decomposition::kLdl) {
    divider.multiply_by_signs();
  }
  if (half != Half::kForward) {
    divider.backward();
  }
}

template <class AnyBackend>
void substitute(const AnyBackend& backend, const Cholesky& factor, const Sides& sides,
                const SolveOptions& options) {
  const index_t rows = factor.members() * factor.size();
  auto x = backend.template allocate<double>(rows * std::min(sides.columns, kPassColumns));
  auto b = backend.template allocate<double>(options.matrix == nullptr ? 0 : x.size());
  const RowMap own{factor.symbolic->rows.data()};
  const RowMap permuted{reinterpret_cast<const std::uint32_t*>(options.places)};
  for (index_t first = 0; first < sides.columns && rows > 0; first += kPassColumns) {
    if (first > 0) {
      wait_and_poll(backend);
    }
    const auto columns = static_cast<int>(std::min(sides.columns - first, kPassColumns));
    const Pass pass{factor.members(), factor.size(), factor.failed.data(), first,
                    columns,          x.data()};
    load(backend, pass, options.half == Half::kBackward ? permuted : own, sides);
    if (options.matrix != nullptr) {
      backend.copy(x.data(), b.data(), rows * columns * sizeof(double));
    }
    divide(backend, factor, options.half, x.data(), columns);
    if (options.matrix != nullptr) {
      refine(backend, factor, *options.matrix, b.data(), x.data(), columns);
    }
    store(backend, pass, options.half == Half::kForward ? permuted : own, sides, options.of_failed);
  }
}

ZONO_FOR_THIS_BACKEND(divide);
ZONO_FOR_THIS_BACKEND(substitute);

}  // namespace zono::sparse
