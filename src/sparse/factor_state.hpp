#pragma once

#include <atomic>
#include <exception>
#include <shared_mutex>

#include "core/parallel/fair_lock.hpp"
#include "sparse/front_end.hpp"

namespace zono::sparse {

struct Factor::State {
  State(const Analysis& analysis, const FactorOptions& options, Shape batch)
      : analysis(analysis),
        options(options),
        batch(std::move(batch)),
        cholesky{analysis.state().symbolic, options.decomposition} {}

  const Analysis analysis;
  const FactorOptions options;
  const Shape batch;

  /// The rest changes under the lock.
  FairLock lock;
  std::shared_ptr<const Symmetric> matrix;
  Cholesky cholesky;
  std::atomic<index_t> revision = 0;

  /// Why the panels hold no factor, if they do not.
  std::exception_ptr failure;

  std::shared_lock<std::shared_mutex> usable() {
    auto held = lock.for_reading();
    if (failure) {
      std::rethrow_exception(failure);
    }
    return held;
  }

  /// Also makes sure that the factor lies on the context's device.
  std::shared_lock<std::shared_mutex> usable(const Context& context) {
    require_device("the factor", analysis.device(), context);
    return usable();
  }

  void require_single(const char* method) const {
    if (!batch.empty()) {
      throw_invalid(method, " needs the factor of one matrix, not a batch of shape ",
                    format_shape(batch));
    }
  }
};

}  // namespace zono::sparse
