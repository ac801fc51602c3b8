#pragma once

#include "core/call/call.hpp"
#include "geodesic/sources.hpp"

namespace zono::geodesic {

struct Journey {
  /// It holds the distance.
  Medium medium;
  Check bad_distance;

  index_t count;
  Input<double> tips{};

  std::optional<SourceList> sources{};

  /// Fails for a tip that leads to none of them.
  Check astray{};
};

/// Follows the distance down from the tips. Raises the call's errors.
template <class AnyBackend, Real T>
Paths<T> trace(const Call<AnyBackend>& call, const Journey& journey);

}  // namespace zono::geodesic
