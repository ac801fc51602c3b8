#include <cmath>
#include <numbers>
#include <stdexcept>
#include <vector>

#include "device_test.hpp"

namespace zono {
namespace {

class Deferred : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped()) {
      rows_ = upload<float, 2>({0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0}, {3, 4});
      table_ = Array<float, 2>(context(), {3, 1});
    }
  }

  /// It takes scratch. The second row is no rotation.
  void measure(const Context& context) {
    so3::cdist<float>(context, rows_.view(), View<const float, 2>(rows_.data(), {1, 4}),
                      table_.view());
  }

  void expect_error_and_other_rows() const {
    EXPECT_THROW(raise_deferred(), std::invalid_argument);
    EXPECT_NO_THROW(raise_deferred());
    const std::vector<double> angles = download(table_);
    EXPECT_EQ(angles[0], 0);
    EXPECT_FALSE(std::isfinite(angles[1]));
    EXPECT_NEAR(angles[2], std::numbers::pi, 1e-6);
  }

 private:
  Array<float, 2> rows_;
  Array<float, 2> table_;
};

TEST_P(Deferred, ABadValueIsRaisedLaterAndSpoilsOnlyItsOwnResults) {
  Context deferring = context();
  deferring.defer_errors = true;
  measure(deferring);
  expect_error_and_other_rows();
  EXPECT_THROW(measure(context()), std::invalid_argument);
}

#ifdef ZONO_WITH_CUDA
TEST_P(Deferred, EachReplayOfAGraphRecordsTheError) {
  if (!context().device.is_cuda()) {
    GTEST_SKIP() << "graphs are CUDA's";
  }
  auto* const stream = static_cast<cudaStream_t>(context().stream);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  measure(context());
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
  cudaGraphDestroy(graph);
  for (int round = 0; round < 2; ++round) {
    empty_cache();
    ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
    expect_error_and_other_rows();
  }
  cudaGraphExecDestroy(replay);
}
#endif

ZONO_TEST_ON_ALL_DEVICES(Deferred);

}  // namespace
}  // namespace zono
