#include "lattice/gradient_steps.hpp"

namespace zono::lattice {

template struct GradientSteps<CpuBackend, float>;
template struct GradientSteps<CpuBackend, double>;

}  // namespace zono::lattice
