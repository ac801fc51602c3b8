#pragma once

#include <functional>

#include "zono/types.hpp"

namespace zono {

/// Calls `task(i)` for each i below `count` on all threads, and `poll()` on the calling thread
/// after each task that it ran. The first exception from either stops the rest and is thrown again.
/// A nested call, or one that finds the pool busy, runs on the calling thread alone.
void run_tasks(index_t count, const std::function<void(index_t)>& task,
               const std::function<void()>& poll);

}  // namespace zono
