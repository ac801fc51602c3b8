#pragma once

#include <mutex>
#include <shared_mutex>

namespace zono {

/// The system's shared lock lets a stream of readers keep a writer out for good. Here they queue
/// behind it.
class FairLock {
 public:
  std::shared_lock<std::shared_mutex> for_reading() {
    const std::scoped_lock turn(turnstile_);
    return std::shared_lock(mutex_);
  }

  std::unique_lock<std::shared_mutex> for_writing() {
    const std::scoped_lock turn(turnstile_);
    return std::unique_lock(mutex_);
  }

 private:
  std::mutex turnstile_;
  std::shared_mutex mutex_;
};

}  // namespace zono
