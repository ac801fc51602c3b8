// A compiled solver on an OpenCL device. The job's arrays lie on the host, and are copied.

#include <vector>

#include "core/math/integers.hpp"
#include "optimize/compiled/opencl/device.hpp"
#include "optimize/compiled/source.hpp"
#include "optimize/compiled/workers.hpp"

namespace zono::optimize {
namespace {

template <Real T>
class OpenclWorkers : public Workers<T> {
 public:
  using Counters = typename Workers<T>::Counters;

  OpenclWorkers(const Objective& objective, const Task<T>& task, int index)
      : device_(OpenclDevice::at(index)), group_size_(device_.is_cpu ? 1 : 64) {
    if (std::is_same_v<T, double> && !device_.has_double) {
      throw DeviceError(concatenate("opencl:", index, " has no float64"));
    }
    const Recipe recipe = recipe_for(Dialect::kOpencl, objective, task);
    program_ = std::static_pointer_cast<const OpenclProgram>(
        cached_in_memory(std::to_string(index) + recipe.key(),
                         [&] { return std::make_shared<OpenclProgram>(device_, recipe.text()); }));
    cl_int status = CL_SUCCESS;
    kernel_.reset(opencl().clCreateKernel(program_->handle.get(), "zono_entry", &status));
    check_opencl(status, "making an OpenCL kernel");

    const Job<T>& job = task.job;
    this->plan(job.settings, device_.compute_units * (device_.is_cpu ? 4 : 512),
               device_.is_cpu ? 128 : 1);
    const InputSizes sizes = task.input_sizes();
    const index_t count = task.extents.problems;
    // In the order of the kernel's parameters.
    add_buffer(sizes.starts, job.starts);
    add_buffer(sizes.data, job.data);
    add_buffer(sizes.shared, job.shared);
    add_buffer(sizes.bounds, job.lower);
    add_buffer(sizes.bounds, job.upper);
    add_output(count * task.extents.variables, job.x);
    add_output(count, job.fun);
    add_output(count, job.nit);
    add_output(count, job.nfev);
    add_output(count, job.status);
    add_buffer<Progress<T>>(this->slots());
    add_buffer<T>(this->workspace_numbers(job.settings));
    add_buffer<Counters>(1);
  }

 protected:
  Counters launch(const Backend& /*backend*/, Job<T>& job) override {
    const Opencl& cl = opencl();
    cl_mem counters = buffers_.back().get();
    counters_ = {counters_[Solver<T>::ZONO_QUEUE]};
    check_opencl(cl.clEnqueueWriteBuffer(device_.queue, counters, CL_TRUE, 0, sizeof(counters_),
                                         counters_.data(), 0, nullptr, nullptr),
                 "writing to an OpenCL device");
    check_opencl(cl.clSetKernelArg(kernel_.get(), 0, sizeof(job.settings), &job.settings),
                 "passing an argument");
    const auto items = round_up<std::size_t>(this->slots(), group_size_);
    check_opencl(cl.clEnqueueNDRangeKernel(device_.queue, kernel_.get(), 1, nullptr, &items,
                                           &group_size_, 0, nullptr, nullptr),
                 "launching an OpenCL kernel");
    read({counters, counters_.data(), sizeof(counters_)});
    return counters_;
  }

  void collect() override {
    for (const Output& output : outputs_) {
      read(output);
    }
  }

 private:
  struct Output {
    cl_mem buffer;
    void* home;
    std::size_t bytes;
  };

  template <class Item>
  void add_buffer(index_t count, const Item* contents = nullptr) {
    const std::size_t bytes = std::max<index_t>(count, 1) * sizeof(Item);
    if (device_.is_cpu) {
      require_room(static_cast<double>(bytes));
    }
    const bool is_filled = contents != nullptr && count > 0;
    cl_int status = CL_SUCCESS;
    cl_mem buffer = opencl().clCreateBuffer(
        device_.context, is_filled ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
        bytes, is_filled ? const_cast<Item*>(contents) : nullptr, &status);
    check_opencl(status, "allocating");
    buffers_.emplace_back(buffer);
    check_opencl(opencl().clSetKernelArg(kernel_.get(), buffers_.size(), sizeof(cl_mem),
                                         static_cast<const void*>(&buffer)),
                 "passing an argument");
  }

  template <class Item>
  void add_output(index_t count, Item* home) {
    add_buffer<Item>(count);
    if (count > 0) {
      outputs_.push_back({buffers_.back().get(), home, count * sizeof(Item)});
    }
  }

  void read(const Output& output) const {
    check_opencl(opencl().clEnqueueReadBuffer(device_.queue, output.buffer, CL_TRUE, 0,
                                              output.bytes, output.home, 0, nullptr, nullptr),
                 "an OpenCL kernel");
  }

  const OpenclDevice& device_;
  std::size_t group_size_;
  std::shared_ptr<const OpenclProgram> program_;
  Owned<cl_kernel> kernel_;
  std::vector<Owned<cl_mem>> buffers_;
  std::vector<Output> outputs_;
  Counters counters_{};
};

}  // namespace

template <Real T>
std::unique_ptr<Workers<T>> compile_for_opencl(const Objective& objective, const Task<T>& task,
                                               int device) {
  return std::make_unique<OpenclWorkers<T>>(objective, task, device);
}

template decltype(compile_for_opencl<float>) compile_for_opencl<float>;
template decltype(compile_for_opencl<double>) compile_for_opencl<double>;

}  // namespace zono::optimize
