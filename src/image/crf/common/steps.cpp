#include "image/crf/steps.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/math/scalars.hpp"
#include "image/crf/common/rows.hpp"

namespace zono::image::crf {

template <class AnyBackend, Real T>
Array<T, 2> read_logits(const AnyBackend& backend, Table table, Input<T> values, T sign,
                        Check all_forbidden) {
  for_each_point(backend, "crf.check_logits", table, [=] ZONO_ANYWHERE(const RowShare& row) {
    std::array<int, 1> allowed{};
    row.each([&](index_t i) {
      if (!(-sign * values.data[i] > kForbidden<T>)) {
        values.check.fail(i);
      }
      allowed[0] |= std::isfinite(values.data[i]) ? 1 : 0;
    });
    row.team.sum(allowed);
    if (allowed[0] == 0) {
      all_forbidden.fail(row.team.item());
    }
  });
  return padded_logits<T>(backend, table,
                          [=] ZONO_ANYWHERE(index_t i) { return sign * values.data[i]; });
}

template <class AnyBackend, Real T>
Array<T, 1> pair_up(const AnyBackend& backend, index_t points, Input<T> channel, Pairing pairing) {
  auto pairs = backend.template allocate<T>(2 * points);
  const auto fill = [=, out = pairs.data()] ZONO_ANYWHERE(index_t point) {
    const T value = channel.data[point];
    if (!(value >= pairing.least) || value > pairing.greatest) {
      channel.check.fail(point);
    }
    out[2 * point] = pairing.offset ? static_cast<T>(*pairing.offset) - value : 0;
    out[2 * point + 1] = value;
  };
  for_each(backend, "crf.pair_up", points, fill, 2);
  return pairs;
}

template <class AnyBackend, Real T>
void collapse_pairs(const AnyBackend& backend, const Array<T, 1>& pairs, bool subtracts, T* out) {
  const auto collapse = [=, both = pairs.data()] ZONO_ANYWHERE(index_t point) {
    out[point] = both[2 * point + 1] - (subtracts ? both[2 * point] : 0);
  };
  for_each(backend, "crf.collapse_pairs", pairs.size() / 2, collapse, 2);
}

template <class AnyBackend, Real T>
void invert_masses(const AnyBackend& backend, Array<T, 1>& masses, bool takes_root) {
  const auto invert = [=, mass = masses.data()] ZONO_ANYWHERE(index_t point) {
    mass[point] = 1 / (takes_root ? std::sqrt(mass[point]) : mass[point]);
  };
  for_each(backend, "crf.norms", masses.size(), invert);
}

template <class AnyBackend, Real T>
Mixing<T> read_mixing(const AnyBackend& backend, Input<T> costs, index_t labels, CostForm form) {
  const Table table{form == CostForm::kDiagonal ? 1 : labels, labels};
  Array<T, 2> columns(backend.context(), {table.points, table.width()});
  const auto copy = [=, out = columns.data()] ZONO_ANYWHERE(index_t i) {
    const index_t column = i / table.width();
    const index_t row = i % table.width();
    const index_t index = form == CostForm::kMatrix ? row * labels + column : column * labels + row;
    out[i] = row < labels ? costs.data[index] : 0;
    if (!std::isfinite(out[i])) {
      costs.check.fail(index);
    }
  };
  for_each(backend, "crf.costs", columns.size(), copy);
  return {std::move(columns)};
}

template <class AnyBackend, Real T>
Field<T> mix(const AnyBackend& backend, const Mixing<T>& mixing, Field<T> field) {
  if (mixing.is_identity()) {
    return field;
  }
  Field<T> mixed(backend, field.rows(), field.width(), field.planes());
  const index_t count = mixing.columns.extent(0);
  const index_t width = field.width();
  const auto multiply = [=, columns = mixing.columns.data(), from = field.view().data,
                         to = mixed.view().data] ZONO_ANYWHERE(index_t pack) {
    const index_t first = pack * kPackSize;
    const index_t label = first % width;
    Labels<T> sum{};
    if (count == 1) {
      each<kPackSize>([&](int i) { sum.lanes[i] = columns[label + i] * from[first + i]; });
    } else {
      for (index_t column = 0; column < count; ++column) {
        sum.add(from[first - label + column], Labels<T>::load(columns + column * width + label));
      }
    }
    sum.store(to + first);
  };
  for_each(backend, "crf.mix", field.size() / kPackSize, multiply, count * kPackSize);
  return mixed;
}

template <class AnyBackend, Real T>
void start_scores(const AnyBackend& backend, const Model<T>& model, T* scores) {
  const auto copy = [=, logits = model.logits, padding = model.table.width() - model.table.labels]
      ZONO_ANYWHERE(const RowShare& row) {
        row.each([&](index_t i) { scores[i] = logits[i + row.team.item() * padding]; });
      };
  for_each_point(backend, "crf.start_scores", model.table, copy);
}

template <class AnyBackend, Real T>
void add_rows(const AnyBackend& backend, Table table, const T* rows, Factors<T> factors, T* sums) {
  for_each_point(backend, "crf.add_rows", table, [=] ZONO_ANYWHERE(const RowShare& row) {
    const T factor = factors[row.team.item()];
    row.each([&](index_t i) { sums[i] += factor * rows[i]; });
  });
}

template <class AnyBackend, Real T>
void softmax(const AnyBackend& backend, Table table, T* scores, Check overflow) {
  for_each_point(backend, "crf.softmax", table, [=] ZONO_ANYWHERE(const RowShare& row) {
    T best = kForbidden<T>;
    row.each([&](index_t i) { best = greater(best, scores[i]); });
    best = row.team.greatest(best);
    std::array<double, 1> total{};
    row.each([&](index_t i) {
      scores[i] = std::exp(scores[i] - best);
      total[0] += scores[i];
    });
    row.team.sum(total);
    if (!std::isfinite(total[0])) {
      overflow.fail(0);
    }
    const auto share = static_cast<T>(1 / total[0]);
    row.each([&](index_t i) { scores[i] *= share; });
  });
}

template <class AnyBackend, Real T>
void log_softmax(const AnyBackend& backend, Table table, T* scores, T* probabilities,
                 Check overflow) {
  for_each_point(backend, "crf.log_softmax", table, [=] ZONO_ANYWHERE(const RowShare& row) {
    T best = kForbidden<T>;
    row.each([&](index_t i) { best = greater(best, scores[i]); });
    best = row.team.greatest(best);
    std::array<double, 1> total{};
    row.each([&](index_t i) { total[0] += std::exp(scores[i] - best); });
    row.team.sum(total);
    if (!std::isfinite(total[0])) {
      overflow.fail(0);
    }
    const auto excess = static_cast<T>(std::log(total[0]));
    row.each([&](index_t i) {
      scores[i] = scores[i] - best - excess;
      if (probabilities != nullptr) {
        probabilities[i] = std::exp(scores[i]);
      }
    });
  });
}

template <class AnyBackend, Real T>
double free_energy(const AnyBackend& backend, Table table, Input<T> probabilities,
                   const T* scores) {
  const auto term = [=] ZONO_ANYWHERE(index_t i, int /*column*/) {
    const double probability = probabilities.data[i];
    if (!std::isfinite(probability)) {
      probabilities.check.fail(i);
    }
    // A forbidden label has no probability, and an infinite energy.
    const double surprise = std::log(std::fmax(probability, 1e-20)) - scores[i];
    return Sums{probability == 0 ? 0 : probability * surprise, 0};
  };
  auto total = backend.template allocate<double>(1);
  ColumnSums sums(backend, table.size(), 1);
  sum_columns(backend, "crf.free_energy", sums, term,
              [out = total.data()]
              ZONO_ANYWHERE(int /*column*/, const Sums& sum) { *out = sum[0]; });
  return fetch(backend, total.data());
}

ZONO_FOR_THIS_BACKEND_AND_REALS(read_logits);
ZONO_FOR_THIS_BACKEND_AND_REALS(pair_up);
ZONO_FOR_THIS_BACKEND_AND_REALS(collapse_pairs);
ZONO_FOR_THIS_BACKEND_AND_REALS(invert_masses);
ZONO_FOR_THIS_BACKEND_AND_REALS(read_mixing);
ZONO_FOR_THIS_BACKEND_AND_REALS(mix);
ZONO_FOR_THIS_BACKEND_AND_REALS(start_scores);
ZONO_FOR_THIS_BACKEND_AND_REALS(add_rows);
ZONO_FOR_THIS_BACKEND_AND_REALS(softmax);
ZONO_FOR_THIS_BACKEND_AND_REALS(log_softmax);
ZONO_FOR_THIS_BACKEND_AND_REALS(free_energy);

}  // namespace zono::image::crf
