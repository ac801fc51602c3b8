#pragma once

// The readers that a lattice gives no weight, and which the exact filter serves instead.

#include "lattice/exact/filter.hpp"
#include "lattice/field.hpp"
#include "lattice/structure.hpp"

namespace zono::lattice {

struct Unreached {
  Array<std::uint32_t, 1> ranks;
  index_t most_in_item = 0;

  bool is_empty() const { return most_in_item == 0; }
  exact::Selection selection() const { return {ranks.data(), most_in_item}; }
};

/// Interpolates the field's first column alone.
template <class AnyBackend, Real T>
void slice_column(const AnyBackend& backend, const Corners<T>& corners,
                  const FieldView<const T>& field, T* out);

template <Real T>
struct Masses {
  const T* data;
  index_t stride = 1;

  /// If not null, a point that has 0 here is no reader.
  const T* presence = nullptr;
};

/// Waits once.
template <class AnyBackend, Real T>
Unreached find_unreached(const AnyBackend& backend, const Masses<T>& masses, index_t items,
                         index_t per_item);

}  // namespace zono::lattice
