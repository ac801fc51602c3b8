#pragma once

// The steps of inference that are plain loops on either back end.

#include <cstdint>
#include <optional>

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "image/crf/model.hpp"

namespace zono::image::crf {

/// How an array holds the costs of pairs of labels.
enum class CostForm : std::uint8_t { kDiagonal, kMatrix, kTransposedMatrix };

template <Real T>
Array<T, 2> logits_of_probabilities(const CpuBackend& cpu, Table table, Input<T> probabilities);
template <Real T>
Array<T, 2> logits_of_probabilities(const CudaBackend& gpu, Table table, Input<T> probabilities);

/// The logits are `sign * values`: energies have the sign -1. Fails `all_forbidden` at a point
/// whose logits are all -inf.
template <class AnyBackend, Real T>
Array<T, 2> read_logits(const AnyBackend& backend, Table table, Input<T> values, T sign,
                        Check all_forbidden);

/// How one channel v stands for two labels: the second has v, and the first `offset - v` or 0.
struct Pairing {
  std::optional<double> offset;

  /// The range of v.
  double least;
  double greatest;
};

template <class AnyBackend, Real T>
Array<T, 1> pair_up(const AnyBackend& backend, index_t points, Input<T> channel, Pairing pairing);

/// Writes the second of each pair, less the first if it `subtracts`.
template <class AnyBackend, Real T>
void collapse_pairs(const AnyBackend& backend, const Array<T, 1>& pairs, bool subtracts, T* out);

/// Replaces each mass by its inverse, or by the root of that.
template <class AnyBackend, Real T>
void invert_masses(const AnyBackend& backend, Array<T, 1>& masses, bool takes_root);

template <class AnyBackend, Real T>
Mixing<T> read_mixing(const AnyBackend& backend, Input<T> costs, index_t labels, CostForm form);

template <class AnyBackend, Real T>
Field<T> mix(const AnyBackend& backend, const Mixing<T>& mixing, Field<T> field);

/// Copies the logits without their padding.
template <class AnyBackend, Real T>
void start_scores(const AnyBackend& backend, const Model<T>& model, T* scores);

/// Adds each row of `rows`, times its factor, to `sums`.
template <class AnyBackend, Real T>
void add_rows(const AnyBackend& backend, Table table, const T* rows, Factors<T> factors, T* sums);

/// Turns each row of scores into probabilities.
template <class AnyBackend, Real T>
void softmax(const AnyBackend& backend, Table table, T* scores, Check overflow);

/// Turns each row of scores into log-probabilities, and writes `probabilities` unless it is null.
template <class AnyBackend, Real T>
void log_softmax(const AnyBackend& backend, Table table, T* scores, T* probabilities,
                 Check overflow);

/// The sum of Q (log Q - score).
template <class AnyBackend, Real T>
double free_energy(const AnyBackend& backend, Table table, Input<T> probabilities, const T* scores);

}  // namespace zono::image::crf
