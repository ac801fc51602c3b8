#pragma once

// A crowd is more rows of one Morton code than fill a leaf. The tree parts them by the bits of
// their places, so they are put in the order of a k-d tree that splits there. That gives tight
// boxes however near they lie to each other.

#include <array>
#include <bit>
#include <cstdint>

#include "core/call/check.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "so3/index/tree.hpp"

namespace zono::so3 {

constexpr index_t kLeafRows = 16;

/// Fails the check if a crowd has rows that differ. `order` has the row at each place.
template <Real T>
void look_for_crowds(const ThisBackend& backend, const Array<std::uint64_t, 1>& codes,
                     const Quaternion<T>* rows, const std::uint32_t* order, Check crowded) {
  const auto look = [=, code = codes.data()] ZONO_ANYWHERE(index_t i) {
    if (i >= kLeafRows && code[i] == code[i - kLeafRows] &&
        squared_gap(rows[order[i]], rows[order[i - 1]]) > 0) {
      crowded.fail(0);
    }
  };
  for_each(backend, "so3.crowds", codes.size(), look, 2);
}

/// A place in a crowd, and the places of that crowd.
struct CrowdedPlace {
  std::uint32_t place;
  std::uint32_t begin;
  std::uint32_t end;

  /// Of the crowd's places, those that differ from this one only in their lowest `bits`.
  ZONO_INLINE index_t before_in_node(int bits) const {
    return place - greater<index_t>(begin, index_t{place} >> bits << bits);
  }

  ZONO_INLINE index_t rest_of_node(int bits) const {
    return lesser<index_t>(end, ((index_t{place} >> bits) + 1) << bits) - place;
  }
};

inline Array<CrowdedPlace, 1> list_crowds(const ThisBackend& backend,
                                          const Array<std::uint64_t, 1>& codes) {
  const auto run_at = [code = codes.data(), count = codes.size()] ZONO_ANYWHERE(index_t i) {
    return CrowdedPlace{static_cast<std::uint32_t>(i),
                        static_cast<std::uint32_t>(lower_bound(code, 0, i, code[i])),
                        static_cast<std::uint32_t>(lower_bound(code, i, count, code[i] + 1))};
  };
  const auto is_crowded = [=] ZONO_ANYWHERE(index_t i) {
    const CrowdedPlace run = run_at(i);
    return run.end - run.begin > kLeafRows ? 1U : 0U;
  };
  const auto ranks = lay_out(backend, "so3.find_crowds", codes.size(), is_crowded, 32);
  auto crowds = backend.allocate<CrowdedPlace>(total_of(backend, ranks));
  const auto list = [=, rank = ranks.data(), out = crowds.data()] ZONO_ANYWHERE(index_t i) {
    if (rank[i + 1] > rank[i]) {
      out[rank[i]] = run_at(i);
    }
  };
  for_each(backend, "so3.list_crowds", codes.size(), list, 32);
  return crowds;
}

struct Cut {
  int axis;
  double width;

  /// Measured from here, a float tells the rows about the median apart at any scale.
  double middle;
};

/// Across the axis on which a few of a node's `count` rows spread most.
template <Real T>
ZONO_INLINE Cut choose_cut(const Quaternion<T>* rows, const std::uint32_t* members, index_t count) {
  constexpr int kSamples = 11;
  const auto sample = [&](int k) { return rows[members[k * (count - 1) / (kSamples - 1)]]; };
  Box<T> box = {sample(0), sample(0)};
  for (int k = 1; k < kSamples; ++k) {
    box = box.joined({sample(k), sample(k)});
  }
  Cut cut{};
  each<4>([&](int axis) {
    if (const double width = box.upper[axis] - box.lower[axis]; width > cut.width) {
      cut = {axis, width, 0};
    }
  });
  std::array<T, kSamples> along;
  each<kSamples>([&](int k) { along[k] = component(sample(k), cut.axis); });
  cut.middle = -1;
  for (const T candidate : along) {
    int below = 0;
    each<kSamples>([&](int k) { below += along[k] < candidate ? 1 : 0; });
    cut.middle = below <= kSamples / 2 ? greater<double>(cut.middle, candidate) : cut.middle;
  }
  return cut;
}

/// Sorts the rows of each node along its widest axis. `members` has the row at each of `crowds`.
template <Real T>
void sort_nodes(const ThisBackend& backend, const Quaternion<T>* rows,
                const Array<CrowdedPlace, 1>& crowds, int bits, Array<std::uint32_t, 1>& members) {
  constexpr int kKeyBits = 24;
  const CrowdedPlace* const at = crowds.data();
  const std::uint32_t* const member = members.data();
  auto cuts = backend.allocate<Cut>(crowds.size());
  const auto choose = [=, out = cuts.data()] ZONO_ANYWHERE(index_t i) {
    if (at[i].before_in_node(bits) == 0) {
      out[i] = choose_cut(rows, member + i, at[i].rest_of_node(bits));
    }
  };
  for_each(backend, "so3.cuts", crowds.size(), choose, 8);

  auto keys = backend.allocate<std::uint64_t>(crowds.size());
  const auto rank = [=, all = cuts.data(), out = keys.data()] ZONO_ANYWHERE(index_t i) {
    const index_t first = i - at[i].before_in_node(bits);
    const Cut cut = all[first];
    const double gap = component(rows[member[i]], cut.axis) - cut.middle;
    const auto share = std::bit_cast<std::uint32_t>(
        static_cast<float>(cut.width > 0 ? greater(lesser(gap / cut.width, 2.0), -2.0) : 0));
    const std::uint32_t ascending = share >> 31 != 0 ? ~share : share | 1U << 31;
    out[i] = first << kKeyBits | ascending >> (32 - kKeyBits);
  };
  for_each(backend, "so3.node_keys", crowds.size(), rank, 8);
  sort(backend, keys, kKeyBits + bit_width(crowds.size()), &members);
}

template <Real T>
void order_crowds(const ThisBackend& backend, const Quaternion<T>* rows,
                  const Array<std::uint64_t, 1>& codes, Array<std::uint32_t, 1>& order) {
  const Array<CrowdedPlace, 1> crowds = list_crowds(backend, codes);
  auto members = backend.allocate<std::uint32_t>(crowds.size());
  const CrowdedPlace* const at = crowds.data();
  std::uint32_t* const row_at = order.data();
  for_each(backend, "so3.take_crowds", crowds.size(),
           [=, member = members.data()]
           ZONO_ANYWHERE(index_t i) { member[i] = row_at[at[i].place]; });
  for (int bits = bit_width(codes.size() - 1); index_t{1} << bits > kLeafRows; --bits) {
    sort_nodes(backend, rows, crowds, bits, members);
  }
  for_each(backend, "so3.return_crowds", crowds.size(),
           [=, member = members.data()]
           ZONO_ANYWHERE(index_t i) { row_at[at[i].place] = member[i]; });
}

}  // namespace zono::so3
