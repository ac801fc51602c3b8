#pragma once

// The search for the k nearest rows.

#include <limits>

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "se3/catalogue.hpp"

namespace zono::se3 {

template <Real T>
constexpr T kFar = std::numeric_limits<T>::infinity();

/// Keeps the rows in the outputs themselves: as a list, and once that is full as a heap.
template <Real T>
struct Nearest {
  Team team;
  so3::Run<T> out;
  index_t k;
  index_t count = 0;
  Found<T> farthest{kFar<T>, ~0U};

  ZONO_INLINE T bound() const { return farthest.distance; }
  ZONO_INLINE bool wants(const Found<T>& found) const { return found < farthest; }

  /// Whether `holds` is cheap.
  ZONO_INLINE bool is_short() const { return k <= 256; }

  ZONO_INLINE bool holds(std::uint32_t number) const {
    bool is_held = false;
    for (index_t i = 0; i < count; ++i) {
      is_held |= out.indices[i] == number;
    }
    return is_held;
  }

  ZONO_INLINE void add(const Found<T>& found) {
    team.once([&] {
      if (count == k) {
        out.sink(0, {found.distance, found.number}, k);
      } else if (out.set(count, {found.distance, found.number}); count + 1 == k) {
        out.make_heap(k);
      }
    });
    if (count = lesser(count + 1, k); count == k) {
      farthest = {out.distances[0], static_cast<std::uint32_t>(out.indices[0])};
    }
  }
};

template <Real T>
struct AnswerNearest {
  Catalogue<T> catalogue;
  Poses queries;
  index_t k;
  so3::Run<T> out;
  const std::uint32_t* order;

  ZONO_INLINE void operator()(const Team& team) const {
    const index_t i = order == nullptr ? team.item() : order[team.item()];
    const ReadPose query = queries.read<T>(i);
    Nearest<T> nearest{team, out.from(i * k), k};
    if (!query.is_bad) {
      catalogue.collect(team, catalogue.enter(query), nearest);
    }
    for (index_t missing = nearest.count + team.rank(); missing < k; missing += team.size()) {
      nearest.out.set(missing, {query.is_bad ? kNan<T> : kFar<T>, catalogue.size});
    }
    team.once([&] { nearest.out.sort_unless_long(nearest.count); });
  }
};

/// `cost` is that of one query.
template <Real T>
void answer_all(const CpuBackend& cpu, const AnswerNearest<T>& answer, index_t count, index_t cost);
template <Real T>
void answer_all(const CudaBackend& gpu, const AnswerNearest<T>& answer, index_t count,
                index_t cost);

}  // namespace zono::se3
