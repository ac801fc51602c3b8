#pragma once

// The parts of CUDA that differ between machines: the driver, the GPU's age, and NVRTC.

#include <string>
#include <vector>

#include "core/runtime/late_library.hpp"

namespace zono {

/// The compute capabilities that the kernels were compiled for, such as 75, in ascending order.
std::vector<int> built_capabilities();

/// These throw `DeviceError` with the version found and the one needed. A machine without a driver
/// passes the first.
void require_recent_driver();
void require_recent_gpu(int index);

/// One of 12.8 or later that is no newer than the driver's major version. Throws `DeviceError`.
const LateLibrary& nvrtc_library();

/// Such as "NVRTC 13.0".
std::string nvrtc_version();

std::vector<std::string> describe_toolkit();

}  // namespace zono
