// From sweeps to results and gradients. With the terms k_ij, the masses m_i = sum_j k_ij and
// out_i = sum_j k_ij v_j / m_i, a loss whose gradient is g changes by
//
//     sum_ij k_ij (G_i . dv_j + a_ij d log k_ij),   G_i = g_i / m_i,   a_ij = G_i . (v_j - out_i).
//
// A reader's channels are (G_i, -G_i . out_i) and a source's (v_j, 1), so a_ij is their dot
// product.

#include <cmath>

#include "core/parallel/reduce.hpp"
#include "lattice/exact/planes.hpp"

namespace zono::lattice::exact {
namespace {

/// The readers' sums, of which the last is the mass.
template <Real T>
struct ReaderSums {
  const double* sums;
  const T* levels;
  index_t stride;
  index_t channels;
  bool normalize;

  ZONO_INLINE double at(index_t channel, index_t place) const {
    return sums[channel * stride + place];
  }

  ZONO_INLINE bool is_reached(index_t place) const { return levels[place] > kLeftOut<T>; }

  /// From a sum to a result.
  ZONO_INLINE double factor(index_t place) const {
    return normalize ? 1 / at(channels, place) : std::exp2(-double{levels[place]});
  }
};

/// Without queries or weights, a point's own term is the greatest.
template <Real T>
void level_readers(const ThisBackend& backend, const Filter<T>& filter, Sides<T>& sides,
                   const Neighbourhood<T>& neighbourhood) {
  if (!filter.queries && !filter.weights) {
    return;
  }
  const Array<double, 1> peaks = neighbourhood.run(
      {Task::kPeaks, sides.readers.side(), sides.sources.side(), filter.dimension});
  const auto level = [peak = peaks.data(), levels = sides.readers.levels.data()]
      ZONO_ANYWHERE(index_t place) {
        const bool is_reached = levels[place] == 0 && peak[place] > kLeftOut<double>;
        levels[place] = is_reached ? static_cast<T>(-peak[place]) : kLeftOut<T>;
      };
  for_each(backend, "exact.levels", sides.readers.places, level);
}

template <Real T>
ZONO_INLINE void write_finite(T& cell, double value, const Check& overflow) {
  cell = static_cast<T>(value);
  if (!std::isfinite(cell)) {
    overflow.fail(0);
  }
}

template <Real T>
void write_results(const ThisBackend& backend, const Filter<T>& filter, const Planes<T>& readers,
                   const ReaderSums<T>& sums, T* out) {
  const T* kept = filter.weights ? filter.values.data : nullptr;
  const auto write = [=, rows = readers.rows, chosen = filter.readers, overflow = filter.overflow]
      ZONO_ANYWHERE(index_t place) {
        const index_t row = rows[place];
        if (row < 0 || !chosen.has(row)) {
          return;
        }
        const double factor = sums.factor(place);
        for (index_t channel = 0; channel < sums.channels; ++channel) {
          const index_t i = row * sums.channels + channel;
          if (sums.is_reached(place)) {
            write_finite(out[i], factor * sums.at(channel, place), overflow);
          } else {
            out[i] = kept == nullptr ? 0 : kept[i];
          }
        }
      };
  for_each(backend, "exact.results", readers.places, write, sums.channels + 1);
}

/// Gives the readers their channels. One that has kept its value passes its gradient on as it is.
template <Real T>
void spread_gradient(const ThisBackend& backend, const Filter<T>& filter, Planes<T>& readers,
                     const ReaderSums<T>& sums, const Pullback<T>& pullback) {
  readers.channels = {backend.context(), {sums.channels + 1, readers.stride}};
  T* d_kept = filter.weights ? pullback.d_values : nullptr;
  const auto fill = [=, rows = readers.rows, places = readers.places, chosen = filter.readers,
                     grad = pullback.grad, out = readers.channels.data()]
      ZONO_ANYWHERE(index_t place) {
        const index_t row = place < places ? rows[place] : -1;
        const bool is_reached = sums.is_reached(place);
        const double factor = is_reached ? sums.factor(place) : 0;
        double dot = 0;
        for (index_t channel = 0; channel < sums.channels; ++channel) {
          const index_t i = row * sums.channels + channel;
          const T given = is_reached ? grad.data[i] : 0;
          if (!std::isfinite(given)) {
            grad.check.fail(i);
          }
          const auto share = static_cast<T>(factor * given);
          out[channel * sums.stride + place] = share;
          dot += is_reached && sums.normalize ? share * (factor * sums.at(channel, place)) : 0;
          if (!is_reached && row >= 0 && d_kept != nullptr && chosen.has(row)) {
            d_kept[i] += grad.data[i];
          }
        }
        out[sums.channels * sums.stride + place] = static_cast<T>(-dot);
      };
  for_each(backend, "exact.gradient", readers.stride, fill, 2 * sums.channels + 1);
}

/// Adds `count` planes, each times its scale if there are such, to the rows of `out`.
template <Real T>
void add_to_rows(const ThisBackend& backend, const Planes<T>& side, const double* planes,
                 index_t count, const T* scales, T* out, Check overflow) {
  const auto add = [=, rows = side.rows, levels = side.levels.data(), stride = side.stride]
      ZONO_ANYWHERE(index_t place) {
        for (index_t plane = 0; plane < count && levels[place] > kLeftOut<T>; ++plane) {
          T& cell = out[rows[place] * count + plane];
          const double scale = scales == nullptr ? 1 : scales[plane];
          write_finite(cell, cell + scale * planes[plane * stride + place], overflow);
        }
      };
  for_each(backend, "exact.add_rows", out == nullptr ? 0 : side.places, add, 2 * count + 1);
}

/// sum_i k_ij a_ij is the gradient of log w_j.
template <Real T>
void add_weight_gradient(const ThisBackend& backend, const Filter<T>& filter,
                         const Planes<T>& sources, const double* sums, T* d_weights) {
  const auto add = [=, side = sources.side(), rows = sources.rows, channels = filter.channels,
                    weights = filter.weights->data, overflow = filter.overflow]
      ZONO_ANYWHERE(index_t place) {
        if (side.levels[place] > kLeftOut<T>) {
          double dot = 0;
          for (index_t i = place; i <= place + channels * side.stride; i += side.stride) {
            dot += side.channels[i] * sums[i];
          }
          const index_t row = rows[place];
          write_finite(d_weights[row], d_weights[row] + dot / weights[row], overflow);
        }
      };
  for_each(backend, "exact.d_weights", sources.places, add, 2 * filter.channels + 1);
}

template <Real T>
void pull_back_to_readers(const ThisBackend& backend, const Filter<T>& filter,
                          const Sides<T>& sides, const Neighbourhood<T>& neighbourhood,
                          const Pullback<T>& pullback) {
  T* const d_readers = filter.queries ? pullback.d_queries : pullback.d_positions;
  double* const d_log_sigmas = pullback.d_log_sigmas;
  if (d_readers == nullptr && d_log_sigmas == nullptr) {
    return;
  }
  const int dimension = filter.dimension;
  const int squares = d_log_sigmas == nullptr ? 0 : neighbourhood.window_axes + dimension;
  const Array<double, 1> found = neighbourhood.run({.task = Task::kSlopes,
                                                    .own = sides.readers.side(),
                                                    .other = sides.sources.side(),
                                                    .dimension = dimension,
                                                    .channels = filter.channels + 1,
                                                    .slopes = dimension,
                                                    .squares = squares});
  add_to_rows(backend, sides.readers, found.data(), dimension, neighbourhood.scales, d_readers,
              filter.overflow);
  const index_t stride = sides.readers.stride;
  sum_channels(
      backend, "exact.d_sigmas", sides.readers.places, squares,
      [=, planes = found.data()] ZONO_ANYWHERE(index_t place, index_t axis) {
        return Sums{planes[(dimension + axis) * stride + place], 0};
      },
      [=] ZONO_ANYWHERE(index_t axis, const Sums& sums) { d_log_sigmas[axis] += sums[0]; }, Add());
}

template <Real T>
void pull_back_to_sources(const ThisBackend& backend, const Filter<T>& filter,
                          const Sides<T>& sides, const Neighbourhood<T>& neighbourhood,
                          const Pullback<T>& pullback) {
  const index_t for_values = pullback.d_values != nullptr ? filter.channels : 0;
  const index_t sums = pullback.d_weights != nullptr ? filter.channels + 1 : for_values;
  const int slopes = pullback.d_positions != nullptr ? filter.dimension : 0;
  if (sums + slopes == 0) {
    return;
  }
  const Planes<T>& sources = sides.sources;
  const Array<double, 1> found =
      neighbourhood.run({.task = slopes > 0 ? Task::kSlopes : Task::kSums,
                         .own = sources.side(),
                         .other = sides.readers.side(),
                         .dimension = filter.dimension,
                         .channels = filter.channels + 1,
                         .is_transposed = true,
                         .sums = sums,
                         .slopes = slopes});
  add_to_rows<T>(backend, sources, found.data(), filter.channels, nullptr, pullback.d_values,
                 filter.overflow);
  add_to_rows(backend, sources, found.data() + sums * sources.stride, slopes, neighbourhood.scales,
              pullback.d_positions, filter.overflow);
  if (pullback.d_weights != nullptr) {
    add_weight_gradient(backend, filter, sources, found.data(), pullback.d_weights);
  }
}

}  // namespace

template <class AnyBackend, Real T>
void reach(const AnyBackend& backend, const Goal<T>& goal, const Filter<T>& filter, Sides<T>& sides,
           const Neighbourhood<T>& neighbourhood) {
  level_readers(backend, filter, sides, neighbourhood);
  Array<double, 1> found;
  if (!goal.pullback || filter.normalize) {
    found = neighbourhood.run({.task = Task::kSums,
                               .own = sides.readers.side(),
                               .other = sides.sources.side(),
                               .dimension = filter.dimension,
                               .channels = filter.channels + 1,
                               .sums = filter.channels + (filter.normalize ? 1 : 0)});
  }
  const ReaderSums<T> sums{found.data(), sides.readers.levels.data(), sides.readers.stride,
                           filter.channels, filter.normalize};
  if (!goal.pullback) {
    write_results(backend, filter, sides.readers, sums, goal.out);
    return;
  }
  spread_gradient(backend, filter, sides.readers, sums, *goal.pullback);
  found = {};
  pull_back_to_readers(backend, filter, sides, neighbourhood, *goal.pullback);
  pull_back_to_sources(backend, filter, sides, neighbourhood, *goal.pullback);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(reach);

}  // namespace zono::lattice::exact
