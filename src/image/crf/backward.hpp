#pragma once

// The gradients of inference with symmetric terms, on either back end.

#include <algorithm>
#include <utility>
#include <vector>

#include "image/crf/gradient_steps.hpp"
#include "image/crf/inference.hpp"
#include "image/crf/term_slopes.hpp"

namespace zono::image::crf {

/// The gradient of the last probabilities, and where to pull it back to; null where it is not
/// wanted.
template <Real T>
struct Pullback {
  Input<T> grad;
  const T* logits = nullptr;  ///< If given, `grad` is that of the probabilities' logarithms.
  T* d_logits = nullptr;
  T* d_costs = nullptr;  ///< All terms share them.
  std::vector<TermGradients<T>> terms;
};

template <class AnyBackend, Real T>
class Backward {
 public:
  /// `transposed` is the transpose of the terms' mixing.
  Backward(const AnyBackend& backend, const Model<T>& model, const Mixing<T>& transposed,
           const Pullback<T>& pullback)
      : backend_(backend),
        model_(model),
        transposed_(transposed),
        pullback_(pullback),
        d_scores_(backend.template allocate<T>(model.table.size())),
        d_state_(backend.template allocate<T>(model.table.size())) {
    if (pullback.d_logits != nullptr) {
      backend.zero(pullback.d_logits, model.table.size() * sizeof(T));
    }
    for (std::size_t t = 0; t < model.terms.size(); ++t) {
      slopes_.emplace_back(backend, *model.terms[t], pullback.terms[t]);
    }
    if (pullback.d_costs != nullptr) {
      constexpr index_t kWantedThreads = 1 << 18;
      const index_t labels = model.table.labels;
      const index_t parts = std::clamp<index_t>(kWantedThreads / labels / labels, 1, 1024);
      cost_parts_ = Array<double, 3>(backend.context(), {parts, labels, labels});
      backend.zero(cost_parts_.data(), cost_parts_.size() * sizeof(double));
    }
  }

  /// `history` is what `Inference::run` left.
  void run(index_t iterations, const T* history) {
    const Table table = model_.table;
    for (index_t iteration = iterations; iteration >= 0; --iteration) {
      const T* state = history + iteration * table.size();
      const Input<T> grad = iteration == iterations ? pullback_.grad : checked(d_state_.data());
      if (iteration == iterations && pullback_.logits != nullptr) {
        through_log_softmax(backend_, table, state, pullback_.logits, grad, d_scores_.data(),
                            pullback_.d_logits);
      } else {
        through_softmax(backend_, table, state, grad, d_scores_.data(), pullback_.d_logits);
      }
      if (iteration > 0) {
        backend_.zero(d_state_.data(), table.size() * sizeof(T));
        for (std::size_t t = 0; t < slopes_.size(); ++t) {
          through_term(*model_.terms[t], slopes_[t], state - table.size());
        }
      }
      pace(backend_, iterations - iteration);
    }
    for (TermSlopes<AnyBackend, T>& slopes : slopes_) {
      slopes.finish(model_.overflow);
    }
    if (pullback_.d_costs != nullptr) {
      sum_parts(backend_, cost_parts_, pullback_.d_costs, model_.overflow);
    }
  }

 private:
  Input<T> checked(const T* rows) const { return {rows, model_.overflow}; }

  /// `state` is what the term filtered.
  void through_term(const Term<T>& term, TermSlopes<AnyBackend, T>& slopes, const T* state) {
    const TermSteps<AnyBackend, T> steps{backend_, model_, term};
    const index_t width = model_.table.width();
    const lattice::Signal<T> grad = signal(term, d_scores_.data());
    Field<T> sums = slopes.splatted(grad, width);
    if (slopes.are_wanted() || pullback_.d_costs != nullptr) {
      Field<T> forward = steps.blur(slopes.splatted(signal(term, state), width));
      if (pullback_.d_costs != nullptr) {
        add_outer_products(backend_, sums, forward, term.gain, cost_parts_);
      }
      if (slopes.are_wanted()) {
        slopes.add(mix(backend_, term.mixing, std::move(forward)), grad);
      }
    }
    const Field<T> reverse =
        mix(backend_, transposed_, steps.blur(std::move(sums), lattice::Order::kTransposed));
    steps.add_slice(reverse, term.after(), d_state_.data());
    if (slopes.are_wanted()) {
      slopes.add(reverse, signal(term, state));
    }
  }

  lattice::Signal<T> signal(const Term<T>& term, const T* rows) const {
    return {.rows = checked(rows), .channels = model_.table.labels, .factors = term.norms.data()};
  }

  const AnyBackend& backend_;
  const Model<T>& model_;
  const Mixing<T>& transposed_;
  const Pullback<T>& pullback_;
  Array<T, 1> d_scores_;
  Array<T, 1> d_state_;
  std::vector<TermSlopes<AnyBackend, T>> slopes_;
  Array<double, 3> cost_parts_;
};

}  // namespace zono::image::crf
