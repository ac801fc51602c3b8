// Which members of a batch have been factored, and their log determinants.

#include <cmath>
#include <limits>
#include <utility>

#include "core/call/call.hpp"
#include "sparse/factor/cholesky.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

struct Pivots {
  PanelMap map;
  PerMember<const double> panels;
  PerMember<const double> diagonal;
  const std::uint32_t* rows;
  bool takes_negative;

  ZONO_INLINE bool has_bad_diagonal(index_t member, index_t row) const {
    const double entry = diagonal.of(member)[row];
    return takes_negative ? entry == 0 : entry <= 0;
  }

  /// Of L's diagonal entry; 0 if the pivot has failed.
  ZONO_INLINE double reciprocal(index_t member, index_t position) const {
    const Column column = map.column(position);
    const double* entry =
        panels.of(member) + column.at(static_cast<int>(position - column.first_pivot));
    // The diagonal lies in steps that are too uneven for the host to foresee.
    constexpr index_t kAhead = 512;
    prefetch(entry + kAhead);
    return *entry;
  }
};

/// By Gershgorin's theorem on D^-1 A, a matrix of such rows is definite by far more than rounding.
/// A long row is not worth a thread's time.
ZONO_INLINE bool is_dominant(const StructureView& view, const double* values, double diagonal,
                             index_t row) {
  constexpr index_t kLongest = 256;
  const index_t end = view.starts[row + 1];
  if (end - view.starts[row] > kLongest) {
    return false;
  }
  double room = (2 - 8 * noise_of(view, row)) * std::abs(diagonal);
  // A GPU's loads would wait for one another if the loop could end early.
  for (index_t entry = view.starts[row]; entry < end && (kIsOnGpu || room > 0); ++entry) {
    room -= std::abs(values[entry]);
  }
  return room > 0 && std::isfinite(room);
}

/// For each member: the log determinant, which is not finite if a pivot has failed, and a number
/// that is 0 only if all rows are dominant.
Array<Sums, 1> summarise(const ThisBackend& backend, const Pivots& pivots, const Symmetric& matrix,
                         Definiteness definiteness) {
  // A logarithm takes the host as long as a small supernode, so it multiplies a few pivots first.
  constexpr index_t kRun = kThisIsGpu ? 1 : 16;
  const StructureView view = matrix.structure->view();
  const auto term = [=, values = matrix.values.data()] ZONO_ANYWHERE(index_t member, index_t run) {
    constexpr double kFar = 1e100;
    Sums sums{};
    double product = 1;
    for (index_t i = run * kRun; i < std::min((run + 1) * kRun, view.size); ++i) {
      if (!kIsOnGpu && (product < 1 / kFar || product > kFar)) {
        sums[0] -= 2 * std::log(std::exchange(product, 1));
      }
      product *= pivots.has_bad_diagonal(member, i) ? 0 : pivots.reciprocal(member, i);
      if (definiteness == Definiteness::kUnknown && sums[1] == 0) {
        const auto passes = [&](index_t row) {
          return is_dominant(view, values + member * view.entries, pivots.diagonal.of(member)[row],
                             row);
        };
        // One row that fails is enough, so many runs first read the same.
        constexpr index_t kSampled = 128 * kRun;
        sums[1] = (i % kRun != 0 || passes(i - i % kSampled)) && passes(i) ? 0 : 1;
      }
    }
    sums[0] -= 2 * std::log(product);
    return sums;
  };
  const auto sums =
      sum_in_batch(backend, "sparse.pivots", matrix.members(), ceil_div(view.size, kRun), term);
  return to_host(backend, sums.data(), sums.size());
}

/// The member's lowest bad diagonal, or else its lowest row whose pivot has failed. Such a row
/// drops out of the elimination, so it makes no other component fail.
NotPositiveDefiniteError pivot_failure(const ThisBackend& backend, const Cholesky& factor,
                                       const Pivots& pivots, const Symmetric& matrix,
                                       index_t member) {
  enum Finding : std::uint8_t { kBadDiagonal, kBadPivot };
  const Call findings(backend);
  const auto look = [=, bad_diagonal = findings.finding(kBadDiagonal),
                     bad_pivot = findings.finding(kBadPivot)] ZONO_ANYWHERE(index_t position) {
    const index_t row = pivots.rows[position];
    if (pivots.has_bad_diagonal(member, row)) {
      bad_diagonal.fail(row);
    } else if (const double reciprocal = pivots.reciprocal(member, position);
               reciprocal == 0 || !std::isfinite(reciprocal)) {
      bad_pivot.fail(row);
    }
  };
  for_each(backend, "sparse.failed_pivots", factor.size(), look, 8);
  const Failure found = findings.first_failure().value();
  return found.id == kBadDiagonal
             ? diagonal_failure(matrix, factor.decomposition, member, found.index)
             : indefinite(matrix, factor.decomposition, member, found.index);
}

}  // namespace

template <class AnyBackend>
void judge(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
           Definiteness definiteness, const std::vector<bool>& is_mixed) {
  const index_t members = matrix.members();
  const Pivots pivots{factor.symbolic->map(),
                      factor.member_panels(),
                      {matrix.diagonal.data(), matrix.size()},
                      factor.symbolic->rows.data(),
                      factor.decomposition == Decomposition::kLdl};
  const auto sums = summarise(backend, pivots, matrix, definiteness);
  std::vector<bool> doubtful(members);
  for (index_t member = 0; member < members; ++member) {
    const auto [logdet, weak_rows] = sums.data()[member];
    doubtful[member] = std::isfinite(logdet) && weak_rows > 0 && !is_mixed[member];
  }
  const std::vector<index_t> singular = find_singular_rows(backend, factor, matrix, doubtful);

  Array<bool, 1> failed(Context(), {members});
  for (index_t member = 0; member < members; ++member) {
    const double logdet = sums.data()[member][0];
    const bool has_failed = failed.data()[member] = !std::isfinite(logdet) || singular[member] >= 0;
    factor.logdets.push_back(has_failed ? std::numeric_limits<double>::quiet_NaN() : logdet);
    if (has_failed && !factor.failure) {
      factor.failure = singular[member] >= 0
                           ? indefinite(matrix, factor.decomposition, member, singular[member])
                           : pivot_failure(backend, factor, pivots, matrix, member);
    }
  }
  if (factor.failure) {
    factor.failed = backend.template allocate<bool>(members);
    backend.upload(failed.data(), factor.failed.data(), members);
  }
}

ZONO_FOR_THIS_BACKEND(judge);

}  // namespace zono::sparse
