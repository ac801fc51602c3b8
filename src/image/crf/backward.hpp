#pragma once

// The gradients of inference with symmetric terms, on either back end.

#include <algorithm>
#include <utility>

#include "image/crf/gradient_steps.hpp"
#include "image/crf/inference.hpp"

namespace zono::image::crf {

/// The gradient of the last probabilities, and where to pull it back to; null where it is not
/// wanted.
template <Real T>
struct Pullback {
  Input<T> grad;
  const T* logits = nullptr;  ///< If given, `grad` is that of the probabilities' logarithms.
  T* d_logits = nullptr;
  T* d_features = nullptr;  ///< Of the last term's points.
  T* d_costs = nullptr;     ///< All terms share them.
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
    if (pullback.d_features != nullptr) {
      heights_ = zeros<T>(backend, moving().lattice.sources.entries());
    }
    if (pullback.d_costs != nullptr) {
      constexpr index_t kWantedThreads = 1 << 18;
      const index_t labels = model.table.labels;
      const index_t parts = std::clamp<index_t>(kWantedThreads / labels / labels, 1, 1024);
      cost_parts_ = Array<double, 3>(backend.context(), {parts, labels, labels});
      backend.zero(cost_parts_.data(), cost_parts_.size() * sizeof(double));
    }
  }

  /// `history` is what `Inference::run` left, and `points` are those of the last term.
  void run(index_t iterations, const T* history, const lattice::Points<T>& points) {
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
        for (const Term<T>* term : model_.terms) {
          through_term(*term, state - table.size());
        }
      }
      pace(backend_, iterations - iteration);
    }
    if (pullback_.d_features != nullptr) {
      write_feature_gradient(points);
    }
    if (pullback_.d_costs != nullptr) {
      sum_parts(backend_, cost_parts_, pullback_.d_costs, model_.overflow);
    }
  }

 private:
  const Term<T>& moving() const { return *model_.terms.back(); }
  Input<T> checked(const T* rows) const { return {rows, model_.overflow}; }

  /// `state` is what the term filtered.
  void through_term(const Term<T>& term, const T* state) {
    const TermSteps<AnyBackend, T> steps{backend_, model_, term};
    const bool moves = pullback_.d_features != nullptr && &term == &moving();
    Field<T> sums = steps.new_field();
    steps.splat(checked(d_scores_.data()), term.norms.data(), sums);
    if (moves || pullback_.d_costs != nullptr) {
      Field<T> forward = steps.spread(checked(state));
      if (pullback_.d_costs != nullptr) {
        add_outer_products(backend_, sums, forward, term.gain, cost_parts_);
      }
      if (moves) {
        add_heights(mix(backend_, term.mixing, std::move(forward)), signal(d_scores_.data()));
      }
    }
    const Field<T> reverse =
        mix(backend_, transposed_, steps.blur(std::move(sums), lattice::Order::kTransposed));
    steps.add_slice(reverse, term.after(), d_state_.data());
    if (moves) {
      add_heights(reverse, signal(state));
    }
  }

  lattice::Signal<T> signal(const T* rows) const {
    return {.rows = checked(rows), .channels = model_.table.labels};
  }

  /// Dots each point's signal with the field at its corners.
  void add_heights(const Field<T>& field, const lattice::Signal<T>& signal) {
    const lattice::Role<T> role{moving().lattice.sources.view(), field.view(), signal,
                                signal.has_extra ? 0 : -1};
    lattice::measure_slopes(backend_, role, {}, {.heights = heights_.data(), .accumulate = true});
  }

  /// The norms move with the points too.
  void write_feature_gradient(const lattice::Points<T>& points) {
    const lattice::Structure<T>& structure = moving().lattice;
    const Array<T, 1> d_masses = through_norms(backend_, moving(), heights_.data());
    const lattice::Signal<T> grad{.rows = checked(d_masses.data()), .channels = 1};
    add_heights(spread_ones(backend_, structure), grad);
    add_heights(lattice::spread(backend_, structure.graph, structure.sources, grad,
                                lattice::Order::kTransposed),
                {.rows = {}, .has_extra = true});
    lattice::position_gradient(backend_, structure.graph.geometry, points, structure.sources,
                               {.heights = heights_.data()},
                               {pullback_.d_features, false, moving().gain, model_.overflow});
  }

  const AnyBackend& backend_;
  const Model<T>& model_;
  const Mixing<T>& transposed_;
  const Pullback<T>& pullback_;
  Array<T, 1> d_scores_;
  Array<T, 1> d_state_;
  Array<T, 1> heights_;
  Array<double, 3> cost_parts_;
};

}  // namespace zono::image::crf
