#pragma once

// For sources in a folder common/.

#include "core/parallel/this_backend.hpp"

namespace zono {

#ifdef __CUDACC__
template <int kLeastBlocks, class Body>
__global__ __launch_bounds__(kBlockSize,
                             kLeastBlocks) void resident_kernel(Predecessor predecessor,
                                                                index_t count,
                                                                const __grid_constant__ Body body) {
  predecessor.await();
  if (thread_index() < count) {
    body(thread_index());
  }
}
#endif

/// `for_each`, for a body whose rare branches would take all of a GPU's registers, and leave too
/// few warps to wait for memory. At least so many blocks share a multiprocessor.
template <int kLeastBlocks, class Body>
void for_each_resident(const ThisBackend& backend, const char* name, index_t count,
                       const Body& body, [[maybe_unused]] index_t cost) {
#ifdef __CUDACC__
  launch(backend, name, resident_kernel<kLeastBlocks, Body>, grid_for(count), count, body);
#else
  for_each(backend, name, count, body, cost);
#endif
}

}  // namespace zono
