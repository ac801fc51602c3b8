// Whether a matrix whose pivots were all positive is definite by more than rounding. Pivots cannot
// tell, so this judges the least eigenvalue of H = D^-1/2 A D^-1/2, where D is A's diagonal.
//
// With k_i entries in row i and e the precision, rounding can move x^T H x by about the sum of
// e (k_i + 3) x_i^2. A is refused if a vector is found that stays below that. The greatest
// e (k_i + 3) is called the noise.

#include <cmath>
#include <limits>
#include <numbers>

#include "core/call/call.hpp"
#include "core/parallel/reduce.hpp"
#include "sparse/factor/cholesky.hpp"

namespace zono::sparse {
namespace {

constexpr double kPrecision = std::numeric_limits<double>::epsilon();

ZONO_INLINE double noise_of(const StructureView& view, index_t row) {
  return kPrecision * (static_cast<double>(view.starts[row + 1] - view.starts[row]) + 3);
}

/// Uniform with variance 1, by the finaliser of SplitMix64 (Steele et al. 2014).
ZONO_INLINE double pseudo_random(std::uint64_t index) {
  std::uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<double>(static_cast<std::int64_t>(bits)) * (0x1p-63 * std::numbers::sqrt3);
}

/// The greatest sum of a row's magnitudes over its diagonal entry, and the noise.
Sums measure_rows(const ThisBackend& backend, const Symmetric& matrix) {
  const auto measure = [view = matrix.structure->view(), values = matrix.values.data(),
                        diagonal = matrix.diagonal.data()] ZONO_ANYWHERE(index_t row) {
    double sum = 0;
    for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
      sum += std::abs(values[entry]);
    }
    return Sums{sum / diagonal[row], noise_of(view, row)};
  };
  return reduce(backend, "sparse.dominance", matrix.size(), measure, Greatest());
}

/// The sum of v^T H^-1 v over a few random v, which takes half a solve. An eigenvalue lambda adds
/// chi^2 / lambda to it. `exploded` fails at the positions that have grown beyond all doubt.
double probe(const ThisBackend& backend, const Cholesky& factor, const Symmetric& matrix,
             Check exploded) {
  constexpr int kProbes = 4;
  auto storage = backend.allocate<double>(matrix.size() * kProbes);
  double* const probes = storage.data();
  const auto draw = [=, rows = factor.analysis.rows.data(), diagonal = matrix.diagonal.data()]
      ZONO_ANYWHERE(index_t i) {
        probes[i] = pseudo_random(i) * std::sqrt(diagonal[rows[i / kProbes]]);
      };
  for_each(backend, "sparse.probes", storage.size(), draw, 4);
  substitute_forward(backend, factor, probes, kProbes);
  const auto square = [=] ZONO_ANYWHERE(index_t i) {
    if (!(std::abs(probes[i]) < 1e30)) {
      exploded.fail(i / kProbes);
    }
    return Sums{probes[i] * probes[i], 0};
  };
  return reduce(backend, "sparse.growth", storage.size(), square)[0];
}

/// Inverse iteration on H. It keeps z = D^-1/2 x, for which x^T H x = z^T A z.
class InverseIteration {
 public:
  InverseIteration(const ThisBackend& backend, const Cholesky& factor, const Symmetric& matrix)
      : backend_(backend),
        factor_(factor),
        matrix_(matrix),
        z_(backend.allocate<double>(matrix.size())) {}

  /// The entries of x get variance 1.
  void start() {
    const auto draw = [z = z_.data(), diagonal = matrix_.diagonal.data()]
        ZONO_ANYWHERE(index_t row) { z[row] = pseudo_random(row) / std::sqrt(diagonal[row]); };
    for_each(backend_, "sparse.start", z_.size(), draw, 4);
  }

