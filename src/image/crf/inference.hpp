#pragma once

// Mean-field inference from the lattice's steps, on either back end.

#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "core/call/call.hpp"
#include "image/crf/fused.hpp"
#include "image/crf/steps.hpp"
#include "lattice/filter.hpp"
#include "zono/mean_field.hpp"

namespace zono::image::crf {

inline void require_iterations(index_t iterations) {
  constexpr index_t kMaxIterations = 100000;
  if (iterations < 0 || iterations > kMaxIterations) {
    throw_invalid("iterations must be from 0 to ", kMaxIterations, ", not ", iterations);
  }
}

template <Real T>
void require_weight(const char* name, double weight) {
  if (!(std::fabs(weight) <= std::numeric_limits<T>::max())) {
    throw_invalid(name, " must be finite in the type of the arrays, not ", weight);
  }
}

/// Keeps a GPU's queue short enough for an interrupt to end it soon.
template <class AnyBackend>
void pace(const AnyBackend& backend, index_t iteration) {
  constexpr index_t kMostQueued = 16;
  if (iteration % kMostQueued == kMostQueued - 1) {
    wait_and_poll(backend);
  }
  backend.poll();
}

/// The filtered ones, before they are sliced.
template <class AnyBackend, Real T>
Field<T> spread_ones(const AnyBackend& backend, const lattice::Structure<T>& lattice) {
  const lattice::Signal<T> ones{.rows = {}, .has_extra = true};
  return lattice::spread(backend, lattice.graph, lattice.sources, ones, lattice::Order::kForward);
}

/// Without a `mixing`, equal labels cost `-weight` and others nothing.
template <class AnyBackend, Real T>
Term<T> make_term(const Call<AnyBackend>& call, const lattice::Points<T>& points, double weight,
                  Mixing<T> mixing, Normalization normalization, Check overflow) {
  using enum Normalization;
  const auto gain = static_cast<T>(mixing.is_identity() ? weight : -weight);
  Term<T> term{.lattice = lattice::build(call, points),
               .mixing = std::move(mixing),
               .norms = {},
               .scales_input = normalization == kBefore || normalization == kSymmetric,
               .scales_output = normalization == kAfter || normalization == kSymmetric,
               .gain = gain};
  if (normalization != kNone) {
    const AnyBackend& backend = call.backend();
    const Field<T> ones = spread_ones(backend, term.lattice);
    term.norms = backend.template allocate<T>(points.count);
    lattice::slice(backend, term.lattice.sources, ones.view(),
                   lattice::Readout<T>{term.norms.data(), 1, false, 1, overflow});
    invert_masses(backend, term.norms, normalization == kSymmetric);
  }
  return term;
}

/// The steps that involve one term.
template <class AnyBackend, Real T>
struct TermSteps {
  const AnyBackend& backend;
  const Model<T>& model;
  const Term<T>& term;

  Field<T> new_field() const {
    return {backend, term.lattice.graph.rows(), model.table.width(), 1};
  }

  void splat(const Input<T>& rows, const T* factors, Field<T>& sums) const {
    const lattice::Signal<T> signal{
        .rows = rows, .channels = model.table.labels, .factors = factors};
    lattice::splat<T>(backend, term.lattice.sources, signal, nullptr, sums);
  }

  Field<T> blur(Field<T> sums, lattice::Order order = lattice::Order::kForward) const {
    return lattice::blur_along_all_axes(backend, term.lattice.graph, std::move(sums), order);
  }

  Field<T> spread(const Input<T>& probabilities) const {
    Field<T> sums = new_field();
    splat(probabilities, term.before().each, sums);
    return blur(std::move(sums));
  }

  void add_slice(const Field<T>& field, Factors<T> factors, T* sums) const {
    auto rows = backend.template allocate<T>(model.table.size());
    lattice::slice(backend, term.lattice.sources, field.view(),
                   lattice::Readout<T>{rows.data(), model.table.labels, false, 1, model.overflow});
    add_rows(backend, model.table, std::as_const(rows).data(), factors, sums);
  }
};

/// A *message* is what a term's probabilities become at its vertices, ready to be sliced.
template <class AnyBackend, Real T>
class Inference {
 public:
  using Fields = std::vector<Field<T>>;

  Inference(const AnyBackend& backend, const Model<T>& model) : backend_(backend), model_(model) {}

  /// Iterates from the unary alone. `history`, if given, gets all `iterations + 1` states.
  void run(index_t iterations, T* out, T* history = nullptr) const {
    const std::optional<Fusion> fusion = plan_fusion(backend_, model_);
    Fields messages;
    for (index_t iteration = 0; iteration <= iterations; ++iteration) {
      const bool is_last = iteration == iterations;
      Fields sums;
      for (std::size_t t = 0; t < model_.terms.size() && !is_last; ++t) {
        sums.push_back(steps(t).new_field());
      }
      T* state = history == nullptr ? out : history + iteration * model_.table.size();
      if (fusion) {
        const bool is_kept = is_last || history != nullptr;
        sweep_fused(backend_, model_, *fusion, Sweep<T>{messages, is_kept ? state : nullptr, sums});
      } else {
        sweep_in_steps({messages, state, sums});
      }
      messages.clear();
      for (std::size_t t = 0; t < sums.size(); ++t) {
        messages.push_back(mixed(t, steps(t).blur(std::move(sums[t]))));
      }
      pace(backend_, iteration);
    }
    if (history != nullptr) {
      backend_.copy(history + iterations * model_.table.size(), out,
                    model_.table.size() * sizeof(T));
    }
  }

  /// The same, but `out` gets logarithms. They come from the last scores, so none underflows.
  void run_logarithmic(index_t iterations, T* out, T* history = nullptr) const {
    if (iterations == 0) {
      start_scores(backend_, model_, out);
    } else {
      auto before = backend_.template allocate<T>(model_.table.size());
      run(iterations - 1, before.data(), history);
      score({before.data(), model_.overflow}, out);
    }
    T* const last = history == nullptr ? nullptr : history + iterations * model_.table.size();
    log_softmax(backend_, model_.table, out, last, model_.overflow);
  }

  /// Minus the energy of each label at each point, if the others have these probabilities.
  void score(const Input<T>& probabilities, T* scores) const {
    Fields messages;
    for (std::size_t t = 0; t < model_.terms.size(); ++t) {
      messages.push_back(mixed(t, steps(t).spread(probabilities)));
    }
    add_up(messages, scores);
  }

 private:
  TermSteps<AnyBackend, T> steps(std::size_t t) const {
    return {backend_, model_, *model_.terms[t]};
  }

  Field<T> mixed(std::size_t t, Field<T> blurred) const {
    return mix(backend_, model_.terms[t]->mixing, std::move(blurred));
  }

  void add_up(std::span<const Field<T>> messages, T* scores) const {
    start_scores(backend_, model_, scores);
    for (std::size_t t = 0; t < messages.size(); ++t) {
      steps(t).add_slice(messages[t], model_.terms[t]->after(), scores);
    }
  }

  void sweep_in_steps(const Sweep<T>& sweep) const {
    add_up(sweep.messages, sweep.probabilities);
    softmax(backend_, model_.table, sweep.probabilities, model_.overflow);
    for (std::size_t t = 0; t < sweep.sums.size(); ++t) {
      steps(t).splat({sweep.probabilities, model_.overflow}, model_.terms[t]->before().each,
                     sweep.sums[t]);
    }
  }

  const AnyBackend& backend_;
  const Model<T>& model_;
};

}  // namespace zono::image::crf
