// The steps that follow the caller's own order of the entries.

#include "sparse/matrix/stored.hpp"

#include "core/call/call.hpp"
#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

enum Finding : std::uint8_t { kBadStart, kBadIndex, kNotAscending };

/// The entries after one search for their outer index. On a GPU, neighbours write side by side.
constexpr index_t kRunLength = kThisIsGpu ? 4 : 1024;

void check_starts(const ThisBackend& backend, const Stored& stored, Check check) {
  for_each(backend, "sparse.check_starts", stored.size + 1, [=] ZONO_ANYWHERE(index_t i) {
    const index_t start = stored.outer[i];
    const bool follows = i == 0 ? start == 0 : start >= stored.outer[i - 1];
    if (!follows || start > stored.entries || (i == stored.size && start != stored.entries)) {
      check.fail(i);
    }
  });
}

void expand_starts(const ThisBackend& backend, const Stored& stored, std::int32_t* outer) {
  const auto expand = [=] ZONO_ANYWHERE(index_t run) {
    const index_t end = std::min((run + 1) * kRunLength, stored.entries);
    index_t line = 0;
    for (index_t entry = run * kRunLength; entry < end;) {
      const auto has_ended = [&](index_t i) { return stored.outer[i + 1] <= entry; };
      if (line < stored.size && has_ended(line)) {
        ++line;
        if (line < stored.size && has_ended(line)) {
          line = partition_point(line, stored.size, has_ended);
        }
      }
      const index_t stop = line < stored.size ? std::min(stored.outer[line + 1], end) : end;
      for (; entry < stop; ++entry) {
        outer[entry] = static_cast<std::int32_t>(line);
      }
    }
  };
  for_each(backend, "sparse.expand", ceil_div(stored.entries, kRunLength), expand, kRunLength);
}

/// Copies these indices, and tells whether all are below `size`.
template <class Index>
ZONO_INLINE bool copy_in_range(const Index* indices, index_t begin, index_t end, index_t size,
                               std::int32_t* copy) {
  const auto last = static_cast<Index>(size - 1);
  Index signs = 0;
  for (index_t i = begin; i < end; ++i) {
    copy[i] = static_cast<std::int32_t>(indices[i]);
    signs |= indices[i] < 0 || indices[i] > last ? -1 : 0;
  }
  return signs == 0;
}

ZONO_INLINE bool ascend(const std::int32_t* outer, const std::int32_t* inner, index_t begin,
                        index_t end) {
  int descents = 0;
  for (index_t i = begin + 1; i < end; ++i) {
    const bool rises = inner[i] > inner[i - 1];
    descents |= static_cast<int>(outer[i] < outer[i - 1]) |
                static_cast<int>(outer[i] == outer[i - 1] && !rises);
  }
  return descents == 0;
}

void copy_indices(const ThisBackend& backend, const Stored& stored, Places& places, Check bad_index,
                  Check not_ascending) {
  const bool is_expanded = stored.format != Format::kCoo;
  const Integers outer = is_expanded ? Integers(places.outer.data()) : stored.outer;
  std::int32_t* outer_copy = places.outer.data();
  std::int32_t* inner_copy = places.inner.data();
  const auto check = [=] ZONO_ANYWHERE(index_t entry) {
    const index_t i = outer[entry];
    const index_t j = stored.inner[entry];
    if (i < 0 || i >= stored.size || j < 0 || j >= stored.size) {
      bad_index.fail(entry);
    }
    if (entry > 0) {
      const index_t before = outer[entry - 1];
      if (before > i || (before == i && stored.inner[entry - 1] >= j)) {
        not_ascending.fail(0);
      }
    }
  };
  // A run is copied and judged without a branch. Only a bad one is gone through again.
  constexpr index_t kRun = kThisIsGpu ? 1 : kRunLength;
  const auto copy_run = [=] ZONO_ANYWHERE(index_t run) {
    const index_t begin = run * kRun;
    const index_t end = std::min(begin + kRun, stored.entries);
    const auto copy = [&](Integers from, std::int32_t* to) {
      return from.visit(
          [&](const auto* indices) { return copy_in_range(indices, begin, end, stored.size, to); });
    };
    bool is_in_range = copy(stored.inner, inner_copy);
    is_in_range &= is_expanded || copy(outer, outer_copy);
    if (!ascend(outer_copy, inner_copy, begin, end)) {
      not_ascending.fail(0);
    }
    for (index_t entry = begin; entry < (is_in_range ? begin + 1 : end); ++entry) {
      check(entry);
    }
  };
  for_each(backend, "sparse.indices", ceil_div(stored.entries, kRun), copy_run, kRun);
}

