#include <chrono>
#include <cstdint>
#include <thread>

#include "device_test.hpp"

namespace zono {
namespace {

TEST(Device, ReadsItsNames) {
  EXPECT_EQ(Device("cpu"), Device());
  EXPECT_EQ(Device("cuda").name(), "cuda:0");
  EXPECT_EQ(Device("cuda:12").cuda_index(), 12);
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"}) {
    EXPECT_TRUE(refusal_of([&] { Device{name}; }).starts_with("device must be")) << name;
  }
}

TEST(Device, AnAbsentOneIsAnError) {
  const Context context{.device = Device("cuda:63")};
  EXPECT_THROW((Array<float, 1>(context, {1})), DeviceError);
}

TEST(View, IndexesThroughItsStrides) {
  std::array<int, 6> numbers = {0, 1, 2, 3, 4, 5};
  const View<int, 2> rows(numbers.data(), {2, 3});
  const View<const int, 2> mirrored = View<int, 2>(&numbers[2], {3, 2}, {-1, 3});
  EXPECT_EQ(rows(1, 2), 5);
  EXPECT_EQ(mirrored(2, 1), 3);
  EXPECT_EQ(AnyView<const int>(rows).strides(), (Shape{3, 1}));
}

TEST(Threads, TheirNumberIsLimitedAndDoesNotChangeTheResult) {
  EXPECT_THROW(set_num_threads(0), std::invalid_argument);
  EXPECT_THROW(set_num_threads(1025), std::invalid_argument);

  const int usual = num_threads();
  std::vector<float> image(90'000);
  std::ranges::generate(image, [random = std::minstd_rand(1)]() mutable { return random() % 256; });
  std::vector<float> first;
  for (const int threads : {1, 7, 2, 16, usual}) {
    set_num_threads(threads);
    std::vector<float> out(image.size());
    image::bilateral<float>({}, {image.data(), {150, 200, 3}}, {out.data(), {150, 200, 3}},
                            {.sigma_space = {5}, .sigma_range = {60}});
    first = first.empty() ? out : first;
    EXPECT_EQ(out, first) << threads << " threads";
  }
}

TEST(Interrupt, StopsACallAndTheNextOneWorks) {
  struct Stop {};
  constexpr index_t kPoints = 200'000;
  std::vector<float> positions(kPoints * 16);
  std::ranges::generate(positions,
                        [random = std::minstd_rand(1)]() mutable { return random() % 100; });
  set_num_threads(1);  // So that the call outlasts the hook's interval on any machine.
  const Context impatient{.interrupt = [] { throw Stop(); }};
  EXPECT_THROW(lattice::Lattice<float>(impatient, {positions.data(), {kPoints, 16}}), Stop);
  set_num_threads(2);
  EXPECT_EQ(lattice::Lattice<float>({}, {positions.data(), {1, 16}}).num_vertices(), 17);
}

TEST(LastingBuffer, TakesOnlyAnIdleBlockOfItsOwnSize) {
  constexpr std::size_t kMiB = 1 << 20;
  empty_cache();
  const void* idle = Buffer::lasting_on_host(8 * kMiB).data();
  const Buffer smaller = Buffer::lasting_on_host(6 * kMiB);
  EXPECT_EQ(smaller.size(), 6 * kMiB);
  EXPECT_NE(smaller.data(), idle);
  EXPECT_EQ(Buffer::lasting_on_host(8 * kMiB).data(), idle);
}

TEST(LastingBuffer, RefusesWhatCannotFit) {
  EXPECT_EQ(Buffer::lasting_on_host(0).size(), 0);
  EXPECT_THROW(Buffer::lasting_on_host(std::size_t{1} << 50), MemoryError);
  EXPECT_THROW(Buffer::lasting_on_host(SIZE_MAX), MemoryError);
}

using MemoryTest = DeviceTest;

TEST_P(MemoryTest, RefusesWhatCannotFit) {
  constexpr index_t kHuge = index_t{1} << 40;
  EXPECT_THROW((Array<float, 1>(context(), {kHuge})), MemoryError);
  EXPECT_THROW((Array<float, 2>(context(), {kHuge, kHuge})), MemoryError);
  EXPECT_THROW((Array<float, 1>(context(), {-1})), std::invalid_argument);
  const auto survivor = upload<float, 1>({1, 2}, {2});
  empty_cache();
  expect_close(download(survivor), {1, 2}, 0);
}

TEST_P(MemoryTest, AGpuRefusesHostPointers) {
  std::array<float, 2> point = {1, 2};
  const std::string refusal =
      refusal_of([&] { lattice::Lattice<float>(context(), {point.data(), {1, 2}}); });
  EXPECT_EQ(refusal,
            context().device.is_cuda() ? "positions does not lie on cuda:0" : "nothing was thrown");
}

ZONO_TEST_ON_ALL_DEVICES(MemoryTest);

}  // namespace
}  // namespace zono
