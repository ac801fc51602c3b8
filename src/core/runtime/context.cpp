#include "zono/context.hpp"

#include <hwy/targets.h>

#include <charconv>

#include "core/call/dispatch.hpp"
#include "core/runtime/text.hpp"

namespace zono {

Device::Device(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cpu") {
    return;
  }
  if (name == "cuda") {
#ifdef ZONO_WITH_CUDA
    cuda_index_ = current_gpu();
#else
    cuda_index_ = 0;
#endif
    return;
  }
  if (name.starts_with(kPrefix)) {
    const auto [end, error] =
        std::from_chars(name.begin() + kPrefix.size(), name.end(), cuda_index_);
    if (error == std::errc() && end == name.end() && cuda_index_ >= 0) {
      return;
    }
  }
  throw_invalid("device must be 'cpu', 'cuda' or 'cuda:N', not '", name, "'");
}

std::string Device::name() const {
  return is_cuda() ? "cuda:" + std::to_string(cuda_index_) : "cpu";
}

std::vector<Device> devices() {
  std::vector<Device> found(1);
#ifdef ZONO_WITH_CUDA
  for (int index = 0, count = count_gpus(); index < count; ++index) {
    found.emplace_back("cuda:" + std::to_string(index));
  }
#endif
  return found;
}

std::string describe(Device device) {
  if (!device.is_cuda()) {
    return concatenate(hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()), " vectors");
  }
#ifdef ZONO_WITH_CUDA
  return describe_gpu(device);
#else
  throw_built_without_cuda(device);
#endif
}

bool built_with_cuda() {
#ifdef ZONO_WITH_CUDA
  return true;
#else
  return false;
#endif
}

index_t& waits_of_this_thread() {
  thread_local index_t count = 0;
  return count;
}

std::string version() { return ZONO_VERSION; }

}  // namespace zono
