#include "optimize/compiled/cuda/nvrtc.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "core/cuda/toolkit.hpp"
#include "core/runtime/text.hpp"
#include "optimize/compiled/source.hpp"
#include "zono/errors.hpp"

namespace zono::optimize {
namespace {

struct Nvrtc {
  const LateLibrary& library = nvrtc_library();
  ZONO_LATE_FUNCTION(nvrtcCompileProgram);
  ZONO_LATE_FUNCTION(nvrtcCreateProgram);
  ZONO_LATE_FUNCTION(nvrtcDestroyProgram);
  ZONO_LATE_FUNCTION(nvrtcGetCUBIN);
  ZONO_LATE_FUNCTION(nvrtcGetCUBINSize);
  ZONO_LATE_FUNCTION(nvrtcGetErrorString);
  ZONO_LATE_FUNCTION(nvrtcGetNumSupportedArchs);
  ZONO_LATE_FUNCTION(nvrtcGetPTX);
  ZONO_LATE_FUNCTION(nvrtcGetPTXSize);
  ZONO_LATE_FUNCTION(nvrtcGetProgramLog);
  ZONO_LATE_FUNCTION(nvrtcGetProgramLogSize);
  ZONO_LATE_FUNCTION(nvrtcGetSupportedArchs);
};

const Nvrtc& load_nvrtc() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

/// The newest that NVRTC knows, up to the GPU's own.
int target_for(int capability) {
  int count = 0;
  load_nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  load_nvrtc().nvrtcGetSupportedArchs(known.data());
  const auto later = std::ranges::upper_bound(known, capability);
  return later == known.begin() ? capability : *std::prev(later);
}

}  // namespace

std::string compile_with_nvrtc(const std::string& text, int capability) {
  const Nvrtc& nvrtc = load_nvrtc();
  nvrtcProgram program = nullptr;
  nvrtcResult status =
      nvrtc.nvrtcCreateProgram(&program, text.c_str(), "solver.cu", 0, nullptr, nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(
      &program, nvrtc.nvrtcDestroyProgram);
  // Machine code runs only within its major version.
  const int target = target_for(capability);
  const bool is_native = target / 10 == capability / 10;
  const std::string architecture =
      concatenate("--gpu-architecture=", is_native ? "sm_" : "compute_", target);
  // Warning 940 is that of a missing return, and 177 and 550 are those of unused names.
  const std::array options = {architecture.c_str(), "--std=c++17",
                              "--device-as-default-execution-space", "--diag-error=940",
                              "--diag-suppress=177,550"};
  if (status == NVRTC_SUCCESS) {
    status = nvrtc.nvrtcCompileProgram(program, options.size(), options.data());
  }
  const auto read = [&](auto get_size, auto get_bytes) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get_bytes(program, bytes.data());
    return bytes;
  };
  if (status == NVRTC_ERROR_COMPILATION) {
    throw_not_compiled(read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
  }
  if (status != NVRTC_SUCCESS) {
    throw DeviceError(concatenate("NVRTC failed: ", nvrtc.nvrtcGetErrorString(status)));
  }
  return is_native ? read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
                   : read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
}

}  // namespace zono::optimize
