#include "core/cuda_launch.cuh"
#include "core/finite_check.hpp"

namespace zono {

template <Real T>
void run(const CudaBackend& gpu, const FiniteCheck<T>& check) {
  for_each(gpu, "check", check.threads(), check);
}

template void run(const CudaBackend&, const FiniteCheck<float>&);
template void run(const CudaBackend&, const FiniteCheck<double>&);

}  // namespace zono
