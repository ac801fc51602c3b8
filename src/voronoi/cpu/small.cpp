#include "voronoi/cpu/run.hpp"

namespace zono::voronoi {

template void run(const CpuBackend&, const SolveMatrix<float, 1>&);
template void run(const CpuBackend&, const SolveMatrix<double, 1>&);
template void run(const CpuBackend&, const SolveMatrix<float, 2>&);
template void run(const CpuBackend&, const SolveMatrix<double, 2>&);
template void run(const CpuBackend&, const SolveMatrix<float, 3>&);
template void run(const CpuBackend&, const SolveMatrix<double, 3>&);
template void run(const CpuBackend&, const SolveMatrix<float, 4>&);
template void run(const CpuBackend&, const SolveMatrix<double, 4>&);
template void run(const CpuBackend&, const SolveMatrix<float, 5>&);
template void run(const CpuBackend&, const SolveMatrix<double, 5>&);

}  // namespace zono::voronoi
