#pragma once

// Loops over rows of labels, for the sources that are compiled for both back ends.

#include "core/parallel/team.hpp"
#include "core/parallel/this_backend.hpp"
#include "image/crf/model.hpp"

namespace zono::image::crf {

/// The elements of one row that one thread of a team takes.
struct RowShare {
  Team team;
  index_t end;
  index_t begin;

  template <class Body>
  ZONO_INLINE void each(const Body& body) const {
    for (index_t i = begin; i < end; i += team.size()) {
      body(i);
    }
  }
};

/// Calls `body(share)` for each thread of each row's team.
template <class Body>
void for_each_point(const ThisBackend& backend, const char* name, Table table, const Body& body) {
  constexpr int kTeamBits = kThisIsGpu ? 3 : 0;  // Together they read a sector of the cache.
  const auto take_share = [=] ZONO_ANYWHERE(index_t thread) {
    const Team team(thread, kTeamBits);
    const index_t first = team.item() * table.labels;
    body(RowShare{.team = team, .end = first + table.labels, .begin = first + team.rank()});
  };
  for_each(backend, name, table.points << kTeamBits, take_share, 4 * table.labels);
}

/// `logit(i)` is that of element i of the table.
template <Real T, class Logit>
Array<T, 2> padded_logits(const ThisBackend& backend, Table table, const Logit& logit) {
  Array<T, 2> logits(backend.context(), {table.points, table.width()});
  const index_t packs = table.width() / kPackSize;
  const auto fill = [=, out = logits.data()] ZONO_ANYWHERE(index_t pack) {
    const index_t point = pack / packs;
    const index_t first = (pack - point * packs) * kPackSize;
    Labels<T> values;
    each<kPackSize>([&](int i) {
      values.lanes[i] =
          first + i < table.labels ? logit(point * table.labels + first + i) : kForbidden<T>;
    });
    values.store(out + pack * kPackSize);
  };
  for_each(backend, "crf.logits", table.points * packs, fill, 4 * kPackSize);
  return logits;
}

}  // namespace zono::image::crf
