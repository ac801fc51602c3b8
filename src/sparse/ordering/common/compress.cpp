// From a matrix's structure to a graph in which rows of equal pattern are one vertex. Such rows
// have entries for one another, so each finds the first of its kind among its own columns.

#include <utility>

#include "core/call/call.hpp"
#include "core/parallel/select.hpp"
#include "sparse/loops.hpp"
#include "sparse/matrix/build.hpp"
#include "sparse/ordering/supernodes.hpp"

namespace zono::sparse {
namespace {

/// Counts in `offsets` the earlier rows that seem to be like each, and notes the first of them,
/// inverted, in `leaders`. Tells whether they all are.
bool find_twins(const ThisBackend& backend, const StructureView& view, std::uint32_t* offsets,
                std::uint32_t* leaders) {
  auto sums = zeros<std::uint64_t>(backend, view.size);
  std::uint64_t* const hashes = sums.data();
  const auto hash = [=] ZONO_ANYWHERE(index_t row, index_t begin, index_t end) {
    std::uint64_t sum = 0;
    for (index_t entry = begin; entry < end; ++entry) {
      sum += scrambled(view.columns[entry]);
    }
    atomic_add(hashes[row], sum);
  };
  for_each_piece(backend, "sparse.hash", view, hash);

  const auto match = [=] ZONO_ANYWHERE(index_t row, index_t begin, index_t end) {
    std::uint32_t twins = 0;
    for (index_t entry = begin; entry < end && view.columns[entry] < row; ++entry) {
      if (hashes[view.columns[entry]] == hashes[row] && twins++ == 0) {
        atomic_max(leaders[row], ~static_cast<std::uint32_t>(view.columns[entry]));
      }
    }
    if (twins > 0) {
      atomic_add(offsets[row], twins);
    }
  };
  for_each_piece(backend, "sparse.match", view, match);

  const Call findings(backend);
  const auto confirm = [=, differs = findings.finding()]
      ZONO_ANYWHERE(index_t row, index_t begin, index_t end) {
        if (offsets[row] == 0) {
          return;
        }
        const std::uint32_t leader = ~leaders[row];
        const index_t shift = index_t{view.starts[leader]} - view.starts[row];
        bool is_equal = view.starts[row + 1] + shift == view.starts[leader + 1];
        for (index_t entry = begin; entry < end && is_equal; ++entry) {
          is_equal = view.columns[entry] == view.columns[entry + shift];
        }
        if (!is_equal) {
          differs.fail(row);
        }
      };
  for_each_piece(backend, "sparse.confirm", view, confirm);
  return !findings.first_failure();
}

Grouping group_rows(const ThisBackend& backend, const StructureView& view, bool merges) {
  Grouping grouping{
      backend.allocate<std::uint32_t>(view.size), zeros<std::uint32_t>(backend, view.size), {}};
  std::uint32_t* const offsets = grouping.offsets.data();
  auto leaders = zeros<std::uint32_t>(backend, view.size);
  if (merges && !find_twins(backend, view, offsets, leaders.data())) {
    backend.zero(offsets, view.size * sizeof(std::uint32_t));
  }
  const auto leads = [=] ZONO_ANYWHERE(index_t row) { return offsets[row] == 0; };
  const auto ranks = lay_out(backend, "sparse.leaders", view.size, leads);
  grouping.weights = zeros<std::uint32_t>(backend, total_of(backend, ranks));
  const auto join = [=, rank = ranks.data(), leader = leaders.data(),
                     vertices = grouping.vertices.data(), weights = grouping.weights.data()]
      ZONO_ANYWHERE(index_t row) {
        vertices[row] = rank[offsets[row] == 0 ? row : ~leader[row]];
        atomic_max(weights[vertices[row]], offsets[row] + 1);
      };
  for_each(backend, "sparse.group", view.size, join, 4);
  return grouping;
}

}  // namespace

template <class AnyBackend>
Remainder compress(const AnyBackend& backend, const Structure& structure, bool merges,
                   Supernodes& supernodes) {
  const StructureView view = structure.view();
  const Grouping& grouping = supernodes.grouping = group_rows(backend, view, merges);
  const index_t count = grouping.weights.size();
  supernodes.order = backend.template allocate<std::uint32_t>(count);

  const auto vertex_of = [offsets = grouping.offsets.data(), vertices = grouping.vertices.data()]
      ZONO_ANYWHERE(index_t row) { return offsets[row] == 0 ? index_t{vertices[row]} : -1; };
  Remainder remainder{restricted(backend, view, count, vertex_of, /*has_diagonal=*/false),
                      backend.template allocate<std::uint32_t>(count),
                      backend.template allocate<std::uint32_t>(count)};
  const auto start = [all = grouping.weights.data(), names = remainder.names.data(),
                      weights = remainder.weights.data()] ZONO_ANYWHERE(index_t vertex) {
    names[vertex] = vertex;
    weights[vertex] = all[vertex];
  };
  for_each(backend, "sparse.vertices", count, start);
  return remainder;
}

ZONO_FOR_THIS_BACKEND(compress);

}  // namespace zono::sparse
