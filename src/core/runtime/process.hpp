#pragma once

#include <pthread.h>
#include <unistd.h>

namespace zono {

/// What `getpid` gives. Every loop and every call on a GPU asks, to notice a fork, and in a sandbox
/// a system call takes microseconds.
inline pid_t this_process() {
  static pid_t process = [] {
    pthread_atfork(nullptr, nullptr, [] { process = getpid(); });
    return getpid();
  }();
  return process;
}

}  // namespace zono