  /// Multiplies x by H^-1, and returns its length. The next step begins by dividing by that.
  double step() {
    double* const z = z_.data();
    const double* const diagonal = matrix_.diagonal.data();
    for_each(backend_, "sparse.weigh", z_.size(), [=, length = length_] ZONO_ANYWHERE(index_t row) {
      z[row] = z[row] / length * diagonal[row];
    });
    const Call unread(backend_);
    substitute(backend_, factor_, {1, z, unread.finding(), z, unread.finding()});
    const auto square = [=]
        ZONO_ANYWHERE(index_t row) { return Sums{z[row] * diagonal[row] * z[row], 0}; };
    length_ = std::sqrt(reduce(backend_, "sparse.length", z_.size(), square)[0]);
    return length_;
  }

  bool is_within_rounding() const {
    const auto weigh = [z = z_.data(), view = matrix_.structure->view(),
                        values = matrix_.values.data(), diagonal = matrix_.diagonal.data()]
        ZONO_ANYWHERE(index_t row) {
          double product = 0;
          for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
            product += values[entry] * z[view.columns[entry]];
          }
          return Sums{z[row] * product, noise_of(view, row) * (z[row] * diagonal[row] * z[row])};
        };
    const auto [energy, rounding] = reduce(backend_, "sparse.energy", z_.size(), weigh);
    return !(energy > rounding);
  }

  /// The lowest row at which x is about as large as its root mean square, or larger.
  index_t large_row() const {
    const Call large(backend_);
    const double least = length_ / std::sqrt(static_cast<double>(z_.size())) / 2;
    const auto look = [=, z = z_.data(), diagonal = matrix_.diagonal.data(),
                       check = large.finding()] ZONO_ANYWHERE(index_t row) {
      if (!(std::abs(z[row]) * std::sqrt(diagonal[row]) < least)) {
        check.fail(row);
      }
    };
    for_each(backend_, "sparse.large", z_.size(), look, 4);
    return large.first_failure().value_or(Failure{}).index;
  }

 private:
  const ThisBackend& backend_;
  const Cholesky& factor_;
  const Symmetric& matrix_;
  Array<double, 1> z_;
  double length_ = 1;
};

std::optional<index_t> iterate(const ThisBackend& backend, const Cholesky& factor,
                               const Symmetric& matrix, double noise) {
  // Each step favours what must be refused over what must be accepted by a factor of 2 or more.
  constexpr int kMostSteps = 24;
  constexpr int kStepsToIsolate = 17;
  InverseIteration iteration(backend, factor, matrix);
  iteration.start();
  // A bound on how much the start had of any eigenvector that lies below the noise.
  double hidden = 1;
  for (int step = 0; step < kMostSteps && !(hidden < 1e-8); ++step) {
    hidden *= iteration.step() * noise;
    if (iteration.is_within_rounding()) {
      for (int more = 0; more < kStepsToIsolate; ++more) {
        iteration.step();
      }
      return iteration.large_row();
    }
  }
  return std::nullopt;
}

}  // namespace

template <class AnyBackend>
std::optional<index_t> find_singular_row(const AnyBackend& backend, const Cholesky& factor,
                                         const Symmetric& matrix) {
  // By Gershgorin's theorem on D^-1 A, no eigenvalue is below 2 less the greatest sum.
  const auto [greatest_sum, noise] = measure_rows(backend, matrix);
  if (2 - greatest_sum > 8 * noise) {
    return std::nullopt;
  }
  const Call exploded(backend);
  // With four degrees of freedom, chi^2 is below 1e-4 once in 10^9 times.
  if (probe(backend, factor, matrix, exploded.finding()) * noise < 1e-4) {
    return std::nullopt;
  }
  // Past the first such position, infinities may have spread to other components.
  if (const auto first = exploded.first_failure()) {
    return fetch(backend, factor.analysis.rows.data() + first->index);
  }
  return iterate(backend, factor, matrix, noise);
}

ZONO_FOR_THIS_BACKEND(find_singular_row);

}  // namespace zono::sparse