void compare_indices(const ThisBackend& backend, Integers given, const std::int32_t* known,
                     index_t count, Check differs) {
  const auto compare = [=] ZONO_ANYWHERE(index_t run) {
    const index_t end = std::min((run + 1) * kRunLength, count);
    given.visit([&](const auto* indices) {
      std::remove_cvref_t<decltype(*indices)> bits = 0;
      for (index_t i = run * kRunLength; i < end; ++i) {
        bits |= indices[i] ^ known[i];
      }
      if (bits != 0) {
        differs.fail(0);
      }
    });
  };
  for_each(backend, "sparse.compare", ceil_div(count, kRunLength), compare, kRunLength / 4);
}

/// `of_symmetric(member, entry, i, j)` is the gradient of an entry that shares with its mirror.
template <class Gradient>
void pull_back(const ThisBackend& backend, const Convention& stored, const Places& places,
               const EntryGradients& gradients, const Gradient& of_symmetric, index_t cost) {
  const auto pull = [=, outer = places.outer.data(),
                     inner = places.inner.data()] ZONO_ANYWHERE(index_t member, index_t entry) {
    const index_t i = outer[entry];
    const index_t j = inner[entry];
    const bool has_failed = gradients.failed != nullptr && gradients.failed[member];
    const double share = has_failed || stored.ignores(i, j) ? 0 : of_symmetric(member, entry, i, j);
    const bool is_mirrored = stored.triangle != Triangle::kBoth && i != j;
    const index_t place = member * stored.entries + entry;
    if (!gradients.d_values.store(place, is_mirrored ? 2 * share : share)) {
      gradients.overflow.fail(place);
    }
  };
  for_each_in_batch(backend, "sparse.pull_back", gradients.members, stored.entries, pull, cost);
}

}  // namespace

template <class AnyBackend>
Places locate(const AnyBackend& backend, const Stored& stored) {
  Places places{backend.template allocate<std::int32_t>(stored.entries),
                backend.template allocate<std::int32_t>(stored.entries)};
  const Call findings(backend);
  if (stored.format != Format::kCoo) {
    check_starts(backend, stored, findings.finding(kBadStart));
    expand_starts(backend, stored, places.outer.data());
  }
  copy_indices(backend, stored, places, findings.finding(kBadIndex),
               findings.finding(kNotAscending));

  const std::optional<Failure> found = findings.first_failure();
  if (found && found->id == kBadStart) {
    throw_invalid("the index pointers of A must rise from 0 to its ", stored.entries,
                  " entries, but pointer ", found->index, " is ",
                  stored.outer.fetch(backend, found->index));
  }
  if (found && found->id == kBadIndex) {
    const index_t i = stored.format == Format::kCoo
                          ? stored.outer.fetch(backend, found->index)
                          : fetch(backend, places.outer.data() + found->index);
    const index_t j = stored.inner.fetch(backend, found->index);
    throw_invalid("entry ", found->index, " of A has the index ",
                  format_shape(stored.is_transposed() ? Shape{j, i} : Shape{i, j}),
                  ", which is out of range for the shape ",
                  format_shape(Shape{stored.size, stored.size}));
  }
  places.is_ascending = !found;
  return places;
}

template <class AnyBackend>
bool has_form(const AnyBackend& backend, const Stored& stored, const Form& form) {
  if (stored != form.convention) {
    return false;
  }
  const Call findings(backend);
  const bool is_compressed = stored.format != Format::kCoo;
  compare_indices(backend, stored.inner, form.inner(), stored.entries, findings.finding());
  compare_indices(backend, stored.outer, is_compressed ? form.pointers.data() : form.outer(),
                  is_compressed ? stored.size + 1 : stored.entries, findings.finding());
  return !findings.first_failure();
}

template <class AnyBackend>
void pull_back_solution(const AnyBackend& backend, const Convention& stored, const Places& places,
                        Reals d_b, Reals x, index_t columns, const EntryGradients& gradients) {
  const auto product = [=] ZONO_ANYWHERE(index_t member, index_t, index_t row, index_t column) {
    const index_t i = (member * stored.size + row) * columns;
    const index_t j = (member * stored.size + column) * columns;
    double sum = 0;
    for (index_t c = 0; c < columns; ++c) {
      sum -= d_b[i + c] * x[j + c] + d_b[j + c] * x[i + c];
    }
    return sum / 2;
  };
  pull_back(backend, stored, places, gradients, product, 4 * columns + 1);
}

template <class AnyBackend>
void pull_back_logdet(const AnyBackend& backend, const Convention& stored, const Places& places,
                      Reals grad, const double* inverse, const EntryGradients& gradients) {
  const auto scaled = [=] ZONO_ANYWHERE(index_t member, index_t entry, index_t, index_t) {
    return grad[member] * inverse[member * stored.entries + entry];
  };
  pull_back(backend, stored, places, gradients, scaled, 4);
}

ZONO_FOR_THIS_BACKEND(locate);
ZONO_FOR_THIS_BACKEND(has_form);
ZONO_FOR_THIS_BACKEND(pull_back_solution);
ZONO_FOR_THIS_BACKEND(pull_back_logdet);

}  // namespace zono::sparse
