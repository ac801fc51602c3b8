#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <utility>

namespace zono {

struct Block {
  void* data = nullptr;
  std::size_t bytes = 0;

  /// Null for a block of Zono's pools. Else the block is part of what dropping this gives back.
  std::shared_ptr<void> loan{};
};

/// Whether a larger block will do. What it wastes matters if the memory is kept for long.
enum class Fit : bool { kLoose, kExact };

/// Blocks of memory kept for reuse, oldest first. A call tends to ask for what the last one freed,
/// and fresh pages, or even a trip to CUDA's pool, cost more than many kernels do.
class IdleBlocks {
 public:
  bool is_empty() const { return count_ == 0; }

  /// The block that fits best, if one does not waste much; else an empty one.
  Block take(std::size_t bytes, Fit fit = Fit::kLoose) {
    const std::size_t most = fit == Fit::kExact ? bytes : bytes + bytes / 2;
    int best = -1;
    for (int i = 0; i < count_; ++i) {
      const std::size_t size = blocks_[i].bytes;
      if (size >= bytes && size <= most && (best < 0 || size <= blocks_[best].bytes)) {
        best = i;
      }
    }
    return best < 0 ? Block() : remove(best);
  }

  /// Keeps the block. What goes over `limit` bytes in all is passed to `dispose`.
  template <class Dispose>
  void keep(Block block, std::size_t limit, const Dispose& dispose) {
    if (block.bytes > limit) {
      dispose(block);
      return;
    }
    while (count_ == kCapacity || bytes_ + block.bytes > limit) {
      dispose(remove(0));
    }
    bytes_ += block.bytes;
    blocks_[count_++] = std::move(block);
  }

  template <class Dispose>
  void clear(const Dispose& dispose) {
    std::for_each_n(blocks_.begin(), count_,
                    [&](Block& block) { dispose(std::exchange(block, {})); });
    count_ = 0;
    bytes_ = 0;
  }

 private:
  static constexpr int kCapacity = 64;

  Block remove(int index) {
    Block block = std::move(blocks_[index]);
    std::shift_left(blocks_.begin() + index, blocks_.begin() + count_--, 1);
    bytes_ -= block.bytes;
    return block;
  }

  std::array<Block, kCapacity> blocks_;
  int count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace zono
