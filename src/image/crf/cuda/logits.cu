#include <cmath>

#include "core/math/scalars.hpp"
#include "image/crf/common/rows.hpp"
#include "image/crf/steps.hpp"

namespace zono::image::crf {

template <Real T>
Array<T, 2> logits_of_probabilities(const CudaBackend& gpu, Table table, Input<T> probabilities) {
  return padded_logits<T>(gpu, table, [=] __device__(index_t i) {
    const T probability = probabilities.data[i];
    if (!is_about_unit_range(probability)) {
      probabilities.check.fail(i);
    }
    return std::log(lesser(greater(probability, kLeastProbability<T>), T{1}));
  });
}

template Array<float, 2> logits_of_probabilities(const CudaBackend&, Table, Input<float>);
template Array<double, 2> logits_of_probabilities(const CudaBackend&, Table, Input<double>);

}  // namespace zono::image::crf
