// Aggregation by pairs, twice (Notay 2010). Two sets whose rows have the diagonal sums d_i and d_j
// make a good aggregate if their coupling -a_ij (1 / d_i + 1 / d_j) is not small. So a weak link
// never joins two strong regions, whatever the contrast.

#include <algorithm>
#include <cmath>
#include <utility>

#include "sparse/iterative/multigrid.hpp"
#include "sparse/loops.hpp"
#include "sparse/matrix/build.hpp"

namespace zono::sparse {
namespace {

constexpr double kLeastCoupling = 0.1;
constexpr int kRoundsOfOffers = 3;

/// A row whose diagonal is this many times its other entries stays off the coarse level.
constexpr double kDominance = 5;

/// What a row's leader is until it has one.
constexpr std::uint32_t kSingle = kNothing - 1;

struct Couplings {
  StructureView view;
  const double* values;

  /// The reciprocals of the diagonal sums.
  const double* softness;

  /// The row's strongest neighbour that `is_free`. A little noise breaks the ties of a regular
  /// grid.
  template <class IsFree>
  ZONO_INLINE std::uint32_t strongest(index_t row, const IsFree& is_free) const {
    std::uint32_t best = kNothing;
    double best_score = 0;
    for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
      const index_t other = view.columns[entry];
      const double coupling = -values[entry] * (softness[row] + softness[other]);
      const auto noise =
          static_cast<std::uint32_t>((row + other) * 0x9E3779B1 + (row ^ other) * 0x85EBCA6B);
      const double score =
          coupling > kLeastCoupling && is_free(other) ? coupling * (1 + 0x1p-34 * noise) : 0;
      best = score > best_score ? other : best;
      best_score = std::max(score, best_score);
    }
    return best;
  }
};

/// Rows that choose each other pair up, and those that are left join a neighbour's pair. Turns
/// `leaders`, which start as `kSingle` or `kNothing`, into aggregates, and returns their number.
index_t pair_up(const ThisBackend& backend, const Couplings& couplings, std::uint32_t* leaders) {
  const index_t size = couplings.view.size;
  auto storage = backend.allocate<std::uint32_t>(size);
  std::uint32_t* const offers = storage.data();
  const index_t cost = 2 * couplings.view.entries / size;
  const auto offer = [=] ZONO_ANYWHERE(index_t row) {
    const auto is_single = [&](index_t other) { return leaders[other] == kSingle; };
    offers[row] = is_single(row) ? couplings.strongest(row, is_single) : std::uint32_t{kNothing};
  };
  const auto accept = [=] ZONO_ANYWHERE(index_t row) {
    if (offers[row] != kNothing && offers[offers[row]] == row) {
      leaders[row] = std::min<index_t>(row, offers[row]);
    }
  };
  for (int round = 0; round < kRoundsOfOffers; ++round) {
    for_each(backend, "multigrid.offer", size, offer, cost);
    for_each(backend, "multigrid.accept", size, accept, 2);
  }
  const auto join = [=] ZONO_ANYWHERE(index_t row) {
    offers[row] = leaders[row];
    if (leaders[row] == kSingle) {
      const std::uint32_t host =
          couplings.strongest(row, [&](index_t other) { return leaders[other] < kSingle; });
      offers[row] = host == kNothing ? row : leaders[host];
    }
    return offers[row] == row;
  };
  const auto ranks = lay_out(backend, "multigrid.join", size, join, cost);
  for_each(backend, "multigrid.number", size, [=, rank = ranks.data()] ZONO_ANYWHERE(index_t row) {
    leaders[row] = offers[row] == kNothing ? offers[row] : rank[offers[row]];
  });
  return total_of(backend, ranks);
}

/// P^T A P, by sorting the entries to their aggregates. `softness` gets the reciprocals of the sums
/// of A's own diagonal.
Symmetric galerkin(const ThisBackend& backend, const Symmetric& matrix,
                   const std::uint32_t* aggregates, index_t size, Array<double, 1>& softness) {
  const StructureView view = matrix.structure->view();
  const int bits = bit_width(size);
  auto keys = backend.allocate<std::uint64_t>(view.entries);
  auto sources = backend.allocate<std::uint32_t>(view.entries);
  const auto place = [=, key = keys.data(), source = sources.data()] ZONO_ANYWHERE(index_t entry) {
    const index_t i = aggregates[view.rows[entry]];
    const index_t j = aggregates[view.columns[entry]];
    key[entry] = i == kNothing || j == kNothing ? size << bits : i << bits | j;
    source[entry] = entry;
  };
  for_each(backend, "multigrid.place", view.entries, place, 4);
  sort(backend, keys, 2 * bits, &sources);
  Merged merged = merge_keys(backend, keys, bits, size);
  const StructureView coarse_view = merged.structure.view();
  Symmetric coarse{std::make_shared<const Structure>(std::move(merged.structure)),
                   backend.allocate<double>(coarse_view.entries), backend.allocate<double>(size)};
  softness = backend.allocate<double>(size);
  const auto add_up = [=, heads = merged.heads.data(), source = sources.data(),
                       values = matrix.values.data(), sums = coarse.values.data(),
                       diagonal = coarse.diagonal.data(),
                       soft = softness.data()] ZONO_ANYWHERE(index_t entry) {
    const bool is_diagonal = coarse_view.rows[entry] == coarse_view.columns[entry];
    double sum = 0;
    double of_diagonal = 0;
    for (index_t i = heads[entry]; i < heads[entry + 1]; ++i) {
      sum += values[source[i]];
      of_diagonal +=
          is_diagonal && view.rows[source[i]] == view.columns[source[i]] ? values[source[i]] : 0;
    }
    sums[entry] = sum;
    if (is_diagonal) {
      diagonal[coarse_view.rows[entry]] = sum;
      soft[coarse_view.rows[entry]] = 1 / of_diagonal;
    }
  };
  for_each(backend, "multigrid.sum", coarse_view.entries, add_up, 8);
  return coarse;
}

}  // namespace

