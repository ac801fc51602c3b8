#pragma once

#include <cstddef>

#include "core/runtime/idle_blocks.hpp"

namespace zono {

/// At least `bytes`, aligned to a cache line. Throws `MemoryError` if there is no room.
Block acquire_on_host(std::size_t bytes, Fit fit);

void release_on_host(const Block& block) noexcept;

/// Returns whether the pool held anything.
bool empty_host_pool() noexcept;

}  // namespace zono
