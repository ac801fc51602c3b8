#pragma once

// What the process keeps of deferred calls, until `raise_deferred`.

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "core/call/check.hpp"

namespace zono {

/// Throws the error of a failed check. That of a call which may be deferred owns all that it reads.
using Raiser = std::function<void(const Failure&)>;

/// Tokens rise with each call, and are not 0.
std::uint32_t new_token();

/// For a call on the host, which has failed.
void defer_error(std::uint32_t token, std::exception_ptr error);

/// For a call on a GPU, which may yet fail. Those of the last few thousand calls are kept, which is
/// more than a stream can queue, and those of a call that has failed.
void keep_raisers(std::uint32_t token, std::vector<Raiser> raisers);

/// Likewise for a captured call, for as long as the pointer lives.
std::shared_ptr<void> keep_raisers_of_graph(std::uint32_t token, std::vector<Raiser> raisers);

}  // namespace zono