template <class AnyBackend>
Aggregation aggregate(const AnyBackend& backend, const Symmetric& matrix) {
  const StructureView view = matrix.structure->view();
  auto aggregates = backend.template allocate<std::uint32_t>(view.size);
  auto softness = backend.template allocate<double>(view.size);
  const auto begin = [=, values = matrix.values.data(), diagonal = matrix.diagonal.data(),
                      leaders = aggregates.data(), soft = softness.data()]
      ZONO_ANYWHERE(index_t row) {
        double others = -diagonal[row];
        for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
          others += std::abs(values[entry]);
        }
        leaders[row] =
            diagonal[row] > kDominance * others ? std::uint32_t{kNothing} : std::uint32_t{kSingle};
        soft[row] = 1 / diagonal[row];
      };
  for_each(backend, "multigrid.begin", view.size, begin, 1 + view.entries / view.size);
  const index_t pairs =
      pair_up(backend, {view, matrix.values.data(), softness.data()}, aggregates.data());
  Symmetric paired = galerkin(backend, matrix, aggregates.data(), pairs, softness);
  if (pairs == 0) {
    return {std::move(aggregates), std::move(paired)};
  }

  auto of_pairs = backend.template allocate<std::uint32_t>(pairs);
  std::uint32_t* const second = of_pairs.data();
  for_each(backend, "multigrid.begin", pairs,
           [=] ZONO_ANYWHERE(index_t i) { second[i] = kSingle; });
  const index_t count =
      pair_up(backend, {paired.structure->view(), paired.values.data(), softness.data()}, second);
  for_each(backend, "multigrid.compose", view.size,
           [=, first = aggregates.data()] ZONO_ANYWHERE(index_t row) {
             first[row] = first[row] == kNothing ? first[row] : second[first[row]];
           });
  return {std::move(aggregates), galerkin(backend, paired, second, count, softness)};
}

ZONO_FOR_THIS_BACKEND(aggregate);

}  // namespace zono::sparse
