#pragma once

// A cloud as both front ends take it, whether from an array or a `Cloud`.

#include "align/passes.hpp"
#include "core/call/call.hpp"
#include "zono/align.hpp"

namespace zono::align {

struct Cloud::State {
  Device device;
  std::variant<Array<float, 1>, Array<double, 1>> coordinates;
  Scan scan;
  Summary summary;
  Tree tree;
};

struct ReadCloud {
  /// In the scale of its summary.
  Scan scan;
  Summary summary;

  /// Null if it has none yet.
  const Tree* tree = nullptr;
};

/// Raises the call's errors, and so waits.
template <class AnyBackend, Real T>
ReadCloud read_cloud(Call<AnyBackend>& call, const char* name, const AnyView<const T>& points) {
  const Input<T> input = call.input(name, points, Layout(points.shape()));
  const Summary summary = summarise(call.backend(), input.data, points.extent(0), input.check);
  call.raise_failure();
  return {{input.data, points.extent(0), summary.scale}, summary};
}

template <class AnyBackend>
ReadCloud read_cloud(Call<AnyBackend>& call, const char* name, const Cloud& cloud) {
  const Cloud::State& state = cloud.state();
  if (const Device device = call.backend().context().device; state.device != device) {
    throw_invalid(name, " is a cloud on ", state.device.name(), ", not on ", device.name());
  }
  return {state.scan, state.summary, &state.tree};
}

}  // namespace zono::align
