#pragma once

#include <gtest/gtest.h>

#ifdef ZONO_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "zono/zono.hpp"

namespace zono {

/// One test body for every device; on a GPU, on a stream of its own.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    context_.device = Device(GetParam());
    if (context_.device.is_cuda() && devices().size() == 1) {
      GTEST_SKIP() << "no CUDA GPU";
    }
#ifdef ZONO_WITH_CUDA
    if (context_.device.is_cuda()) {
      ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
      context_.stream = stream_;
    }
#endif
  }

#ifdef ZONO_WITH_CUDA
  void TearDown() override {
    if (stream_ != nullptr) {
      cudaStreamDestroy(stream_);
    }
  }
#endif

  const Context& context() const { return context_; }

  template <Real T, int N>
  Array<T, N> upload(const std::vector<double>& numbers,
                     const typename Array<T, N>::Indices& extents) const {
    Array<T, N> array(context_, extents);
    array.upload(context_, std::vector<T>(numbers.begin(), numbers.end()).data());
    return array;
  }

  template <Real T, int N>
  std::vector<double> download(const Array<T, N>& array) const {
    std::vector<T> numbers(array.size());
    array.download(context_, numbers.data());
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
  Context context_;
  std::mt19937 random_{0};
#ifdef ZONO_WITH_CUDA
  cudaStream_t stream_ = nullptr;
#endif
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
