#pragma once

#include <gtest/gtest.h>

#ifdef ZONO_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "zono/zono.hpp"

namespace zono {

/// A device, and on a GPU a new stream.
class OwnContext {
 public:
  explicit OwnContext(Device device) {
    context_.device = device;
#ifdef ZONO_WITH_CUDA
    if (device.is_cuda()) {
      cudaStream_t stream = nullptr;
      EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
      owner_ = {stream, cudaStreamDestroy};
      context_.stream = stream;
    }
#endif
  }

  const Context& get() const { return context_; }

 private:
  Context context_;
  std::shared_ptr<void> owner_;
};

/// One test body for every device; on a GPU, on a stream of its own.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const Device device(GetParam());
    if (device.is_cuda() && devices().size() == 1) {
      GTEST_SKIP() << "no CUDA GPU";
    }
    context_ = OwnContext(device);
  }

  const Context& context() const { return context_.get(); }

  template <Real T, int N>
  Array<T, N> upload(const std::vector<double>& numbers,
                     const typename Array<T, N>::Indices& extents) const {
    Array<T, N> array(context(), extents);
    array.upload(context(), std::vector<T>(numbers.begin(), numbers.end()).data());
    return array;
  }

  template <Real T, int N>
  std::vector<double> download(const Array<T, N>& array) const {
    std::vector<T> numbers(array.size());
    array.download(context(), numbers.data());
    return {numbers.begin(), numbers.end()};
  }

  /// Normal numbers that both precisions hold exactly.
  std::vector<double> normal(index_t count, float deviation) {
    std::normal_distribution<float> distribution(0, deviation);
    std::vector<double> numbers(count);
    std::ranges::generate(numbers, [&] { return distribution(random_); });
    return numbers;
  }

 private:
  OwnContext context_{Device()};
  std::mt19937 random_{0};
};

#define ZONO_TEST_ON_ALL_DEVICES(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(Devices, suite, testing::Values("cpu", "cuda"), \
                           [](const auto& test) { return test.param; })

inline void expect_close(const std::vector<double>& found, const std::vector<double>& expected,
                         double tolerance) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_NEAR(found[i], expected[i], tolerance) << "at " << i;
  }
}

/// The message of the `std::invalid_argument` that `call` throws.
template <class Call>
std::string refusal_of(const Call& call) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace zono
