// Cyclic reduction of a band. Blocks of rows alternate between leaves and separators as thick as
// the reach, and form a chain. Block t, counted from 1, goes in the round of its lowest bit b. It
// then touches the blocks t - 2^b and t + 2^b.

#include <algorithm>
#include <optional>
#include <utility>

#include "core/parallel/this_backend.hpp"
#include "sparse/ordering/supernodes.hpp"

namespace zono::sparse {

template <class AnyBackend>
std::optional<Supernodes> reduce_band(const AnyBackend& backend, const Structure& structure,
                                      index_t reach) {
  const index_t size = structure.size();
  const index_t leaf = std::max<index_t>(reach, 4);
  const index_t period = leaf + reach;
  if (reach == 0 || leaf > kMaxSmallPivots) {
    return std::nullopt;
  }
  // No order stores less than the lower triangle, and this one must stay near that.
  const index_t stored = (leaf * (leaf + 1) + reach * (reach + 1)) / 2 + 2 * reach * period;
  if (stored * size > (structure.entries() + 9 * size) * period) {
    return std::nullopt;
  }
  const index_t blocks = 2 * ((size - 1) / period) + ((size - 1) % period < leaf ? 1 : 2);
  const auto allocate = [&](index_t count) {
    return backend.template allocate<std::uint32_t>(count);
  };
  Supernodes band{{allocate(size), allocate(size), allocate(blocks)}, allocate(blocks)};
  const auto group = [=, vertices = band.grouping.vertices.data(),
                      offsets = band.grouping.offsets.data(),
                      weights = band.grouping.weights.data()] ZONO_ANYWHERE(index_t row) {
    const index_t phase = static_cast<std::uint32_t>(row) % static_cast<std::uint32_t>(period);
    vertices[row] = 2 * (static_cast<std::uint32_t>(row) / static_cast<std::uint32_t>(period)) +
                    (phase < leaf ? 0 : 1);
    offsets[row] = phase < leaf ? phase : phase - leaf;
    if (phase == leaf - 1 || phase == period - 1 || row == size - 1) {
      weights[vertices[row]] = offsets[row] + 1;
    }
  };
  for_each(backend, "sparse.blocks", size, group, 4);

  for (index_t step = 1; step <= blocks; step *= 2) {
    const index_t count = (blocks / step + 1) / 2;
    // Of the pairs of neighbours, the first block lacks its left, and the last may lack its right.
    const index_t neighbours = blocks / (2 * step) + count - 1;
    auto keys = backend.template allocate<std::uint64_t>(neighbours);
    const auto link = [=, first = band.singles, order = band.order.data(), out = keys.data()]
        ZONO_ANYWHERE(index_t i) {
          const index_t vertex = (2 * i + 1) * step - 1;
          order[first + i] = vertex;
          if (i > 0) {
            out[2 * i - 1] = border_key(first + i, vertex - step);
          }
          if (vertex + step < blocks) {
            out[2 * i] = border_key(first + i, vertex + step);
          }
        };
    for_each(backend, "sparse.halve", count, link, 4);
    band.borders.push_back(std::move(keys));
    band.singles += count;
    band.level_starts.push_back(band.singles);
  }
  return band;
}

ZONO_FOR_THIS_BACKEND(reduce_band);

}  // namespace zono::sparse
