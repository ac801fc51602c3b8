#include "core/cuda/toolkit.hpp"

#include <nvrtc.h>

#include "core/cuda/device.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

/// CUDA writes 12.8 as 12080.
constexpr int kMajor = 1000;
constexpr int kMinor = 10;

std::string format_version(int version) {
  return concatenate(version / kMajor, '.', version % kMajor / kMinor);
}

std::string format_capability(int capability) {
  return concatenate(capability / 10, '.', capability % 10);
}

/// The newest CUDA that the driver serves; 0 without a driver.
int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

int version_of(const LateLibrary& nvrtc) {
  int major = 0;
  int minor = 0;
  nvrtc.find<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor);
  return major * kMajor + minor * kMinor;
}

LateLibrary find_nvrtc() {
  constexpr int kOldest = 12080;
  const auto is_recent = [](const LateLibrary& nvrtc) { return version_of(nvrtc) >= kOldest; };
  if (driver_version() / kMajor == 12) {
    return {{"libnvrtc.so.12"}, "NVRTC 12.8 or a later 12, as by the extra zono[cu12]", is_recent};
  }
  return {{"libnvrtc.so.13", "libnvrtc.so.12"},
          "NVRTC 12.8 or later, as by the extra zono[cu13] or zono[cu12]",
          is_recent};
}

}  // namespace

void require_recent_driver() {
  // Within a major version, any driver serves any runtime.
  constexpr int kNeeded = CUDART_VERSION / kMajor * kMajor;
  if (const int found = driver_version(); found > 0 && found < kNeeded) {
    throw DeviceError(concatenate("NVIDIA's driver is too old: it serves CUDA ",
                                  format_version(found), ", but this build needs ",
                                  format_version(kNeeded), ", which comes with driver ",
                                  kNeeded == 12 * kMajor ? 525 : 580));
  }
}

void require_recent_gpu(int index) {
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index), "asking a GPU");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index), "asking a GPU");
  if (const int needed = built_capabilities().front(); 10 * major + minor < needed) {
    throw DeviceError(concatenate("cuda:", index, " is too old: its compute capability is ", major,
                                  '.', minor, ", but this build needs ",
                                  format_capability(needed)));
  }
}

const LateLibrary& nvrtc_library() {
  static const LateLibrary library = find_nvrtc();
  return library;
}

std::string nvrtc_version() { return "NVRTC " + format_version(version_of(nvrtc_library())); }

std::vector<std::string> describe_toolkit() {
  std::string capabilities;
  for (const int capability : built_capabilities()) {
    capabilities += concatenate(capabilities.empty() ? "" : ", ", format_capability(capability));
  }
  std::string compiler;
  try {
    compiler = concatenate(nvrtc_version(), ", ", nvrtc_library().path());
  } catch (const DeviceError& error) {
    compiler = error.what();
  }
  const int driver = driver_version();
  return {concatenate("runtime: ", format_version(CUDART_VERSION)),
          driver == 0 ? "driver: not found" : "driver: for CUDA " + format_version(driver),
          "compute capabilities: " + capabilities, "compiler: " + compiler};
}

}  // namespace zono
