#include "result.hpp"

#include <nanobind/stl/vector.h>

#include <bit>
#include <tuple>

#include "numpy.hpp"

namespace zono::bindings {
namespace {

/// The heap reuses smaller results by itself. Larger ones would get fresh pages, which take the
/// system longer to clear than a kernel to fill.
constexpr double kLeastPooledBytes = 16 << 20;

/// The buffer returns to its pool when Python drops this.
nb::capsule owner_of(Buffer buffer) {
  return {new Buffer(std::move(buffer)),
          [](void* owned) noexcept { delete static_cast<Buffer*>(owned); }};
}

/// A library that takes the memory over knows nothing of our stream.
void wait_until_written(const Context& context) {
  const nb::gil_scoped_release released;
  transfer(context, nullptr, nullptr, 0);
}

}  // namespace

double Result::bytes() const {
  auto bytes = static_cast<double>(item_size(type_));
  for (const index_t extent : shape_) {
    bytes *= static_cast<double>(extent);
  }
  return bytes;
}

void Result::allocate(const Home& home, const Context& context) {
  const bool is_at_home = context.device == home.device;
  const bool is_on_gpu = context.device.is_cuda();
  if (home.kind.is_valid() && is_at_home && (is_on_gpu || bytes() < kLeastPooledBytes)) {
    if (home.exchange != nullptr) {
      std::tie(own_, data_) = new_tensor(home.like, home.device, shape_, type_);
      return;
    }
    const nb::object made = home.kind.attr("empty")(shape_, name_of(type_), home.like);
    if (!made.is_none()) {
      own_ = made[0];
      data_ = std::bit_cast<void*>(nb::cast<std::uintptr_t>(made[1]));
      return;
    }
  }
  if (!is_on_gpu || !is_at_home) {
    data_ = host_data_ = allocate_on_host();
  }
  if (is_on_gpu) {
    on_gpu_ = Buffer(context, shape_, item_size(type_));
    data_ = on_gpu_.data();
  }
}

void* Result::allocate_on_host() {
  Buffer pooled =
      Buffer::lasting_on_host(bytes() < kLeastPooledBytes ? 0 : static_cast<std::size_t>(bytes()));
  on_host_ = new_numpy(shape_, type_, pooled.data());
  if (pooled.data() != nullptr) {
    PyArray_SetBaseObject(as_numpy(on_host_), owner_of(std::move(pooled)).release().ptr());
  }
  return PyArray_DATA(as_numpy(on_host_));
}

nb::object Result::finish(const Home& home, const Context& context) {
  if (own_.is_valid()) {
    return own_;
  }
  if (!on_host_.is_valid()) {
    wait_until_written(context);
    const std::vector<std::size_t> extents(shape_.begin(), shape_.end());
    const nb::ndarray<nb::array_api> memory(data_, extents.size(), extents.data(),
                                            owner_of(std::move(on_gpu_)), nullptr, dtype_of(type_),
                                            nb::device::cuda::value, context.device.cuda_index());
    return home.kind.attr("from_pool")(memory, home.like);
  }
  if (context.device.is_cuda()) {
    const nb::gil_scoped_release released;
    transfer(context, on_gpu_.data(), host_data_, on_gpu_.size());
  }
  return home.kind.is_valid() ? home.kind.attr("from_numpy")(on_host_, home.like) : on_host_;
}

}  // namespace zono::bindings
