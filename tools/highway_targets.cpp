// All that Zono calls in Highway's shared library, for the x86-64 wheels. conda-forge's build of
// that library needs the libgcc of GCC 12, which the systems of manylinux_2_28 do not have.

#include <hwy/targets.h>

#include <cstdint>

namespace hwy {

std::int64_t SupportedTargets() {
  __builtin_cpu_init();
  std::int64_t targets = HWY_ENABLED_BASELINE;
  // Each of Highway's targets is a level of the x86-64 ABI with these two.
  if (__builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul")) {
    targets |= __builtin_cpu_supports("x86-64-v2") ? HWY_SSE4 : 0;
    targets |= __builtin_cpu_supports("x86-64-v3") ? HWY_AVX2 : 0;
    targets |= __builtin_cpu_supports("x86-64-v4") ? HWY_AVX3 : 0;
  }
  return targets;
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
