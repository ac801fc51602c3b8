#pragma once

// Lets the host wait for a place in the stream, while the work after it goes on.

#include "core/cuda/backend.hpp"

namespace zono {

/// Queues a signal to the mailbox of a status that has an alarm.
void queue_signal(const CudaBackend& gpu, Status status);

void await_signal(const CudaBackend& gpu, Status status, const char* reason);

}  // namespace zono
