// From stored values to a symmetric matrix, and back.

#include <bit>
#include <cmath>
#include <iomanip>
#include <limits>
#include <utility>

#include "core/call/call.hpp"
#include "core/parallel/select.hpp"
#include "core/runtime/text.hpp"
#include "sparse/loops.hpp"
#include "sparse/matrix/stored.hpp"

namespace zono::sparse {
namespace {

enum ValueFinding : std::uint8_t { kNotFinite, kAsymmetric, kLost };

/// Whether a difference between triangles is more than rounding. A zero on the diagonal is a
/// failure of its own.
ZONO_INLINE bool exceeds(double difference, double tolerance, double first, double second) {
  return first != 0 && second != 0 &&
         std::fabs(difference) >
             tolerance * std::sqrt(std::fabs(first)) * std::sqrt(std::fabs(second));
}

/// Gives each of the structure's entries the sum of what is stored for it.
Array<double, 1> sum_duplicates(const ThisBackend& backend, const Form& form, Reals values,
                                index_t members) {
  const StructureView view = form.structure->view();
  auto sums = backend.allocate<double>(members * view.entries);
  const auto add_up = [=, stored = form.convention, heads = form.heads.data(),
                       sources = form.sources.data(), out = sums.data()]
      ZONO_ANYWHERE(index_t member, index_t entry) {
        const bool counts_mirrors =
            stored.triangle != Triangle::kBoth && view.rows[entry] != view.columns[entry];
        double sum = 0;
        for (index_t i = heads[entry]; i < heads[entry + 1]; ++i) {
          const bool counts = sources[i] % 2 == 0 || counts_mirrors;
          sum += counts ? values[member * stored.entries + sources[i] / 2] : 0;
        }
        out[member * view.entries + entry] = sum;
      };
  for_each_in_batch(backend, "sparse.merge", members, view.entries, add_up, 4);
  return sums;
}

void gather_diagonal(const ThisBackend& backend, const Form& form, Reals values, Symmetric& matrix,
                     Check negative, Check zero) {
  const auto gather = [=, view = form.structure->view(), entries = form.diagonal.data(),
                       diagonal = matrix.diagonal.data()]
      ZONO_ANYWHERE(index_t member, index_t row) {
        const auto value_of = [&](index_t i) {
          return entries[i] == kNothing ? 0 : values[member * view.entries + entries[i]];
        };
        const double value = diagonal[member * view.size + row] = value_of(row);
        // A quasi-definite matrix has runs of negative entries, whose reports would queue up.
        if (value == 0 || (value < 0 && (row == 0 || !(value_of(row - 1) < 0)))) {
          (value == 0 ? zero : negative).fail(member * view.size + row);
        }
      };
  for_each_in_batch(backend, "sparse.diagonal", matrix.members(), matrix.size(), gather, 4);
}

/// Copies these entries, and tells whether all are finite and equal to their mirrors.
template <class Value>
ZONO_INLINE bool copy_symmetric(const Value* values, const std::uint32_t* mirrors, index_t begin,
                                index_t end, double* copy) {
  std::uint64_t differences = 0;
  for (index_t entry = begin; entry < end; ++entry) {
    copy[entry] = values[entry];
    differences |= std::bit_cast<std::uint64_t>(copy[entry] - values[mirrors[entry]]);
  }
  return differences == 0;
}

void average_triangles(const ThisBackend& backend, const Form& form, Reals values, double tolerance,
                       Symmetric& matrix, const Call<ThisBackend>& findings) {
  const StructureView view = form.structure->view();
  const auto average = [=, mirrors = form.mirrors.data(), diagonals = matrix.diagonal.data(),
                        means = matrix.values.data(), not_finite = findings.finding(kNotFinite),
                        asymmetric = findings.finding(kAsymmetric)]
      ZONO_ANYWHERE(index_t member, index_t entry) {
        const index_t first = member * view.entries;
        const double value = values[first + entry];
        const double other = values[first + mirrors[entry]];
        if (value - other == 0) {
          means[first + entry] = value;
          return;
        }
        means[first + entry] = value / 2 + other / 2;
        const double* diagonal = diagonals + member * view.size;
        if (!std::isfinite(value)) {
          not_finite.fail(first + entry);
        } else if (exceeds(value - other, tolerance, diagonal[view.rows[entry]],
                           diagonal[view.columns[entry]])) {
          asymmetric.fail(first + entry);
        }
      };
  // The host first copies a run without a branch, which is enough if it is exactly symmetric.
  constexpr index_t kRun = kThisIsGpu ? 1 : 512;
  const auto take_run = [=, mirrors = form.mirrors.data(), means = matrix.values.data()]
      ZONO_ANYWHERE(index_t member, index_t run) {
        const index_t first = member * view.entries;
        const index_t end = std::min((run + 1) * kRun, view.entries);
        const bool is_done = !kIsOnGpu && values.visit([&](const auto* all) {
          return copy_symmetric(all + first, mirrors, run * kRun, end, means + first);
        });
        for (index_t entry = run * kRun; entry < end && !is_done; ++entry) {
          average(member, entry);
        }
      };
  for_each_in_batch(backend, "sparse.average", matrix.members(), ceil_div(view.entries, kRun),
                    take_run, 4 * kRun);
}

/// With an ignored entry for which the other triangle has no place, the matrix that was meant is
/// most likely another.
void check_unmatched(const ThisBackend& backend, const Form& form, Reals values, double tolerance,
                     const Symmetric& matrix, Check lost) {
  const auto weigh = [=, stored = form.convention, unmatched = form.unmatched.data(),
                      outer = form.outer(), inner = form.inner(),
                      diagonals = matrix.diagonal.data()] ZONO_ANYWHERE(index_t member, index_t i) {
    const index_t entry = unmatched[i];
    const double* diagonal = diagonals + member * stored.size;
    if (exceeds(values[member * stored.entries + entry], tolerance, diagonal[outer[entry]],
                diagonal[inner[entry]])) {
      lost.fail(member * stored.entries + entry);
    }
  };
  for_each_in_batch(backend, "sparse.lost", matrix.members(), form.unmatched.size(), weigh, 4);
}

/// Words the faults of one reading.
struct Messages {
  const ThisBackend& backend;
  const Form& form;
  const Symmetric& matrix;

