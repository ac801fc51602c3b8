#pragma once

// How a thread of the GPU solves the equation of its point.

#include <limits>

#include "core/math/scalars.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {

template <Real T>
struct Problem {
  TiledGrid<> grid;
  Scheme scheme;
  int terms;
  const Ends* ends;
  const T* rates;
  double* values;
  int most_sweeps;
};

/// A tile's values, less a base near them: so float32 keeps its digits however far the front has
/// come. The last is always infinite, and stands for the ends that lie elsewhere.
template <Real T>
using TileValues = std::array<T, kTileSize + 1>;

/// Rounded up, so that no point ends below the one that it reads, where a path would stop.
template <Real T>
__device__ T less_base(double value, double base) {
  const double difference = __dsub_ru(value, base);
  return std::is_same_v<T, float> ? __double2float_ru(difference) : static_cast<T>(difference);
}

/// One point's terms, in registers.
template <Real T, int kTerms>
class Stencil {
 public:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  __device__ Stencil(const Problem<T>& problem, Slot slot) {
    each<kTerms>([&](int k) {
      const index_t place = place_of_term(slot, k, problem.terms);
      const bool exists = k < problem.terms;
      ends_[k] = exists ? problem.ends[place] : Ends{{kNoSlot, kNoSlot}};
      rates_[k] = exists ? problem.rates[place] : 0;
    });
  }

  /// For each term, the lower of its ends in other tiles. They stay as they are during the visit.
  __device__ std::array<double, kTerms> read_outside(const double* values, std::uint32_t tile) {
    std::array<double, kTerms> lower_ends;
    each<kTerms>([&](int k) {
      std::array<double, 2> outside;
      each<2>([&](int side) {
        Slot& end = ends_[k].slots[side];
        const bool is_inside = end >> kTileBits == tile;
        outside[side] = is_inside || end == kNoSlot ? kUnreached : __ldcg(values + end);
        end = is_inside ? end % kTileSize : kTileSize;
      });
      lower_ends[k] = outside[0] < outside[1] ? outside[0] : outside[1];
    });
    return lower_ends;
  }

  __device__ void prepare(const std::array<double, kTerms>& outside, double base) {
    each<kTerms>([&](int k) {
      outside_[k] = less_base<T>(outside[k], base);
      lengths_[k] = quick_quotient(T{1}, rates_[k]);
      shortest_ = lesser(shortest_, lengths_[k]);
    });
  }

  __device__ bool has_terms() const { return shortest_ != kInfinity; }

  /// Takes one step of Newton's method on the root of the sum of squares. That is convex, so the
  /// value never falls below the solution, and the terms need no sorting.
  __device__ bool lower(T& value, const TileValues<T>& tile, Scheme scheme) const {
    std::array<T, kTerms> upwind;
    T bound = value;
    each<kTerms>([&](int k) {
      upwind[k] = lesser(outside_[k], lesser(tile[ends_[k].slots[0]], tile[ends_[k].slots[1]]));
      bound = lesser(bound, upwind[k] + lengths_[k]);
    });
    T squares = 0;
    T slope = 0;
    each<kTerms>([&](int k) {
      const T rise = positive_part((bound - upwind[k]) * rates_[k]);
      squares = multiply_add(rise, rise, squares);
      slope = multiply_add(rise, rates_[k], slope);
    });
    if (squares > 1 && scheme == Scheme::kUpwind) {
      bound -= quick_quotient(squares - quick_root(squares), slope);
    }
    // A fall is measured against the step, so that what is ignored does not add up along a path.
    constexpr T kTolerance = std::is_same_v<T, float> ? 1e-5 : 1e-10;
    const T slack = kTolerance * shortest_ + std::numeric_limits<T>::epsilon() * std::abs(bound);
    const bool falls = value - bound > slack;
    value = falls ? bound : value;
    return falls;
  }

 private:
  /// For numbers of at most 1. NaN, from two points that are not yet reached, gives 0.
  __device__ static T positive_part(T x) {
    if constexpr (std::is_same_v<T, float>) {
      return __saturatef(x);
    } else {
      return x > 0 ? x : 0;
    }
  }

  std::array<Ends, kTerms> ends_;
  std::array<T, kTerms> rates_;
  std::array<T, kTerms> lengths_;
  std::array<T, kTerms> outside_;
  T shortest_ = kInfinity;
};

}  // namespace zono::geodesic
