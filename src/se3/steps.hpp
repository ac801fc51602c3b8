#pragma once

// The steps of an index.

#include "se3/catalogue.hpp"
#include "zono/so3.hpp"

namespace zono::se3 {

struct Arrivals {
  Poses poses;
  index_t count;

  /// Whether they were the rows of an index before.
  bool are_saved;
};

/// Writes their rows, numbered on from the catalogue's size.
template <class AnyBackend, Real T>
void enter(const AnyBackend& backend, const Catalogue<T>& catalogue, const Arrivals& arrivals,
           Row<T>* rows);

/// Owns a `Part`.
template <Real T>
struct PartStore {
  BalancedTree tree;

  /// The last is repeated, so that a whole leaf can be read from any.
  Array<Row<T>, 1> rows;
  Array<Octet<T>, 1> octets;

  Part<T> view() const { return {tree, rows.data(), octets.data()}; }
};

template <class AnyBackend, Real T>
PartStore<T> build_part(const AnyBackend& backend, const Array<Row<T>, 1>& rows, double weight);

/// Writes each row's seven numbers where its own number says.
template <class AnyBackend, Real T>
void save_rows(const AnyBackend& backend, const Row<T>* rows, index_t count, T* out);

/// The distances of a bad query are NaN.
template <class AnyBackend, Real T>
void query_nearest(const AnyBackend& backend, const Catalogue<T>& catalogue, const Poses& queries,
                   index_t count, index_t k, const so3::Run<T>& out);

template <class AnyBackend, Real T>
so3::Neighbours<T> query_within(const AnyBackend& backend, const Catalogue<T>& catalogue,
                                const Poses& queries, index_t count, double radius);

}  // namespace zono::se3
