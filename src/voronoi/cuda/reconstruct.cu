#include "core/cuda_launch.cuh"
#include "voronoi/reconstruct.hpp"

namespace zono::voronoi {

template <Real T, class Offset>
void run(const CudaBackend& gpu, const Reconstruct<T, Offset>& step) {
  for_each(gpu, "voronoi.reconstruct", step.entries(), step);
}

template void run(const CudaBackend&, const Reconstruct<float, std::int32_t>&);
template void run(const CudaBackend&, const Reconstruct<double, std::int32_t>&);
template void run(const CudaBackend&, const Reconstruct<float, double>&);
template void run(const CudaBackend&, const Reconstruct<double, double>&);

}  // namespace zono::voronoi
