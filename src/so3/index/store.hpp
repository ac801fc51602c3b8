#pragma once

// The memory behind a catalogue, and the steps that fill it.

#include <cstdint>

#include "so3/index/catalogue.hpp"
#include "zono/array.hpp"

namespace zono::so3 {

template <Real T>
struct RowStore {
  Array<Quaternion<T>, 1> rotations;
  Array<std::uint32_t, 1> numbers;

  Rows<T> view() const { return {rotations.data(), numbers.data()}; }
};

template <Real T>
struct PartStore {
  RowStore<T> rows;
  Array<std::uint32_t, 1> starts;
  Array<Node<T>, 1> nodes;
  Part<T> view{};

  index_t size() const { return rows.rotations.size(); }
};

template <Real T>
struct Arrivals {
  Rotations rotations;
  index_t count;
  index_t first_number;

  /// Whether they were in the zone of an index before.
  bool are_saved;

  /// `numbers` may be null.
  ZONO_INLINE void enter(const Zone<T>& zone, index_t i, Quaternion<T>* rows,
                         std::uint32_t* numbers) const {
    rows[i] = zone.enter(rotations, i);
    // Normalising and folding again could change a last digit.
    if (const Quaternion<T> given = rounded<T>(rotations.as_given(i));
        are_saved && std::abs(dot(given, given) - 1) <= kUnitSlack<T>) {
      rows[i] = with_chart_sign(given);
    }
    if (numbers != nullptr) {
      numbers[i] = static_cast<std::uint32_t>(first_number + i);
    }
  }
};

template <class AnyBackend, Real T>
void enter(const AnyBackend& backend, const Zone<T>& zone, const Arrivals<T>& arrivals,
           Quaternion<T>* rows, std::uint32_t* numbers);

/// Copies rows back into the order of their numbers; `out` starts at `first_number`.
template <class AnyBackend, Real T>
void unsort(const AnyBackend& backend, const Rows<T>& rows, index_t count, index_t first_number,
            Quaternion<T>* out);

/// With cells if the rows are spread evenly enough, and else with a tree.
template <class AnyBackend, Real T>
PartStore<T> build_part(const AnyBackend& backend, const Zone<T>& zone,
                        const Array<Quaternion<T>, 1>& rows, index_t first_number);

/// The rows at the places that `order` lists, which becomes their numbers.
template <class AnyBackend, Real T>
RowStore<T> gather(const AnyBackend& backend, const Array<Quaternion<T>, 1>& rows,
                   Array<std::uint32_t, 1> order, index_t first_number);

template <class AnyBackend, Real T>
PartStore<T> build_tree(const AnyBackend& backend, const Array<Quaternion<T>, 1>& rows,
                        index_t first_number);

}  // namespace zono::so3
