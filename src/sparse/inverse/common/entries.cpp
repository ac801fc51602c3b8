// Entries of the inverse: from its part on the factor's pattern, or else by solves.

#include <algorithm>
#include <limits>

#include "core/parallel/select.hpp"
#include "sparse/inverse/inverse.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// What is asked for, as positions, and where the answers go.
struct Query {
  Pairs pairs;
  index_t size;
  const std::int32_t* positions;
  const bool* failed;
  RealOutput out;
  Check overflow;

  ZONO_INLINE std::int32_t row(index_t i) const { return at(pairs.rows, i, pairs.bad_row); }
  ZONO_INLINE std::int32_t column(index_t i) const {
    return at(pairs.columns, i, pairs.bad_column);
  }

  ZONO_INLINE std::int32_t at(const Integers& indices, index_t i, const Check& check) const {
    const index_t index = indices.address(0) == nullptr ? i : indices[i];
    if (index < 0 || index >= size) {
      check.fail(i);
      return 0;
    }
    return positions[index];
  }

  ZONO_INLINE void answer(index_t member, index_t i, double value) const {
    const index_t place = member * pairs.count + i;
    if (failed != nullptr && failed[member]) {
      out.store(place, std::numeric_limits<double>::quiet_NaN());
    } else if (!out.store(place, value)) {
      overflow.fail(place);
    }
  }
};

/// `chosen` are the pairs to answer.
void answer_by_solves(const ThisBackend& backend, const Cholesky& factor, const Query& query,
                      Array<std::uint32_t, 1> chosen) {
  constexpr index_t kPassColumns = 4 * kGroupColumns;
  auto columns = backend.allocate<std::uint64_t>(chosen.size());
  for_each(backend, "sparse.wanted_columns", chosen.size(),
           [=, pairs = chosen.data(), out = columns.data()]
           ZONO_ANYWHERE(index_t i) { out[i] = query.column(pairs[i]); });
  sort(backend, columns, bit_width(query.size), &chosen);
  const std::uint64_t* keys = columns.data();
  const auto is_head = [=, count = chosen.size()]
      ZONO_ANYWHERE(index_t i) { return i == 0 || i == count || keys[i] != keys[i - 1]; };
  const auto heads = select(backend, "sparse.distinct_columns", chosen.size() + 1, is_head);
  const auto starts = to_host(backend, heads.data(), heads.size());

  const index_t distinct = heads.size() - 1;
  const index_t members = factor.members();
  auto storage = backend.allocate<double>(members * query.size * std::min(distinct, kPassColumns));
  for (index_t first = 0; first < distinct; first += kPassColumns) {
    const index_t width = std::min(distinct - first, kPassColumns);
    const PerMember<double> x{storage.data(), query.size * width};
    const std::uint32_t* head = heads.data() + first;
    backend.zero(x.data, members * x.stride * sizeof(double));
    const auto unit = [=]
        ZONO_ANYWHERE(index_t member, index_t c) { x.of(member)[keys[head[c]] * width + c] = 1; };
    for_each_in_batch(backend, "sparse.units", members, width, unit);
    divide(backend, factor, Half::kBoth, x.data, static_cast<int>(width));
    const auto pick = [=, pairs = chosen.data()] ZONO_ANYWHERE(index_t member, index_t k) {
      const index_t i = head[0] + k;
      const index_t c = partition_point(1, width, [&](index_t j) { return head[j] <= i; }) - 1;
      query.answer(member, pairs[i], x.of(member)[query.row(pairs[i]) * width + c]);
    };
    for_each_in_batch(backend, "sparse.pick", members,
                      starts.data()[first + width] - starts.data()[first], pick, 8);
    wait_and_poll(backend);
  }
}

}  // namespace

template <class AnyBackend>
void inverse_at(const AnyBackend& backend, const Cholesky& factor, const Pairs& pairs,
                RealOutput out, Check overflow) {
  const Query query{pairs, factor.size(), factor.symbolic->positions.data(), factor.failed.data(),
                    out,   overflow};
  if (factor.size() == 0) {
    for_each(backend, "sparse.no_rows", pairs.count,
             [=] ZONO_ANYWHERE(index_t i) { query.row(i); });
    return;
  }
  auto storage = backend.template allocate<index_t>(pairs.count);
  const auto is_outside = [=, map = factor.symbolic->map(), places = storage.data()]
      ZONO_ANYWHERE(index_t i) {
        return (places[i] = map.entry(query.row(i), query.column(i))) < 0;
      };
  auto outside = select(backend, "sparse.locate_pairs", pairs.count, is_outside, 16);
  if (outside.size() < pairs.count) {
    const auto inverse = invert_on_pattern(backend, factor);
    const auto pick = [=, places = storage.data(), all = inverse.data(),
                       stride = factor.symbolic->plan.panel_entries]
        ZONO_ANYWHERE(index_t member, index_t i) {
          if (places[i] >= 0) {
            query.answer(member, i, all[member * stride + places[i]]);
          }
        };
    for_each_in_batch(backend, "sparse.pick", factor.members(), pairs.count, pick, 4);
  }
  if (outside.size() > 0) {
    answer_by_solves(backend, factor, query, std::move(outside));
  }
}

ZONO_FOR_THIS_BACKEND(inverse_at);

}  // namespace zono::sparse
