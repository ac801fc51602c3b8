#pragma once

// The steps of the gradient that are plain loops on either back end. docs/crf.md has the formulas.

#include "image/crf/model.hpp"
#include "lattice/steps.hpp"

namespace zono::image::crf {

/// Pulls `grad` back through the softmax that gave `probabilities`. Adds the result to `d_logits`
/// too, unless that is null.
template <class AnyBackend, Real T>
void through_softmax(const AnyBackend& backend, Table table, const T* probabilities, Input<T> grad,
                     T* d_scores, T* d_logits);

/// The same for the gradient of the logarithms. Labels that the `logits` forbid pass none.
template <class AnyBackend, Real T>
void through_log_softmax(const AnyBackend& backend, Table table, const T* probabilities,
                         const T* logits, Input<T> grad, T* d_scores, T* d_logits);

/// Turns the gradient of the logits, in place, into that of the probabilities they were made from.
template <class AnyBackend, Real T>
void through_logarithm(const AnyBackend& backend, Table table, const T* probabilities, T* gradient,
                       Check overflow);

/// The slopes were measured with signals that lack the norms. Multiplies them by those, and returns
/// the gradient of the masses that the norms came from.
template <class AnyBackend, Real T>
Array<T, 1> through_norms(const AnyBackend& backend, const Term<T>& term,
                          lattice::Slopes<T> slopes);

/// Writes `sign` times the gradient of the term's gain, from that of its masses.
template <class AnyBackend, Real T>
void write_gain_gradient(const AnyBackend& backend, const Term<T>& term, const T* d_masses,
                         double sign, double* out);

/// Adds `factor` times the outer product of each row of `left` with that of `right` to one of the
/// matrices in `parts`.
template <class AnyBackend, Real T>
void add_outer_products(const AnyBackend& backend, const Field<T>& left, const Field<T>& right,
                        double factor, Array<double, 3>& parts);

template <class AnyBackend, Real T>
void sum_parts(const AnyBackend& backend, const Array<double, 3>& parts, T* out, Check overflow);

}  // namespace zono::image::crf
