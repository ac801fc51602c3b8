#include "voronoi/cpu/run.hpp"

namespace zono::voronoi {

template void run(const CpuBackend&, const SolveMatrix<float, 6>&);
template void run(const CpuBackend&, const SolveMatrix<double, 6>&);

}  // namespace zono::voronoi
