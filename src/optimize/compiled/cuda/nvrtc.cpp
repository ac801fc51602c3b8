#include "optimize/compiled/cuda/nvrtc.hpp"

#include <nvrtc.h>

#include <array>
#include <memory>

#include "core/runtime/late_library.hpp"
#include "core/runtime/text.hpp"
#include "optimize/compiled/source.hpp"
#include "zono/errors.hpp"

namespace zono::optimize {
namespace {

struct Nvrtc {
  LateLibrary library{"libnvrtc.so.13", "nvidia-cuda-nvrtc 13 from PyPI, or the CUDA toolkit"};
  ZONO_LATE_FUNCTION(nvrtcCompileProgram);
  ZONO_LATE_FUNCTION(nvrtcCreateProgram);
  ZONO_LATE_FUNCTION(nvrtcDestroyProgram);
  ZONO_LATE_FUNCTION(nvrtcGetCUBIN);
  ZONO_LATE_FUNCTION(nvrtcGetCUBINSize);
  ZONO_LATE_FUNCTION(nvrtcGetErrorString);
  ZONO_LATE_FUNCTION(nvrtcGetProgramLog);
  ZONO_LATE_FUNCTION(nvrtcGetProgramLogSize);
  ZONO_LATE_FUNCTION(nvrtcVersion);
};

const Nvrtc& load_nvrtc() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

}  // namespace

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  load_nvrtc().nvrtcVersion(&major, &minor);
  return concatenate("NVRTC ", major, '.', minor);
}

std::string compile_with_nvrtc(const std::string& text, int capability) {
  const Nvrtc& nvrtc = load_nvrtc();
  nvrtcProgram program = nullptr;
  nvrtcResult status =
      nvrtc.nvrtcCreateProgram(&program, text.c_str(), "solver.cu", 0, nullptr, nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(
      &program, nvrtc.nvrtcDestroyProgram);
  const std::string architecture = concatenate("--gpu-architecture=sm_", capability);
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
  return read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
}

}  // namespace zono::optimize
