// Whether a matrix whose pivots were all positive is definite by more than rounding. Pivots cannot
// tell, so this judges the least eigenvalue of H = D^-1/2 A D^-1/2, where D is A's diagonal.
//
// With k_i entries in row i and e the precision, rounding can move x^T H x by about the sum of
// e (k_i + 3) x_i^2. A is refused if a vector is found that stays below that. The e (k_i + 3) are
// called the noise, N. A negative definite matrix is judged as its opposite.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/parallel/reduce.hpp"
#include "sparse/factor/cholesky.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// Uniform with variance 1, from random bits.
template <class Signed>
ZONO_INLINE double uniform(Signed bits) {
  constexpr double kScale = std::numbers::sqrt3 / (std::uint64_t{1} << (8 * sizeof(Signed) - 1));
  return (static_cast<double>(bits) + 0.5) * kScale;
}

std::vector<Sums> fetch_all(const ThisBackend& backend, const Array<Sums, 1>& sums) {
  auto found = to_host(backend, sums.data(), sums.size());
  return {found.span().begin(), found.span().end()};
}

/// For each member, the lowest `index(member, i)` that is not negative, or -1.
template <class Index>
std::vector<index_t> lowest(const ThisBackend& backend, const Symmetric& matrix, index_t count,
                            const Index& index) {
  const auto inverted = [=] ZONO_ANYWHERE(index_t member, index_t i) {
    const index_t own = index(member, i);
    return Sums{own < 0 ? 0 : static_cast<double>(kNothing - own), 0};
  };
  std::vector<index_t> indices;
  for (const Sums& found : fetch_all(
           backend,
           sum_in_batch(backend, "sparse.lowest", matrix.members(), count, inverted, Greatest()))) {
    indices.push_back(found[0] == 0 ? -1 : kNothing - static_cast<index_t>(found[0]));
  }
  return indices;
}

/// Takes half a solve to sum v^T N^1/2 H^-1 N^1/2 v over a few random v. A vector x that must be
/// refused adds at least chi^2 to that, which with four degrees of freedom is below 1e-4 once in
/// 10^9 times. Clears the doubts that it can, and names a row where v has grown beyond all doubt.
void probe(const ThisBackend& backend, const Cholesky& factor, const Symmetric& matrix,
           std::vector<bool>& doubtful, std::vector<index_t>& singular) {
  constexpr int kProbes = 4;
  constexpr double kExploded = 1e20;
  const StructureView view = matrix.structure->view();
  const index_t members = matrix.members();
  auto storage = backend.allocate<double>(members * view.size * kProbes);
  const PerMember<double> probes{storage.data(), view.size * kProbes};
  const auto draw = [=, rows = factor.symbolic->rows.data(), diagonal = matrix.diagonal.data()]
      ZONO_ANYWHERE(index_t member, index_t position) {
        const index_t row = rows[position];
        const double size = std::sqrt(std::abs(diagonal[member * view.size + row])) *
                            std::sqrt(noise_of(view, row));
        double* own = probes.of(member) + position * kProbes;
        const auto bits = std::bit_cast<std::array<std::int16_t, kProbes>>(scrambled(row));
        each<kProbes>([&](int k) { own[k] = size * uniform(bits[k]); });
      };
  for_each_in_batch(backend, "sparse.probes", members, view.size, draw, 16);
  divide(backend, factor, Half::kForward, probes.data, kProbes);
  const auto square = [=] ZONO_ANYWHERE(index_t member, index_t position) {
    const double* own = probes.of(member) + position * kProbes;
    double sum = 0;
    each<kProbes>([&](int k) { sum += own[k] * own[k]; });
    return Sums{sum, 0};
  };
  const std::vector<Sums> growth =
      fetch_all(backend, sum_in_batch(backend, "sparse.growth", members, view.size, square));
  for (index_t member = 0; member < members; ++member) {
    doubtful[member] = doubtful[member] && !(growth[member][0] < 1e-4);
  }
  if (std::ranges::count(doubtful, true) == 0) {
    return;
  }
  // Past the first such position, infinities may have spread to other components.
  const auto if_exploded = [=] ZONO_ANYWHERE(index_t member, index_t position) {
    return square(member, position)[0] < kExploded * kExploded ? -1 : position;
  };
  const std::vector<index_t> exploded = lowest(backend, matrix, view.size, if_exploded);
  for (index_t member = 0; member < members; ++member) {
    if (doubtful[member] && exploded[member] >= 0) {
      singular[member] = fetch(backend, factor.symbolic->rows.data() + exploded[member]);
      doubtful[member] = false;
    }
  }
}

/// Inverse iteration on each member's H. It keeps z = D^-1/2 x, for which x^T H x = z^T A z.
class InverseIteration {
 public:
  InverseIteration(const ThisBackend& backend, const Cholesky& factor, const Symmetric& matrix)
      : backend_(backend),
        factor_(factor),
        matrix_(matrix),
        storage_(backend.allocate<double>(matrix.diagonal.size())),
        z_{storage_.data(), matrix.size()},
        diagonal_{matrix.diagonal.data(), matrix.size()} {}

  /// The entries of x get variance 1.
  void start() {
    const auto draw = [z = z_, diagonal = diagonal_] ZONO_ANYWHERE(index_t member, index_t row) {
      const double x = uniform(static_cast<std::int64_t>(scrambled(row)));
      z.of(member)[row] = x / std::sqrt(std::abs(diagonal.of(member)[row]));
    };
    for_each_in_batch(backend_, "sparse.start", matrix_.members(), matrix_.size(), draw, 4);
  }

