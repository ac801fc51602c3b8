#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "core/runtime/late_library.hpp"
#include "optimize/compiled/cache.hpp"

namespace zono::optimize {

struct Opencl {
  LateLibrary library{{"libOpenCL.so.1"},
                      "OpenCL, such as ocl-icd-libopencl1 with pocl-opencl-icd"};
  ZONO_LATE_FUNCTION(clBuildProgram);
  ZONO_LATE_FUNCTION(clCreateBuffer);
  ZONO_LATE_FUNCTION(clCreateCommandQueue);
  ZONO_LATE_FUNCTION(clCreateContext);
  ZONO_LATE_FUNCTION(clCreateKernel);
  ZONO_LATE_FUNCTION(clCreateProgramWithBinary);
  ZONO_LATE_FUNCTION(clCreateProgramWithSource);
  ZONO_LATE_FUNCTION(clEnqueueNDRangeKernel);
  ZONO_LATE_FUNCTION(clEnqueueReadBuffer);
  ZONO_LATE_FUNCTION(clEnqueueWriteBuffer);
  ZONO_LATE_FUNCTION(clGetDeviceIDs);
  ZONO_LATE_FUNCTION(clGetDeviceInfo);
  ZONO_LATE_FUNCTION(clGetPlatformIDs);
  ZONO_LATE_FUNCTION(clGetProgramBuildInfo);
  ZONO_LATE_FUNCTION(clGetProgramInfo);
  ZONO_LATE_FUNCTION(clReleaseKernel);
  ZONO_LATE_FUNCTION(clReleaseMemObject);
  ZONO_LATE_FUNCTION(clReleaseProgram);
  ZONO_LATE_FUNCTION(clSetKernelArg);
};

/// Throws `DeviceError` if there is no OpenCL, or if it was started before this process was forked.
const Opencl& opencl();

/// Turns a failure of `action` into a `MemoryError` or a `DeviceError`.
void check_opencl(cl_int status, const char* action);

struct OpenclRelease {
  void operator()(cl_kernel kernel) const noexcept;
  void operator()(cl_mem buffer) const noexcept;
  void operator()(cl_program program) const noexcept;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, OpenclRelease>;

/// What the process keeps for an OpenCL device that it has used.
struct OpenclDevice {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;

  /// Tells apart the devices and drivers that need binaries of their own.
  std::string identity;

  bool is_cpu;
  bool has_double;
  cl_uint compute_units;

  /// Throws `DeviceError` if there is no such device.
  static const OpenclDevice& at(int index);

  static std::optional<int> first_cpu();
};

/// Throws `CompileError`.
struct OpenclProgram : Program {
  OpenclProgram(const OpenclDevice& device, const std::string& text);

  Owned<cl_program> handle;
};

}  // namespace zono::optimize
