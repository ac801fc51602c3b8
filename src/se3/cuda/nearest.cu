// The nearest poses on a GPU. Only the rare exact distances need many registers, so they may spill.

#include "core/parallel/resident.hpp"
#include "core/parallel/search_teams.hpp"
#include "se3/nearest.hpp"

namespace zono::se3 {

template <Real T>
void answer_all(const CudaBackend& gpu, const AnswerNearest<T>& answer, index_t count,
                index_t cost) {
  for_each_resident<4>(gpu, "se3.nearest", threads_to_search(count),
                       InTeams<AnswerNearest<T>>{answer}, cost);
}

template void answer_all(const CudaBackend&, const AnswerNearest<float>&, index_t, index_t);
template void answer_all(const CudaBackend&, const AnswerNearest<double>&, index_t, index_t);

}  // namespace zono::se3
