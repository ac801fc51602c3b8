#include "core/call/deferred.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "core/cuda/backend.hpp"
#include "core/runtime/process.hpp"

namespace zono {

#ifndef ZONO_WITH_CUDA
bool has_failed_on_gpu(std::uint32_t /*token*/) { return false; }
std::map<std::uint32_t, Failure> take_gpu_failures() { return {}; }
#endif

namespace {

constexpr std::uint32_t kRecentCalls = 4096;

struct Pending {
  std::uint32_t token = 0;
  std::vector<Raiser> raisers;
};

struct Deferred {
  pid_t process = this_process();
  std::mutex mutex;
  std::vector<Pending> recent{kRecentCalls};
  std::map<std::uint32_t, std::vector<Raiser>> of_graphs;
  std::map<std::uint32_t, std::vector<Raiser>> of_failures;
  std::exception_ptr host_error;
  std::uint32_t host_token = 0;

  /// A forked child starts afresh. None is ever destroyed.
  static Deferred& of_this_process() {
    static std::atomic<Deferred*> current = nullptr;
    Deferred* known = current;
    while (known == nullptr || known->process != this_process()) {
      auto fresh = std::make_unique<Deferred>();
      if (current.compare_exchange_strong(known, fresh.get())) {
        known = fresh.release();
      }
    }
    return *known;
  }

  void forget(std::uint32_t token, std::vector<Raiser> raisers) {
    if (token != 0 && has_failed_on_gpu(token)) {
      of_failures[token] = std::move(raisers);
    }
  }

  Raiser raiser_of(std::uint32_t token, int check) const {
    for (const auto* kept : {&of_graphs, &of_failures}) {
      if (const auto found = kept->find(token); found != kept->end()) {
        return found->second[check];
      }
    }
    if (const Pending& pending = recent[token % kRecentCalls]; pending.token == token) {
      return pending.raisers[check];
    }
    return [](const Failure& /*failure*/) {
      throw std::invalid_argument("a deferred call had a bad value; run it at once to learn which");
    };
  }
};

}  // namespace

std::uint32_t new_token() {
  static std::atomic<std::uint32_t> last = 0;
  const std::uint32_t token = ++last;
  return token != 0 ? token : ++last;
}

void defer_error(std::uint32_t token, std::exception_ptr error) {
  Deferred& deferred = Deferred::of_this_process();
  const std::scoped_lock lock(deferred.mutex);
  if (!deferred.host_error) {
    deferred.host_error = std::move(error);
    deferred.host_token = token;
  }
}

void keep_raisers(std::uint32_t token, std::vector<Raiser> raisers) {
  Deferred& deferred = Deferred::of_this_process();
  const std::scoped_lock lock(deferred.mutex);
  Pending oldest =
      std::exchange(deferred.recent[token % kRecentCalls], {token, std::move(raisers)});
  deferred.forget(oldest.token, std::move(oldest.raisers));
}

std::shared_ptr<void> keep_raisers_of_graph(std::uint32_t token, std::vector<Raiser> raisers) {
  Deferred& deferred = Deferred::of_this_process();
  const auto release = [token](Deferred* keeper) {
    const std::scoped_lock lock(keeper->mutex);
    keeper->forget(token, std::move(keeper->of_graphs.extract(token).mapped()));
  };
  const std::scoped_lock lock(deferred.mutex);
  deferred.of_graphs[token] = std::move(raisers);
  return {&deferred, release};
}

void raise_deferred() {
  Deferred& deferred = Deferred::of_this_process();
  // Taken without the lock: a graph's destructor needs that, and CUDA may wait for the destructor.
  const std::map<std::uint32_t, Failure> failures = take_gpu_failures();
  const std::scoped_lock lock(deferred.mutex);
  const std::exception_ptr host_error = std::exchange(deferred.host_error, nullptr);
  const bool gpu_was_first =
      !failures.empty() && (!host_error || failures.begin()->first < deferred.host_token);
  const Raiser raise =
      gpu_was_first ? deferred.raiser_of(failures.begin()->first, failures.begin()->second.id)
                    : Raiser();
  deferred.of_failures.clear();
  if (raise) {
    raise(failures.begin()->second);
  }
  if (host_error) {
    std::rethrow_exception(host_error);
  }
}

}  // namespace zono