  /// "A[1, 0]", after the member's own indices.
  std::string name(index_t member, index_t i, index_t j) const {
    return concatenate("A[", format_indices(joined(matrix.index_of(member), {i, j})), "]");
  }

  /// "A[1, 0] is 2", for an entry of the structure.
  std::string entry(Reals values, index_t member, index_t index) const {
    index_t i = fetch(backend, form.structure->rows.data() + index);
    index_t j = fetch(backend, form.structure->columns.data() + index);
    if (form.convention.ignores(i, j) != form.convention.is_transposed()) {
      std::swap(i, j);
    }
    return concatenate(name(member, i, j), " is ", std::setprecision(10),
                       values.fetch(backend, member * form.structure->entries() + index));
  }

  Reading::Fault asymmetry(Reals values, index_t place) const {
    const auto [member, index] = std::div(place, form.structure->entries());
    return {member, concatenate("A is not symmetric: ", entry(values, member, index), ", but ",
                                entry(values, member, fetch(backend, form.mirrors.data() + index)),
                                "; if one triangle stands for both, name it with 'triangle'")};
  }

  Reading::Fault loss(Reals values, index_t place) const {
    const auto [member, index] = std::div(place, form.convention.entries);
    index_t i = fetch(backend, form.outer() + index);
    index_t j = fetch(backend, form.inner() + index);
    if (form.convention.is_transposed()) {
      std::swap(i, j);
    }
    const bool reads_lower = form.convention.triangle == Triangle::kLower;
    return {member,
            concatenate(name(member, i, j), " is ", values.fetch(backend, place), " and ",
                        name(member, j, i),
                        " is not stored, but triangle ignores the former: make it \"",
                        reads_lower ? "upper" : "lower", "\" if that holds the matrix, or pass ",
                        reads_lower ? "tril" : "triu", "(A) to drop such entries")};
  }
};

Symmetric allocate_matrix(const ThisBackend& backend, std::shared_ptr<const Structure> structure,
                          const Shape& batch) {
  const index_t members = product(batch);
  auto values = backend.allocate<double>(product({members, structure->entries()}));
  auto diagonal = backend.allocate<double>(product({members, structure->size()}));
  return {std::move(structure), std::move(values), std::move(diagonal), batch};
}

}  // namespace

template <class AnyBackend>
Reading read(const AnyBackend& backend, std::shared_ptr<const Form> form, Reals values,
             const Shape& batch) {
  const double tolerance = std::sqrt(values.is_wide() ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon());
  const auto matrix = std::make_shared<Symmetric>(allocate_matrix(backend, form->structure, batch));
  const Array<double, 1> sums =
      form->is_direct ? Array<double, 1>() : sum_duplicates(backend, *form, values, product(batch));
  const Reals of_structure = form->is_direct ? values : Reals(sums.data());
  const Call negatives(backend);
  const Call zeros(backend);
  const Call findings(backend);
  gather_diagonal(backend, *form, of_structure, *matrix, negatives.finding(), zeros.finding());
  average_triangles(backend, *form, of_structure, tolerance, *matrix, findings);
  check_unmatched(backend, *form, values, tolerance, *matrix, findings.finding(kLost));

  Reading reading{std::move(form), matrix};
  if (const auto found = findings.first_failure()) {
    const Messages messages{backend, *reading.form, *matrix};
    if (found->id == kNotFinite) {
      const auto [member, entry] = std::div(found->index, matrix->structure->entries());
      throw InvalidMatrixError(messages.entry(of_structure, member, entry) + ", but must be finite",
                               matrix->index_of(member));
    }
    reading.asymmetry = found->id == kLost ? messages.loss(values, found->index)
                                           : messages.asymmetry(of_structure, found->index);
  }
  if (const auto found = zeros.first_failure()) {
    reading.first_not_positive = reading.first_zero = found->index;
  }
  if (const auto found = negatives.first_failure()) {
    reading.first_not_positive = std::min(found->index, reading.first_zero.value_or(found->index));
  }
  return reading;
}

template <class AnyBackend>
Symmetric moved_to(const AnyBackend& backend, const Symmetric& matrix,
                   std::shared_ptr<const Structure> structure) {
  Symmetric moved = allocate_matrix(backend, std::move(structure), matrix.batch);
  backend.zero(moved.values.data(), moved.values.size() * sizeof(double));
  backend.copy(matrix.diagonal.data(), moved.diagonal.data(),
               moved.diagonal.size() * sizeof(double));
  const StructureView from = matrix.structure->view();
  const Call findings(backend);
  const auto move = [=, to = moved.structure->view(), values = matrix.values.data(),
                     out = moved.values.data(), outside = findings.finding()]
      ZONO_ANYWHERE(index_t member, index_t entry) {
        const index_t place = to.find(from.rows[entry], from.columns[entry], entry);
        const double value = values[member * from.entries + entry];
        if (place >= 0) {
          out[member * to.entries + place] = value;
        } else if (value != 0) {
          outside.fail(member * from.entries + entry);
        }
      };
  for_each_in_batch(backend, "sparse.move", matrix.members(), from.entries, move, 4);
  if (const auto found = findings.first_failure()) {
    const auto [member, entry] = std::div(found->index, from.entries);
    const Shape place = {fetch(backend, from.rows + entry), fetch(backend, from.columns + entry)};
    throw InvalidMatrixError(
        concatenate("A[", format_indices(joined(matrix.index_of(member), place)),
                    "] is not zero, but lies outside the pattern that was analysed"),
        matrix.index_of(member));
  }
  return moved;
}

template <class AnyBackend>
Entries lower_triangle(const AnyBackend& backend, const Symmetric& matrix) {
  const StructureView view = matrix.structure->view();
  const auto is_lower = [=] ZONO_ANYWHERE(index_t i) { return view.columns[i] <= view.rows[i]; };
  const auto chosen = select(backend, "sparse.lower", view.entries, is_lower);
  const index_t count = chosen.size();
  Entries lower{backend.template allocate<std::int32_t>(count),
                backend.template allocate<std::int32_t>(count),
                backend.template allocate<double>(matrix.members() * count)};
  const auto copy = [=, entries = chosen.data(), members = matrix.members(),
                     values = matrix.values.data(), rows = lower.outer.data(),
                     columns = lower.inner.data(), out = lower.values.data()]
      ZONO_ANYWHERE(index_t i) {
        rows[i] = view.rows[entries[i]];
        columns[i] = view.columns[entries[i]];
        for (index_t member = 0; member < members; ++member) {
          out[member * count + i] = values[member * view.entries + entries[i]];
        }
      };
  for_each(backend, "sparse.copy_lower", count, copy, 2 + matrix.members());
  return lower;
}

ZONO_FOR_THIS_BACKEND(read);
ZONO_FOR_THIS_BACKEND(moved_to);
ZONO_FOR_THIS_BACKEND(lower_triangle);

}  // namespace zono::sparse
