#include "image/crf/gradient_steps.hpp"

#include <array>
#include <cmath>

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/reduce.hpp"
#include "image/crf/common/rows.hpp"

namespace zono::image::crf {

template <class AnyBackend, Real T>
void through_softmax(const AnyBackend& backend, Table table, const T* probabilities, Input<T> grad,
                     T* d_scores, T* d_logits) {
  for_each_point(backend, "crf.through_softmax", table, [=] ZONO_ANYWHERE(const RowShare& row) {
    std::array<T, 1> mean{};
    row.each([&](index_t i) {
      if (!std::isfinite(grad.data[i])) {
        grad.check.fail(i);
      }
      mean[0] += probabilities[i] * grad.data[i];
    });
    row.team.sum(mean);
    row.each([&](index_t i) {
      const T slope = probabilities[i] * (grad.data[i] - mean[0]);
      d_scores[i] = slope;
      if (d_logits != nullptr) {
        d_logits[i] += slope;
      }
    });
  });
}

template <class AnyBackend, Real T>
void through_log_softmax(const AnyBackend& backend, Table table, const T* probabilities,
                         const T* logits, Input<T> grad, T* d_scores, T* d_logits) {
  for_each_point(backend, "crf.through_log_softmax", table, [=] ZONO_ANYWHERE(const RowShare& row) {
    std::array<T, 1> total{};
    row.each([&](index_t i) {
      d_scores[i] = std::isfinite(logits[i]) ? grad.data[i] : 0;
      if (!std::isfinite(d_scores[i])) {
        grad.check.fail(i);
      }
      total[0] += d_scores[i];
    });
    row.team.sum(total);
    row.each([&](index_t i) {
      d_scores[i] -= probabilities[i] * total[0];
      if (d_logits != nullptr) {
        d_logits[i] += d_scores[i];
      }
    });
  });
}

template <class AnyBackend, Real T>
void through_logarithm(const AnyBackend& backend, Table table, const T* probabilities, T* gradient,
                       Check overflow) {
  for_each(backend, "crf.through_logarithm", table.size(), [=] ZONO_ANYWHERE(index_t i) {
    const bool is_clipped = probabilities[i] < kLeastProbability<T> || probabilities[i] > 1;
    gradient[i] = is_clipped ? 0 : gradient[i] / probabilities[i];
    if (!std::isfinite(gradient[i])) {
      overflow.fail(0);
    }
  });
}

template <class AnyBackend, Real T>
Array<T, 1> through_norms(const AnyBackend& backend, const Term<T>& term,
                          lattice::Slopes<T> slopes) {
  auto d_masses = backend.template allocate<T>(term.lattice.points);
  const lattice::CornersView<T> corners = term.lattice.sources.view();
  const auto pull_back = [=, norms = term.norms.data(), out = d_masses.data()]
      ZONO_ANYWHERE(index_t slot) {
        const index_t point = corners.tiling.point(slot);
        if (point < 0) {
          return;
        }
        const T norm = norms[point];
        T d_norm = 0;
        for (int k = 0; k < corners.per_point; ++k) {
          const index_t entry = corners.entry(slot, k);
          d_norm += corners.weights[entry] * slopes.heights[entry];
          slopes.heights[entry] *= norm;
          if (slopes.moments != nullptr) {
            slopes.moments[entry] *= norm;
          }
        }
        out[point] = -norm * norm * norm * d_norm / 2;
      };
  for_each(backend, "crf.through_norms", corners.tiling.slots(), pull_back, corners.per_point);
  return d_masses;
}

/// A message is the gain times two norms, so half of sum_i norm_i d_norm_i is the gain's gradient.
template <class AnyBackend, Real T>
void write_gain_gradient(const AnyBackend& backend, const Term<T>& term, const T* d_masses,
                         double sign, double* out) {
  sum_channels(
      backend, "crf.d_gain", term.lattice.points, term.lattice.points == 0 ? 0 : 1,
      [=, norms = term.norms.data()] ZONO_ANYWHERE(index_t point, index_t) {
        return Sums{-d_masses[point] / (double{norms[point]} * norms[point]), 0};
      },
      [=] ZONO_ANYWHERE(index_t, const Sums& sums) { *out = sign * sums[0]; }, Add());
}

template <class AnyBackend, Real T>
void add_outer_products(const AnyBackend& backend, const Field<T>& left, const Field<T>& right,
                        double factor, Array<double, 3>& parts) {
  const index_t labels = parts.extent(1);
  const index_t rows = left.rows();
  const index_t rows_a_part = ceil_div(rows, parts.extent(0));
  const auto add = [=, lefts = left.view(), rights = right.view(), out = parts.data()]
      ZONO_ANYWHERE(index_t i) {
        const index_t first = i / labels / labels * rows_a_part;
        const index_t row = i / labels % labels;
        const index_t column = i % labels;
        double sum = 0;
        for (index_t vertex = first; vertex < lesser(first + rows_a_part, rows); ++vertex) {
          sum += lefts.row(vertex)[row] * rights.row(vertex)[column];
        }
        out[i] += factor * sum;
      };
  for_each(backend, "crf.outer_products", parts.size(), add, rows_a_part);
}

template <class AnyBackend, Real T>
void sum_parts(const AnyBackend& backend, const Array<double, 3>& parts, T* out, Check overflow) {
  const index_t depth = parts.extent(0);
  const index_t area = parts.extent(1) * parts.extent(2);
  const auto add = [=, terms = parts.data()] ZONO_ANYWHERE(index_t i) {
    double sum = 0;
    for (index_t part = 0; part < depth; ++part) {
      sum += terms[part * area + i];
    }
    out[i] = static_cast<T>(sum);
    if (!std::isfinite(out[i])) {
      overflow.fail(0);
    }
  };
  for_each(backend, "crf.sum_parts", area, add, depth);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(through_softmax);
ZONO_FOR_THIS_BACKEND_AND_REALS(through_log_softmax);
ZONO_FOR_THIS_BACKEND_AND_REALS(through_logarithm);
ZONO_FOR_THIS_BACKEND_AND_REALS(through_norms);
ZONO_FOR_THIS_BACKEND_AND_REALS(write_gain_gradient);
ZONO_FOR_THIS_BACKEND_AND_REALS(add_outer_products);
ZONO_FOR_THIS_BACKEND_AND_REALS(sum_parts);

}  // namespace zono::image::crf
