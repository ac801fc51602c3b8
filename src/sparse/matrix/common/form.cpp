// From a pattern to the symmetric structure, and the maps that its values will follow.

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/call/call.hpp"
#include "core/parallel/select.hpp"
#include "sparse/matrix/build.hpp"
#include "sparse/matrix/stored.hpp"

namespace zono::sparse {
namespace {

/// Tells whether each entry has a mirror image.
bool find_mirrors(const ThisBackend& backend, Form& form) {
  const StructureView view = form.structure->view();
  form.mirrors = backend.allocate<std::uint32_t>(view.entries);
  const Call findings(backend);
  constexpr index_t kRun = kThisIsGpu ? 1 : 8192;
  constexpr std::uint32_t kRemembered = kThisIsGpu ? 1 : 2048;
  const auto find = [=, mirrors = form.mirrors.data(), lacking = findings.finding()]
      ZONO_ANYWHERE(index_t run) {
        // The images of a column's entries follow one another. This is where each has got to.
        std::array<std::uint32_t, kRemembered> next{};
        const index_t end = std::min((run + 1) * kRun, view.entries);
        for (index_t entry = run * kRun; entry < end; ++entry) {
          const std::int32_t i = view.rows[entry];
          const std::int32_t j = view.columns[entry];
          std::uint32_t& following = next[j % kRemembered];
          const bool is_known = following > view.starts[j] && following < view.starts[j + 1];
          // In a stencil, the image is as far from its row's end as the entry is from the start.
          const index_t opposite = index_t{view.starts[j + 1]} - 1 - (entry - view.starts[i]);
          const index_t mirror = view.find(j, i, is_known ? following : opposite);
          mirrors[entry] = mirror;
          following = mirror + 1;
          if (mirror < 0) {
            lacking.fail(0);
          }
        }
      };
  for_each(backend, "sparse.mirrors", ceil_div(view.entries, kRun), find, 4 * kRun);
  return !findings.first_failure();
}

void find_diagonal(const ThisBackend& backend, Form& form) {
  const StructureView view = form.structure->view();
  form.diagonal = backend.allocate<std::uint32_t>(view.size);
  const auto find = [=, diagonal = form.diagonal.data()] ZONO_ANYWHERE(index_t row) {
    const index_t middle = (index_t{view.starts[row]} + view.starts[row + 1]) / 2;
    const index_t entry = view.find(row, static_cast<std::int32_t>(row), middle);
    diagonal[row] = entry < 0 ? std::uint32_t{kNothing} : entry;
  };
  for_each(backend, "sparse.find_diagonal", view.size, find, 8);
}

/// Sorts each entry and its mirror image by place, and makes one entry of each place. Ignored
/// entries go to a row past the last.
void merge_with_mirrors(const ThisBackend& backend, Form& form) {
  const Convention stored = form.convention;
  const auto bits = static_cast<int>(std::bit_width<std::uint64_t>(stored.size));
  auto places = backend.allocate<std::uint64_t>(2 * stored.entries);
  form.sources = backend.allocate<std::uint32_t>(2 * stored.entries);
  const auto record = [=, outer = form.outer(), inner = form.inner(), keys = places.data(),
                       sources = form.sources.data()] ZONO_ANYWHERE(index_t source) {
    const index_t i = outer[source / 2];
    const index_t j = inner[source / 2];
    const index_t place = source % 2 == 0 ? i << bits | j : j << bits | i;
    keys[source] = stored.ignores(i, j) ? stored.size << bits : place;
    sources[source] = source;
  };
  for_each(backend, "sparse.mirror", places.size(), record);
  sort(backend, places, 2 * bits, &form.sources);
  Merged merged = merge_keys(backend, places, bits, stored.size);
  form.structure = std::make_shared<const Structure>(std::move(merged.structure));
  form.heads = std::move(merged.heads);
}

void find_unmatched(const ThisBackend& backend, Form& form) {
  const auto is_unmatched = [stored = form.convention, outer = form.outer(), inner = form.inner(),
                             view = form.structure->view()] ZONO_ANYWHERE(index_t entry) {
    return stored.ignores(outer[entry], inner[entry]) &&
           view.find(outer[entry], inner[entry], entry) < 0;
  };
  form.unmatched = select(backend, "sparse.unmatched", form.convention.entries, is_unmatched, 4);
}

Array<std::int32_t, 1> narrowed(const ThisBackend& backend, Integers indices, index_t count) {
  auto copy = backend.allocate<std::int32_t>(count);
  for_each(backend, "sparse.pointers", count, [=, out = copy.data()] ZONO_ANYWHERE(index_t i) {
    out[i] = static_cast<std::int32_t>(indices[i]);
  });
  return copy;
}

}  // namespace

template <class AnyBackend>
std::shared_ptr<const Form> form_of(const AnyBackend& backend, const Stored& stored) {
  auto form = std::make_shared<Form>();
  form->convention = static_cast<const Convention&>(stored);
  Places places = locate(backend, stored);
  form->is_direct = places.is_ascending && stored.triangle == Triangle::kBoth;
  if (form->is_direct) {
    const auto own = std::make_shared<Structure>(
        with_starts(backend, stored.size, std::move(places.outer), std::move(places.inner)));
    form->structure = own;
    form->is_direct = find_mirrors(backend, *form);
    places = form->is_direct ? Places{} : Places{std::move(own->rows), std::move(own->columns)};
  }
  if (!form->is_direct) {
    form->places = std::move(places);
    merge_with_mirrors(backend, *form);
    find_mirrors(backend, *form);
  }
  if (stored.triangle != Triangle::kBoth) {
    find_unmatched(backend, *form);
  }
  if (stored.format != Format::kCoo) {
    form->pointers = narrowed(backend, stored.outer, stored.size + 1);
  }
  find_diagonal(backend, *form);
  return form;
}

ZONO_FOR_THIS_BACKEND(form_of);

}  // namespace zono::sparse
