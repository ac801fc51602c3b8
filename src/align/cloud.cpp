#include "align/cloud.hpp"

#include "align/signatures.hpp"

namespace zono::align {
namespace {

template <Real T>
std::shared_ptr<const Cloud::State> prepare(const Context& context,
                                            const AnyView<const T>& points) {
  const index_t count = match_cloud(shapes_of(points))["n"];
  auto state = std::make_shared<Cloud::State>();
  state->device = context.device;
  run_call(context, {"Cloud"}, [&](auto& call) {
    const ReadCloud given = read_cloud(call, "points", points);
    T* const copy =
        state->coordinates.emplace<Array<T, 1>>(call.backend().template allocate<T>(3 * count))
            .data();
    call.backend().copy(given.scan.coordinates.address(0), copy, 3 * count * sizeof(T));
    state->scan = {Reals(copy), count, given.scan.scale};
    state->summary = given.summary;
    state->tree = build_tree(call.backend(), state->scan, count);
  });
  return state;
}

}  // namespace

Cloud::Cloud(const Context& context, const AnyView<const float>& points)
    : state_(prepare(context, points)) {}

Cloud::Cloud(const Context& context, const AnyView<const double>& points)
    : state_(prepare(context, points)) {}

index_t Cloud::size() const { return state_->scan.size; }

Device Cloud::device() const { return state_->device; }

}  // namespace zono::align
