// Builds the radix tree from its leaves up, in one pass (Apetrei 2014). The leaves are its largest
// subtrees that have few rows.

#include <cstdint>
#include <utility>

#include "core/call/call.hpp"
#include "core/math/atomics.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "so3/index/common/crowds.hpp"
#include "so3/index/store.hpp"

namespace zono::so3 {
namespace {

/// Rows that crowd towards points in ever smaller steps make leaves of one. If that would take too
/// much memory, leaves may be larger.
constexpr index_t kLeastMeanLeafRows = 3;

struct SortedCodes {
  const std::uint64_t* codes;
  index_t count;

  /// The highest bit in which the row at `place` differs from the one before; above all at the
  /// ends.
  ZONO_INLINE int height(index_t place) const {
    if (place == 0 || place == count) {
      return 2 * 64;
    }
    const std::uint64_t difference = codes[place] ^ codes[place - 1];
    return difference != 0 ? 32 + bit_width(difference) : bit_width(place ^ (place - 1));
  }

  /// Whether the subtree that is parted at `place` has more than `rows`.
  ZONO_INLINE bool starts_leaf(index_t place, index_t rows) const {
    if (place == 0) {
      return true;
    }
    const int own = height(place);
    index_t begin = place - 1;
    index_t end = place + 1;
    while (end - begin <= rows && height(begin) < own) {
      --begin;
    }
    while (end - begin <= rows && height(end) < own) {
      ++end;
    }
    return end - begin > rows;
  }
};

Array<std::uint32_t, 1> find_leaves(const ThisBackend& backend, const SortedCodes& sorted) {
  Array<std::uint32_t, 1> leaves_before;
  index_t count = 0;
  for (index_t rows = kLeafRows; count == 0 || count > sorted.count / kLeastMeanLeafRows + 1;
       rows *= 4) {
    const auto starts_leaf = [=]
        ZONO_ANYWHERE(index_t place) { return sorted.starts_leaf(place, rows) ? 1U : 0U; };
    leaves_before = lay_out(backend, "so3.find_leaves", sorted.count, starts_leaf, 8);
    count = total_of(backend, leaves_before);
  }
  auto starts = backend.allocate<std::uint32_t>(count + 1);
  const auto note = [=, before = leaves_before.data(), places = starts.data()]
      ZONO_ANYWHERE(index_t place) {
        if (place == sorted.count || before[place + 1] > before[place]) {
          places[before[place]] = static_cast<std::uint32_t>(place);
        }
      };
  for_each(backend, "so3.list_leaves", sorted.count + 1, note);
  return starts;
}

/// Goes up from a leaf. Of a node's two children, the one that arrives second goes on.
template <Real T>
struct Climb {
  SortedCodes sorted;
  Rows<T> rows;
  const std::uint32_t* starts;
  Node<T>* nodes;

  /// For each node: 0, or one more than the outer end of the leaves of the child that came first.
  std::uint32_t* arrivals;

  ZONO_INLINE void operator()(index_t leaf) const {
    Box<T> box = {rows.rotations[starts[leaf]], rows.rotations[starts[leaf]]};
    std::uint32_t least_number = ~0U;
    for (std::uint32_t place = starts[leaf]; place < starts[leaf + 1]; ++place) {
      box = box.joined({rows.rotations[place], rows.rotations[place]});
      least_number = lesser(least_number, rows.numbers[place]);
    }
    auto begin = static_cast<std::uint32_t>(leaf);
    std::uint32_t end = begin + 1;
    for (std::uint32_t link = kLeafBit | begin;;) {
      const bool is_root = begin == 0 && starts[end] == sorted.count;
      const bool is_second = sorted.height(starts[begin]) < sorted.height(starts[end]);
      const std::uint32_t parent = is_second || is_root ? begin : end;
      const int side = is_second ? 1 : 0;
      Node<T>& node = nodes[parent];
      node.boxes[side] = box;
      node.links[side] = link;
      node.least_numbers[side] = least_number;
      const std::uint32_t other = hand_over(arrivals[parent], 1 + (is_second ? end : begin));
      if (other == 0) {
        return;
      }
      begin = is_second ? other - 1 : begin;
      end = is_second ? end : other - 1;
      box = box.joined(node.boxes[1 - side]);
      least_number = lesser(least_number, node.least_numbers[1 - side]);
      link = parent;
    }
  }
};

}  // namespace

template <class AnyBackend, Real T>
PartStore<T> build_tree(const AnyBackend& backend, const Array<Quaternion<T>, 1>& rows,
                        index_t first_number) {
  auto codes = backend.template allocate<std::uint64_t>(rows.size());
  auto order = backend.template allocate<std::uint32_t>(rows.size());
  const auto encode = [rotations = rows.data(), keys = codes.data(), places = order.data()]
      ZONO_ANYWHERE(index_t i) {
        keys[i] = morton_code(rotations[i]);
        places[i] = static_cast<std::uint32_t>(i);
      };
  for_each(backend, "so3.morton", rows.size(), encode, 8);
  sort(backend, codes, kMortonBits, &order);
  const SortedCodes sorted = {codes.data(), codes.size()};

  PartStore<T> part;
  const Call crowds(backend);
  look_for_crowds(backend, codes, rows.data(), order.data(), crowds.finding());
  part.starts = find_leaves(backend, sorted);
  if (crowds.first_failure()) {
    order_crowds(backend, rows.data(), codes, order);
  }
  part.rows = gather(backend, rows, std::move(order), first_number);
  const index_t leaves = part.starts.size() - 1;
  part.nodes = backend.template allocate<Node<T>>(leaves);
  part.view.rows = part.rows.view();
  part.view.tree = {part.nodes.data(), part.starts.data()};
  auto arrivals = zeros<std::uint32_t>(backend, leaves);
  for_each(backend, "so3.climb", leaves,
           Climb<T>{sorted, part.view.rows, part.starts.data(), part.nodes.data(), arrivals.data()},
           4 * kLeafRows);
  return part;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(build_tree);

}  // namespace zono::so3
