#pragma once

// The gradients of a symmetric term's features, sigmas and weight.

#include "image/crf/gradient_steps.hpp"
#include "lattice/filter.hpp"

namespace zono::image::crf {

/// Where the gradients of one term go; null where they are not wanted.
template <Real T>
struct TermGradients {
  const lattice::Points<T>* points;
  T* d_features = nullptr;
  double* d_log_sigmas = nullptr;  ///< Added to, for each axis.
  double* d_weight = nullptr;
};

/// How the loss changes as the points of one term move, summed over the iterations.
template <class AnyBackend, Real T>
class TermSlopes {
 public:
  TermSlopes(const AnyBackend& backend, const Term<T>& term, const TermGradients<T>& wanted)
      : backend_(backend), term_(term), wanted_(wanted) {
    const lattice::Corners<T>& corners = term.lattice.sources;
    if (are_wanted()) {
      heights_ = zeros<T>(backend, corners.entries());
    }
    if (has_moments()) {
      moments_ = zeros<T>(backend, corners.entries());
      moment_weights_ =
          weigh_moments(backend, term.lattice.graph.geometry, *wanted.points, corners);
    }
  }

  bool are_wanted() const {
    return wanted_.d_features != nullptr || wanted_.d_weight != nullptr || has_moments();
  }

  /// With the moments too, if the sigmas need them.
  Field<T> splatted(const lattice::Signal<T>& signal, index_t width) const {
    const lattice::Corners<T>& corners = term_.lattice.sources;
    Field<T> sums(backend_, term_.lattice.graph.rows(), width,
                  has_moments() ? corners.per_point : 1);
    lattice::splat(backend_, corners, signal, moment_weights_.data(), sums);
    return sums;
  }

  /// Dots each point's signal with the field at its corners.
  void add(const Field<T>& field, const lattice::Signal<T>& signal) {
    const lattice::Role<T> role{term_.lattice.sources.view(), field.view(), signal,
                                signal.has_extra ? 0 : -1};
    lattice::measure_slopes(backend_, role, {}, slopes());
  }

  void finish(Check overflow) {
    if (!are_wanted()) {
      return;
    }
    const Array<T, 1> d_masses = through_norms(backend_, term_, slopes());
    if (wanted_.d_weight != nullptr) {
      write_gain_gradient(backend_, term_, d_masses.data(), term_.mixing.is_identity() ? 1 : -1,
                          wanted_.d_weight);
    }
    if (wanted_.d_features != nullptr || has_moments()) {
      add_through_masses({.rows = {d_masses.data(), overflow}, .channels = 1});
    }
    const lattice::Geometry& geometry = term_.lattice.graph.geometry;
    if (wanted_.d_features != nullptr) {
      position_gradient(backend_, geometry, *wanted_.points, term_.lattice.sources,
                        {.heights = heights_.data()},
                        {wanted_.d_features, false, term_.gain, overflow});
    }
    if (has_moments()) {
      add_sigma_gradient(backend_, geometry, *wanted_.points, term_.lattice.sources, slopes(),
                         term_.gain, wanted_.d_log_sigmas);
    }
  }

 private:
  bool has_moments() const { return wanted_.d_log_sigmas != nullptr; }
  lattice::Slopes<T> slopes() { return {heights_.data(), moments_.data(), true}; }

  /// The norms move with the points too.
  void add_through_masses(const lattice::Signal<T>& grad) {
    const lattice::Signal<T> ones{.rows = {}, .has_extra = true};
    const auto spread = [&](const lattice::Signal<T>& signal, lattice::Order order) {
      return blur_along_all_axes(backend_, term_.lattice.graph, splatted(signal, signal.width()),
                                 order);
    };
    add(spread(ones, lattice::Order::kForward), grad);
    add(spread(grad, lattice::Order::kTransposed), ones);
  }

  const AnyBackend& backend_;
  const Term<T>& term_;
  TermGradients<T> wanted_;
  Array<T, 1> heights_;
  Array<T, 1> moments_;
  Array<T, 1> moment_weights_;
};

}  // namespace zono::image::crf
