#include "voronoi/cuda/run.cuh"

namespace zono::voronoi {

template void run(const CudaBackend&, const SolveMatrix<float, 6>&);
template void run(const CudaBackend&, const SolveMatrix<double, 6>&);

}  // namespace zono::voronoi
