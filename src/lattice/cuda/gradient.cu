#include "core/cuda_launch.cuh"
#include "lattice/gradient_steps.hpp"

namespace zono::lattice {

template struct GradientSteps<CudaBackend, float>;
template struct GradientSteps<CudaBackend, double>;

}  // namespace zono::lattice
