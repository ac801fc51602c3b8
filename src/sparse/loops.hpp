#pragma once

// Loops over the members of a batch and the entries of a matrix. For sources in a folder common/.

#include <algorithm>
#include <type_traits>

#include "core/math/integers.hpp"
#include "core/parallel/team.hpp"
#include "core/parallel/this_backend.hpp"
#include "sparse/matrix/symmetric.hpp"

namespace zono::sparse {

/// The size of the teams that share `work` items each, as a power of two.
ZONO_INLINE int team_bits(index_t work) {
  return kThisIsGpu && work > 1 ? std::min(bit_width(work - 1), 5) : 0;
}

/// Calls `body(team, member, i)` for each i below `count` in each member.
template <class Body>
void for_each_team(const ThisBackend& backend, const char* name, index_t members, index_t count,
                   int bits, const Body& body, index_t cost = 1) {
  // The host would spend more on a division for each item than on most bodies.
  const index_t run = kThisIsGpu ? 1 : std::clamp<index_t>((1 << 15) / cost, 1, count + 1);
  const index_t runs = ceil_div(count, run);
  const auto take_run = [=] ZONO_ANYWHERE(index_t thread) {
    const Team team(thread, kIsOnGpu ? bits : 0);
    const index_t member = members == 1 ? 0 : team.item() / runs;
    const index_t first = (team.item() - member * runs) * run;
    const index_t end = kIsOnGpu ? first + 1 : std::min(first + run, count);
    const Body copy = body;  // What it has captured can then stay in registers.
    for (index_t i = first; i < end; ++i) {
      copy(team, member, i);
    }
  };
  for_each(backend, name, members * runs << bits, take_run, run * cost);
}

/// Calls `body(member, i)` for each i below `count` in each member.
template <class Body>
void for_each_in_batch(const ThisBackend& backend, const char* name, index_t members, index_t count,
                       const Body& body, index_t cost = 1) {
  const auto alone = [=]
      ZONO_ANYWHERE(const Team& /*team*/, index_t member, index_t i) { body(member, i); };
  for_each_team(backend, name, members, count, 0, alone, cost);
}

/// The partial sums of each member, as the terms of a further sum.
struct TableOfSums {
  const Sums* sums;
  index_t count;

  ZONO_INLINE Sums operator()(index_t member, index_t i) const { return sums[member * count + i]; }
};

/// One round of `sum_in_batch`, which leaves a few sums for each member.
template <class Term, class Combine>
Array<Sums, 1> sum_parts(const ThisBackend& backend, const char* name, index_t members,
                         index_t count, const Term& term, const Combine& combine) {
  constexpr index_t kPart = kThisIsGpu ? 128 : 1024;
  const index_t parts = std::max<index_t>(ceil_div(count, kPart), 1);
  auto sums = backend.allocate<Sums>(members * parts);
  const auto sum_part = [=, out = sums.data()]
      ZONO_ANYWHERE(const Team& team, index_t member, index_t part) {
        Sums sum{};
        const index_t end = std::min((part + 1) * kPart, count);
        for (index_t i = part * kPart + team.rank(); i < end; i += team.size()) {
          sum = combine(sum, term(member, i));
        }
        if (std::is_same_v<Combine, Add>) {
          team.sum(sum);
        } else {
          sum = {team.greatest(sum[0]), team.greatest(sum[1])};
        }
        if (team.rank() == 0) {
          out[member * parts + part] = sum;
        }
      };
  for_each_team(backend, name, members, parts, team_bits(kPart), sum_part, 4 * kPart);
  return sums;
}

/// Combines `term(member, i)` for i below `count` in each member, in a fixed order.
template <class Term, class Combine = Add>
Array<Sums, 1> sum_in_batch(const ThisBackend& backend, const char* name, index_t members,
                            index_t count, const Term& term, const Combine& combine = {}) {
  Array<Sums, 1> sums = sum_parts(backend, name, members, count, term, combine);
  while (sums.size() > members) {
    const TableOfSums parts{sums.data(), sums.size() / members};
    sums = sum_parts(backend, name, members, parts.count, parts, combine);
  }
  return sums;
}

/// Calls `body(row, begin, end)` for pieces of the rows' entries. The host takes whole rows; a GPU
/// must not leave a dense one to one thread, which gets `kRun` entries.
template <int kRun = 8, class Body>
void for_each_piece(const ThisBackend& backend, const char* name, const StructureView& view,
                    const Body& body) {
  const auto visit = [=] ZONO_ANYWHERE(index_t i) {
    if (!kIsOnGpu) {
      body(i, view.starts[i], view.starts[i + 1]);
      return;
    }
    const index_t end = std::min((i + 1) * kRun, view.entries);
    for (index_t begin = i * kRun; begin < end;) {
      const index_t row = view.rows[begin];
      const index_t stop = std::min<index_t>(view.starts[row + 1], end);
      body(row, begin, stop);
      begin = stop;
    }
  };
  for_each(backend, name, kThisIsGpu ? ceil_div<index_t>(view.entries, kRun) : view.size, visit,
           1 + view.entries / (view.size + 1));
}

/// By the finaliser of SplitMix64 (Steele et al. 2014).
ZONO_INLINE std::uint64_t scrambled(std::uint64_t index) {
  std::uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace zono::sparse
