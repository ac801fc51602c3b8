// From stored entries to the symmetric form.

#include <bit>
#include <cmath>
#include <iomanip>
#include <limits>
#include <utility>

#include "core/call/call.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "sparse/matrix/stored.hpp"

namespace zono::sparse {
namespace {

enum Finding : std::uint8_t { kNoMirror, kNotFinite, kBadDiagonal, kAsymmetric };

std::shared_ptr<const Structure> index_rows(const ThisBackend& backend, index_t size,
                                            Places places) {
  auto starts = backend.allocate<std::uint32_t>(size + 1);
  const auto search = [out = starts.data(), rows = places.outer.data(),
                       entries = places.outer.size()] ZONO_ANYWHERE(index_t row) {
    out[row] = lower_bound(rows, 0, entries, static_cast<std::int32_t>(row));
  };
  for_each(backend, "sparse.index_rows", size + 1, search, 16);
  return std::make_shared<const Structure>(
      Structure{std::move(starts), std::move(places.outer), std::move(places.inner)});
}

/// Each entry and its mirror image, sorted by place. Ignored ones come last.
struct Records {
  int bits;
  Array<std::uint64_t, 1> places;

  /// Twice the entry's index, plus 1 for the mirror image.
  Array<std::uint32_t, 1> sources;
};

Records sort_with_mirrors(const ThisBackend& backend, const Stored& stored, const Places& places) {
  const auto bits = static_cast<int>(std::bit_width<std::uint64_t>(stored.size));
  Records records{bits, backend.allocate<std::uint64_t>(2 * stored.entries),
                  backend.allocate<std::uint32_t>(2 * stored.entries)};
  const auto record = [=, outer = places.outer.data(), inner = places.inner.data(),
                       keys = records.places.data(), sources = records.sources.data()]
      ZONO_ANYWHERE(index_t source) {
        const index_t i = outer[source / 2];
        const index_t j = inner[source / 2];
        const index_t place = source % 2 == 0 ? i << bits | j : j << bits | i;
        keys[source] = stored.ignores(i, j) ? stored.size << bits : place;
        sources[source] = source;
      };
  for_each(backend, "sparse.mirror", 2 * stored.entries, record);
  sort(backend, records.places, 2 * bits, &records.sources);
  return records;
}

struct Merged {
  Places places;
  Array<double, 1> values;
};

/// Sums duplicates, and unites the pattern with its transpose.
Merged merge(const ThisBackend& backend, const Stored& stored, Reals values,
             const Records& records) {
  const int bits = records.bits;
  const index_t count = records.places.size();
  const std::uint64_t* keys = records.places.data();
  const auto ranks = lay_out(backend, "sparse.heads", count, [=] ZONO_ANYWHERE(index_t i) {
    return static_cast<index_t>(keys[i] >> bits) < stored.size &&
           (i == 0 || keys[i] != keys[i - 1]);
  });
  const index_t entries = total_of(backend, ranks);
  Merged merged{{backend.allocate<std::int32_t>(entries), backend.allocate<std::int32_t>(entries)},
                backend.allocate<double>(entries)};
  const auto add_up = [=, rank = ranks.data(), sources = records.sources.data(),
                       rows = merged.places.outer.data(), columns = merged.places.inner.data(),
                       sums = merged.values.data()] ZONO_ANYWHERE(index_t head) {
    if (rank[head] == rank[head + 1]) {
      return;
    }
    const auto row = static_cast<std::int32_t>(keys[head] >> bits);
    const auto column = static_cast<std::int32_t>(keys[head] & ((std::uint64_t{1} << bits) - 1));
    const bool counts_mirrors = stored.triangle != Triangle::kBoth && row != column;
    double sum = 0;
    for (index_t i = head; i < count && keys[i] == keys[head]; ++i) {
      sum += sources[i] % 2 == 0 || counts_mirrors ? values[sources[i] / 2] : 0;
    }
    rows[rank[head]] = row;
    columns[rank[head]] = column;
    sums[rank[head]] = sum;
  };
  for_each(backend, "sparse.merge", count, add_up, 4);
  return merged;
}

void find_diagonal(const ThisBackend& backend, Symmetric& matrix, Reals values, Check check) {
  const StructureView view = matrix.structure->view();
  const auto find = [=, diagonal = matrix.diagonal.data()] ZONO_ANYWHERE(index_t row) {
    const index_t middle = (index_t{view.starts[row]} + view.starts[row + 1]) / 2;
    const index_t entry = view.find(row, static_cast<std::int32_t>(row), middle);
    diagonal[row] = entry < 0 ? 0 : values[entry];
    if (diagonal[row] <= 0) {
      check.fail(row);
    }
  };
  for_each(backend, "sparse.diagonal", view.size, find, 8);
}

ZONO_INLINE index_t mirror_of(const StructureView& view, index_t entry) {
  const std::int32_t i = view.rows[entry];
  const std::int32_t j = view.columns[entry];
  // In a stencil, the mirror image is as far from its row's end as the entry is from the start.
  return view.find(j, i, index_t{view.starts[j + 1]} - 1 - (entry - view.starts[i]));
}

void average_triangles(const ThisBackend& backend, Symmetric& matrix, Reals values, double epsilon,
                       const Call<ThisBackend>& findings) {
  const StructureView view = matrix.structure->view();
  const auto average = [=, tolerance = std::sqrt(epsilon), diagonal = matrix.diagonal.data(),
                        means = matrix.values.data(), no_mirror = findings.finding(kNoMirror),
                        not_finite = findings.finding(kNotFinite),
                        asymmetric = findings.finding(kAsymmetric)] ZONO_ANYWHERE(index_t entry) {
    const index_t mirror = mirror_of(view, entry);
    if (mirror < 0) {
      no_mirror.fail(0);
      return;
    }
    const double value = values[entry];
    const double other = values[mirror];
    means[entry] = value == other ? value : value / 2 + other / 2;
    if (!std::isfinite(value)) {
      not_finite.fail(entry);
    } else if (value != other &&
               std::fabs(value - other) > tolerance * std::sqrt(diagonal[view.rows[entry]]) *
                                              std::sqrt(diagonal[view.columns[entry]])) {
      asymmetric.fail(entry);
    }
  };
  for_each(backend, "sparse.average", view.entries, average, 8);
}

/// "A[1, 0] is 2"
std::string describe(const ThisBackend& backend, const Stored& stored, const Structure& structure,
                     Reals values, index_t entry) {
  index_t i = fetch(backend, structure.rows.data() + entry);
  index_t j = fetch(backend, structure.columns.data() + entry);
  if (stored.ignores(i, j) != stored.is_transposed()) {
    std::swap(i, j);
  }
  return concatenate("A[", i, ", ", j, "] is ", std::setprecision(10),
                     values.fetch(backend, entry));
}

index_t fetch_mirror(const ThisBackend& backend, const Structure& structure, index_t entry) {
  auto mirror = backend.allocate<index_t>(1);
  for_each(backend, "sparse.mirror_of", 1,
           [=, view = structure.view(), out = mirror.data()]
           ZONO_ANYWHERE(index_t) { *out = mirror_of(view, entry); });
  return fetch(backend, mirror.data());
}

/// Takes entries that ascend. Gives nothing if one of them has no mirror image.
std::optional<Reading> read_ascending(const ThisBackend& backend, const Stored& stored,
                                      Places places, Reals values, double epsilon) {
  Reading reading;
  Symmetric& matrix = reading.matrix;
  matrix.structure = index_rows(backend, stored.size, std::move(places));
  matrix.values = backend.allocate<double>(matrix.structure->entries());
  matrix.diagonal = backend.allocate<double>(stored.size);
  const Call findings(backend);
  find_diagonal(backend, matrix, values, findings.finding(kBadDiagonal));
  average_triangles(backend, matrix, values, epsilon, findings);

  const std::optional<Failure> found = findings.first_failure();
  const auto text = [&](index_t entry) {
    return describe(backend, stored, *matrix.structure, values, entry);
  };
  if (!found) {
    return reading;
  }
  switch (found->id) {
    case kNoMirror:
      return std::nullopt;
    case kNotFinite:
      throw_invalid(text(found->index), ", but must be finite");
    case kBadDiagonal:
      reading.bad_diagonal = found->index;
      return reading;
    default:
      reading.asymmetry = concatenate("A is not symmetric: ", text(found->index), ", but ",
                                      text(fetch_mirror(backend, *matrix.structure, found->index)),
                                      "; if one triangle stands for both, name it with 'triangle'");
      return reading;
  }
}

/// Complains of an entry in the ignored triangle for which the other one has no place: the matrix
/// that was meant is then most likely another.
std::optional<std::string> find_lost_entry(const ThisBackend& backend, const Stored& stored,
                                           const Places& places, Reals values,
                                           const Symmetric& matrix, double epsilon) {
  const Call findings(backend);
  const auto look_up = [=, outer = places.outer.data(), inner = places.inner.data(),
                        view = matrix.structure->view(), diagonal = matrix.diagonal.data(),
                        tolerance = std::sqrt(epsilon),
                        lost = findings.finding()] ZONO_ANYWHERE(index_t entry) {
    const std::int32_t i = outer[entry];
    const std::int32_t j = inner[entry];
    if (stored.ignores(i, j) && view.find(i, j, entry) < 0 &&
        std::fabs(values[entry]) > tolerance * std::sqrt(diagonal[i]) * std::sqrt(diagonal[j])) {
      lost.fail(entry);
    }
  };
  for_each(backend, "sparse.lost", stored.entries, look_up, 4);
  const auto found = findings.first_failure();
  if (!found) {
    return std::nullopt;
  }
  index_t i = fetch(backend, places.outer.data() + found->index);
  index_t j = fetch(backend, places.inner.data() + found->index);
  if (stored.is_transposed()) {
    std::swap(i, j);
  }
  const bool reads_lower = stored.triangle == Triangle::kLower;
  return concatenate("A[", i, ", ", j, "] is ", values.fetch(backend, found->index), " and A[", j,
                     ", ", i, "] is not stored, but triangle ignores the former: make it \"",
                     reads_lower ? "upper" : "lower", "\" if that holds the matrix, or pass ",
                     reads_lower ? "tril" : "triu", "(A) to drop such entries");
}

}  // namespace

template <class AnyBackend>
Reading read(const AnyBackend& backend, const Stored& stored, Reals values) {
  const double epsilon = values.is_wide() ? std::numeric_limits<double>::epsilon()
                                          : std::numeric_limits<float>::epsilon();
  Places places = locate(backend, stored);
  if (places.is_ascending && stored.triangle == Triangle::kBoth) {
    if (auto reading = read_ascending(backend, stored, std::move(places), values, epsilon)) {
      return std::move(*reading);
    }
    places = locate(backend, stored);
  }
  Merged merged = merge(backend, stored, values, sort_with_mirrors(backend, stored, places));
  Reading reading =
      read_ascending(backend, stored, std::move(merged.places), merged.values.data(), epsilon)
          .value();
  if (stored.triangle != Triangle::kBoth && !reading.bad_diagonal) {
    reading.asymmetry = find_lost_entry(backend, stored, places, values, reading.matrix, epsilon);
  }
  return reading;
}

template <class AnyBackend>
void require_inside(const AnyBackend& backend, const Symmetric& matrix, const Structure& pattern) {
  const StructureView view = matrix.structure->view();
  const Call findings(backend);
  const auto look_up = [=, known = pattern.view(), values = matrix.values.data(),
                        outside = findings.finding()] ZONO_ANYWHERE(index_t entry) {
    if (known.find(view.rows[entry], view.columns[entry], entry) < 0 && values[entry] != 0) {
      outside.fail(entry);
    }
  };
  for_each(backend, "sparse.inside", view.entries, look_up, 4);
  if (const auto found = findings.first_failure()) {
    throw_invalid("A[", fetch(backend, view.rows + found->index), ", ",
                  fetch(backend, view.columns + found->index),
                  "] is not zero, but lies outside the pattern that was first factored");
  }
}

ZONO_FOR_THIS_BACKEND(read);
ZONO_FOR_THIS_BACKEND(require_inside);

}  // namespace zono::sparse
