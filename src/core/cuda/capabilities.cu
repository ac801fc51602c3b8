#include "core/cuda/toolkit.hpp"

namespace zono {

std::vector<int> built_capabilities() {
  std::vector<int> capabilities;
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    capabilities.push_back(architecture / 10);
  }
  return capabilities;
}

}  // namespace zono
