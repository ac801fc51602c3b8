#include "core/cuda_launch.cuh"
#include "core/strided_copy.hpp"

namespace zono {

template <Element T>
void run(const CudaBackend& gpu, const StridedCopy<T>& copy) {
  for_each(gpu, "copy", copy.elements(), copy);
}

template void run(const CudaBackend&, const StridedCopy<float>&);
template void run(const CudaBackend&, const StridedCopy<double>&);
template void run(const CudaBackend&, const StridedCopy<std::int32_t>&);
template void run(const CudaBackend&, const StridedCopy<std::int64_t>&);
template void run(const CudaBackend&, const StridedCopy<bool>&);

}  // namespace zono
