#include "optimize/compiled/opencl/device.hpp"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "core/runtime/process.hpp"
#include "core/runtime/text.hpp"
#include "optimize/compiled/source.hpp"
#include "zono/errors.hpp"

namespace zono::optimize {
namespace {

std::atomic<pid_t> process_that_started{0};

/// Drivers have threads, which a forked child lacks.
bool is_forked() { return process_that_started != 0 && process_that_started != this_process(); }

/// For OpenCL's lists, which are asked for twice: their length, and then their items.
template <class Item, class Count, class Query>
std::vector<Item> list_of(const Query& query) {
  Count count = 0;
  std::vector<Item> items(query(0, nullptr, &count) == CL_SUCCESS ? count : 0);
  if (!items.empty()) {
    query(count, items.data(), nullptr);
  }
  return items;
}

/// The CUDA toolkit's loader cuts its list of drivers at the first colon, in the environment
/// itself, so child processes would lose the others.
std::vector<cl_platform_id> list_platforms(const Opencl& cl) {
  const char* variable = "OCL_ICD_FILENAMES";
  const char* setting = std::getenv(variable);
  const std::string drivers = setting != nullptr ? setting : "";
  auto platforms = list_of<cl_platform_id, cl_uint>(cl.clGetPlatformIDs);
  if (!drivers.empty()) {
    setenv(variable, drivers.c_str(), 1);
  }
  return platforms;
}

const std::vector<cl_device_id>& all_devices() {
  const Opencl& cl = opencl();
  static const std::vector<cl_device_id> devices = [&] {
    std::vector<cl_device_id> found;
    for (cl_platform_id platform : list_platforms(cl)) {
      const auto own = list_of<cl_device_id, cl_uint>(
          [&](auto... rest) { return cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, rest...); });
      found.insert(found.end(), own.begin(), own.end());
    }
    return found;
  }();
  return devices;
}

std::vector<cl_device_id> usable_devices() {
  try {
    return all_devices();
  } catch (const DeviceError&) {
    return {};
  }
}

template <class Value>
Value property(cl_device_id device, cl_device_info which) {
  Value value{};
  opencl().clGetDeviceInfo(device, which, sizeof(value), &value, nullptr);
  return value;
}

std::string text_property(cl_device_id device, cl_device_info which) {
  const auto text = list_of<char, std::size_t>(
      [&](auto... rest) { return opencl().clGetDeviceInfo(device, which, rest...); });
  return text.empty() ? "" : text.data();
}

bool is_cpu(cl_device_id device) {
  return (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

OpenclDevice start(cl_device_id id) {
  cl_int status = CL_SUCCESS;
  cl_context context = opencl().clCreateContext(nullptr, 1, &id, nullptr, nullptr, &status);
  check_opencl(status, "starting OpenCL");
  cl_command_queue queue = opencl().clCreateCommandQueue(context, id, 0, &status);
  check_opencl(status, "starting OpenCL");
  return {.id = id,
          .context = context,
          .queue = queue,
          .identity = concatenate(text_property(id, CL_DEVICE_NAME), ' ',
                                  text_property(id, CL_DEVICE_VERSION), ' ',
                                  text_property(id, CL_DRIVER_VERSION)),
          .is_cpu = is_cpu(id),
          .has_double = property<cl_device_fp_config>(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
          .compute_units = property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS)};
}

void build(const OpenclDevice& device, cl_program program) {
  const cl_int status = opencl().clBuildProgram(program, 1, &device.id, "", nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const auto log = list_of<char, std::size_t>([&](auto... rest) {
      return opencl().clGetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, rest...);
    });
    throw_not_compiled({log.begin(), log.end()});
  }
  check_opencl(status, "building an OpenCL program");
}

std::string compile(const OpenclDevice& device, const std::string& text) {
  const Opencl& cl = opencl();
  cl_int status = CL_SUCCESS;
  const char* source = text.c_str();
  const Owned<cl_program> program(
      cl.clCreateProgramWithSource(device.context, 1, &source, nullptr, &status));
  check_opencl(status, "making an OpenCL program");
  build(device, program.get());
  std::size_t size = 0;
  cl.clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr);
  std::string binary(size, '\0');
  char* bytes = binary.data();
  check_opencl(cl.clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof(bytes),
                                   static_cast<void*>(&bytes), nullptr),
               "reading an OpenCL program");
  return binary;
}

}  // namespace

const Opencl& opencl() {
  if (is_forked()) {
    throw DeviceError(
        "OpenCL cannot be used in a process that was forked after it had started; start workers "
        "with the 'spawn' method");
  }
  static const Opencl functions = [] {
    const Opencl loaded;
    process_that_started = this_process();
    return loaded;
  }();
  return functions;
}

void check_opencl(cl_int status, const char* action) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
      status == CL_INVALID_BUFFER_SIZE) {
    throw MemoryError(concatenate(action, " failed for lack of memory on the OpenCL device"));
  }
  if (status != CL_SUCCESS) {
    throw DeviceError(concatenate(action, " failed with OpenCL's error ", status));
  }
}

// NOLINTBEGIN(bugprone-exception-escape): once it has loaded, `opencl` throws only after a fork.
void OpenclRelease::operator()(cl_kernel kernel) const noexcept {
  if (!is_forked()) {
    opencl().clReleaseKernel(kernel);
  }
}

void OpenclRelease::operator()(cl_mem buffer) const noexcept {
  if (!is_forked()) {
    opencl().clReleaseMemObject(buffer);
  }
}

void OpenclRelease::operator()(cl_program program) const noexcept {
  if (!is_forked()) {
    opencl().clReleaseProgram(program);
  }
}
// NOLINTEND(bugprone-exception-escape)

const OpenclDevice& OpenclDevice::at(int index) {
  const std::vector<cl_device_id>& devices = all_devices();
  if (index < 0 || index >= std::ssize(devices)) {
    throw DeviceError(concatenate("opencl:", index, " is not available: this process sees ",
                                  devices.size(), " OpenCL device(s)"));
  }
  static std::mutex mutex;
  static auto& started = *new std::map<int, OpenclDevice>();
  const std::scoped_lock lock(mutex);
  if (!started.contains(index)) {
    started.emplace(index, start(devices[index]));
  }
  return started.at(index);
}

std::optional<int> OpenclDevice::first_cpu() {
  const std::vector<cl_device_id> devices = usable_devices();
  const auto found = std::ranges::find_if(devices, optimize::is_cpu);
  return found == devices.end() ? std::nullopt : std::optional<int>(found - devices.begin());
}

OpenclProgram::OpenclProgram(const OpenclDevice& device, const std::string& text) {
  const std::string binary =
      cached_on_disk(device.identity + '\n' + text, [&] { return compile(device, text); });
  const std::size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  cl_int status = CL_SUCCESS;
  handle.reset(opencl().clCreateProgramWithBinary(device.context, 1, &device.id, &size, &bytes,
                                                  nullptr, &status));
  check_opencl(status, "loading an OpenCL program");
  build(device, handle.get());
}

std::vector<std::string> opencl_devices() {
  std::vector<std::string> names;
  for (cl_device_id device : usable_devices()) {
    names.push_back(text_property(device, CL_DEVICE_NAME));
  }
  return names;
}

}  // namespace zono::optimize