  /// Multiplies x by H^-1, and returns its squared lengths. The next step begins by undoing those.
  std::vector<Sums> step() {
    const auto weigh = [z = z_, diagonal = diagonal_, squares = squares_.data()]
        ZONO_ANYWHERE(index_t member, index_t row) {
          const double length = squares == nullptr ? 1 : std::sqrt(squares[member][0]);
          z.of(member)[row] = z.of(member)[row] / length * diagonal.of(member)[row];
        };
    for_each_in_batch(backend_, "sparse.weigh", matrix_.members(), matrix_.size(), weigh, 4);
    substitute(backend_, factor_, {1, z_.data, {}, z_.data, {}});
    const auto square = [z = z_, diagonal = diagonal_] ZONO_ANYWHERE(index_t member, index_t row) {
      return Sums{z.of(member)[row] * std::abs(diagonal.of(member)[row]) * z.of(member)[row], 0};
    };
    squares_ = sum_in_batch(backend_, "sparse.length", matrix_.members(), matrix_.size(), square);
    return fetch_all(backend_, squares_);
  }

  /// x^T H x and x^T N x.
  std::vector<Sums> energies() const {
    const auto weigh = [all = z_, view = matrix_.structure->view(), values = matrix_.values.data(),
                        diagonals = diagonal_] ZONO_ANYWHERE(index_t member, index_t row) {
      const double* z = all.of(member);
      const double diagonal = diagonals.of(member)[row];
      double product = 0;
      for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
        product += values[member * view.entries + entry] * z[view.columns[entry]];
      }
      return Sums{z[row] * (diagonal < 0 ? -product : product),
                  noise_of(view, row) * (z[row] * std::abs(diagonal) * z[row])};
    };
    return fetch_all(backend_, sum_in_batch(backend_, "sparse.energy", matrix_.members(),
                                            matrix_.size(), weigh));
  }

  /// The lowest rows at which x is about as large as its root mean square, or larger.
  std::vector<index_t> large_rows() const {
    const auto if_large = [z = z_, diagonal = diagonal_, squares = squares_.data()]
        ZONO_ANYWHERE(index_t member, index_t row) {
          const double own = z.of(member)[row];
          const double least = squares[member][0] / static_cast<double>(z.stride) / 4;
          return own * std::abs(diagonal.of(member)[row]) * own < least ? -1 : row;
        };
    return lowest(backend_, matrix_, matrix_.size(), if_large);
  }

  double greatest_noise() const {
    const auto noise = [view = matrix_.structure->view()]
        ZONO_ANYWHERE(index_t row) { return Sums{noise_of(view, row), 0}; };
    return reduce(backend_, "sparse.noise", matrix_.size(), noise, Greatest())[0];
  }

 private:
  const ThisBackend& backend_;
  const Cholesky& factor_;
  const Symmetric& matrix_;
  Array<double, 1> storage_;
  PerMember<double> z_;
  PerMember<const double> diagonal_;
  Array<Sums, 1> squares_;
};

void iterate(const ThisBackend& backend, const Cholesky& factor, const Symmetric& matrix,
             std::vector<bool>& doubtful, std::vector<index_t>& singular) {
  // Each step favours what must be refused over what must be accepted by a factor of 2 or more.
  constexpr int kMostSteps = 24;
  constexpr int kStepsToIsolate = 17;
  InverseIteration iteration(backend, factor, matrix);
  iteration.start();
  const double noise = iteration.greatest_noise();
  // A bound on how much the start had of any eigenvector that lies below the noise.
  std::vector<double> hidden(doubtful.size(), 1);
  std::vector<bool> is_refused(doubtful.size());
  for (int step = 0; step < kMostSteps && std::ranges::count(doubtful, true) > 0; ++step) {
    const std::vector<Sums> squares = iteration.step();
    const std::vector<Sums> energies = iteration.energies();
    for (std::size_t member = 0; member < doubtful.size(); ++member) {
      if (doubtful[member]) {
        hidden[member] *= std::sqrt(squares[member][0]) * noise;
        is_refused[member] = !(energies[member][0] > energies[member][1]);
        doubtful[member] = !is_refused[member] && !(hidden[member] < 1e-8);
      }
    }
  }
  if (std::ranges::count(is_refused, true) == 0) {
    return;
  }
  for (int step = 0; step < kStepsToIsolate; ++step) {
    iteration.step();
  }
  const std::vector<index_t> rows = iteration.large_rows();
  for (std::size_t member = 0; member < doubtful.size(); ++member) {
    singular[member] = is_refused[member] ? std::max<index_t>(rows[member], 0) : singular[member];
  }
}

}  // namespace

template <class AnyBackend>
std::vector<index_t> find_singular_rows(const AnyBackend& backend, const Cholesky& factor,
                                        const Symmetric& matrix, std::vector<bool> doubtful) {
  std::vector<index_t> singular(doubtful.size(), -1);
  for (const auto& test : {probe, iterate}) {
    if (std::ranges::count(doubtful, true) > 0) {
      test(backend, factor, matrix, doubtful, singular);
    }
  }
  return singular;
}

ZONO_FOR_THIS_BACKEND(find_singular_rows);

}  // namespace zono::sparse
