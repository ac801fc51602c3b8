// The nearest poses on the host. The whole search is compiled for each instruction set, so that an
// octet's boxes fill one vector.

#include "se3/nearest.hpp"

#include "core/parallel/vectorised.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "se3/cpu/nearest.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::se3::HWY_NAMESPACE {
namespace {

template <Real T>
HWY_FLATTEN void answer_one(const AnswerNearest<T>& answer, index_t turn) {
  answer(Team(turn, 0));
}

ZONO_INSTANTIATE_VECTORISED(answer_one);

}  // namespace
}  // namespace zono::se3::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::se3 {
namespace {

ZONO_DISPATCH_VECTORISED(answer_one)

}  // namespace

template <Real T>
void answer_all(const CpuBackend& cpu, const AnswerNearest<T>& answer, index_t count,
                index_t cost) {
  for_each(cpu, "se3.nearest", count, [&](index_t turn) { answer_one<T>(answer, turn); }, cost);
}

template void answer_all(const CpuBackend&, const AnswerNearest<float>&, index_t, index_t);
template void answer_all(const CpuBackend&, const AnswerNearest<double>&, index_t, index_t);

}  // namespace zono::se3
#endif
