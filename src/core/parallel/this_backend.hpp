#pragma once

// For the sources in a folder common/, which are compiled twice: by the host's compiler and by
// nvcc.

#include <type_traits>

#include "core/cuda/backend.hpp"
#include "core/parallel/algorithms.hpp"
#include "core/parallel/column_sums.hpp"
#include "core/parallel/cpu_backend.hpp"

#ifdef __CUDACC__
#include "core/cuda/column_sums.cuh"
#include "core/cuda/launch.cuh"

/// Follows the captures of a lambda that is the body of a loop.
#define ZONO_ANYWHERE __device__
#else
#define ZONO_ANYWHERE
#endif

/// Instantiates a function template whose one parameter is the back end.
// NOLINTBEGIN(bugprone-macro-parentheses): the name of a template cannot be put in parentheses.
#define ZONO_FOR_THIS_BACKEND(name) template decltype(name<ThisBackend>) name<ThisBackend>

/// The same for one with these further parameters.
#define ZONO_FOR_THIS_BACKEND_AND(name, ...) \
  template decltype(name<ThisBackend, __VA_ARGS__>) name<ThisBackend, __VA_ARGS__>

/// The same for one whose second parameter is the precision.
#define ZONO_FOR_THIS_BACKEND_AND_REALS(name) \
  ZONO_FOR_THIS_BACKEND_AND(name, float);     \
  ZONO_FOR_THIS_BACKEND_AND(name, double)

/// Instantiates for the host alone a template whose one parameter is the precision.
#ifdef __CUDACC__
#define ZONO_FOR_REALS_ON_HOST(name)
#else
#define ZONO_FOR_REALS_ON_HOST(name)          \
  template decltype(name<float>) name<float>; \
  template decltype(name<double>) name<double>
#endif
// NOLINTEND(bugprone-macro-parentheses)

namespace zono {

#ifdef __CUDACC__
using ThisBackend = CudaBackend;
#else
using ThisBackend = CpuBackend;
#endif

constexpr bool kThisIsGpu = std::is_same_v<ThisBackend, CudaBackend>;

/// Where each of `count` items starts if item i takes `size(i)` places; the total comes last.
template <class Size>
Array<std::uint32_t, 1> lay_out(const ThisBackend& backend, const char* name, index_t count,
                                const Size& size, index_t cost = 1) {
  auto starts = backend.allocate<std::uint32_t>(count + 1);
  const auto measure = [=, sizes = starts.data()]
      ZONO_ANYWHERE(index_t i) { sizes[i] = i < count ? size(i) : 0; };
  for_each(backend, name, count + 1, measure, cost);
  exclusive_scan(backend, starts);
  return starts;
}

/// The last element of what `lay_out` returned.
template <class AnyBackend>
index_t total_of(const AnyBackend& backend, const Array<std::uint32_t, 1>& starts) {
  return fetch(backend, starts.data() + starts.size() - 1);
}

}  // namespace zono
