// The public `Index`: its checks, its lock, and how it grows.

#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "core/parallel/fair_lock.hpp"
#include "so3/index/growing_part.hpp"
#include "so3/index/query.hpp"
#include "so3/index/zone_store.hpp"
#include "so3/pairs.hpp"

namespace zono::so3 {
namespace {

constexpr index_t kMaxRows = std::numeric_limits<std::int32_t>::max();

constexpr Signature kRows = "rotations(n, 4) ->";

/// Planners make calls with one row on the host, which take less time than a `Call` does.
template <class T>
bool is_lone_row(const Context& context, const AnyView<T>& view) {
  return !context.device.is_cuda() && view.rank() == 1 && view.strides()[0] == 1;
}

}  // namespace

template <Real T>
struct Index<T>::State {
  Device device;
  Convention convention;
  ZoneStore<T> zone;
  RowStore<T> tail;
  std::vector<GrowingPart<T>> parts;
  Catalogue<T> catalogue{};
  FairLock lock;

  State(const Context& context, const Convention& given)
      : device(context.device),
        convention(given),
        zone(context, given),
        tail{{context, {kTailCapacity}}, {context, {kTailCapacity}}} {
    catalogue.zone = zone.view;
    catalogue.tail = tail.view();
    parts.reserve(kMaxParts);
  }

  void require_device(const Context& context) const {
    if (context.device != device) {
      throw_invalid("the index lies on ", device.name(), ", not on ", context.device.name());
    }
  }

  /// Calls `body(rotations)` for a lone row, and tells whether the row was good. If not, the usual
  /// way says what is wrong with it.
  template <class Body>
  bool with_lone_row(Reals row, const Body& body) const {
    FailureRecord record{};
    body(in_convention(row, Check({&record}, 0), convention));
    return !record.first();
  }

  template <Real U>
  void add(const Context& context, const AnyView<const U>& rotations, bool are_saved) {
    require_device(context);
    const bool is_one = rotations.rank() == 1 && rotations.extent(0) == 4;
    const index_t count = is_one ? 1 : match_rotations(kRows, shapes_of(rotations))["n"];
    const auto held = lock.for_writing();
    if (count > kMaxRows - catalogue.size) {
      throw_invalid("rotations has ", count, " rows and the index ", catalogue.size,
                    ", but the limit is 2^31 - 1 = ", kMaxRows, " in all");
    }
    const bool is_lone = is_lone_row(context, rotations);
    if (is_lone && add_here(rotations.data(), are_saved)) {
      return;
    }
    const bool fits_tail = catalogue.tail_size + count <= kTailCapacity;
    Growth growth;
    run_call(context, {"Index.add"}, [&](auto& call) {
      call.backend().await_users(this);
      const Input<U> rows =
          are_saved ? call.input("rotations", rotations, Layout(rotations.shape()), kRotationRule)
                    : read_rows(call, "rotations", rotations, without_last(rotations.shape(), 1),
                                kRotationRule);
      const Arrivals<T> arrivals = {in_convention(rows.data, rows.check, convention), count,
                                    catalogue.size, are_saved};
      if (fits_tail) {
        enter(call.backend(), zone.view, arrivals, free_row(), free_number());
      } else {
        growth = merge(call.backend(), arrivals);
      }
    });
    if (is_lone && !fits_tail) {
      growth.part.make_room(CpuBackend(context), most_size_after(growth.parts_kept));
    }
    catalogue.size += count;
    catalogue.tail_size = fits_tail ? catalogue.tail_size + count : 0;
    if (!fits_tail) {
      adopt(std::move(growth));
    }
  }

  /// The tail's rows, and those of the parts from `first_part` on, in the order of their numbers.
  template <class AnyBackend>
  void list_rows(const AnyBackend& backend, std::size_t first_part, index_t first_number,
                 Quaternion<T>* out) const {
    for (std::size_t part = first_part; part < parts.size(); ++part) {
      parts[part].list(backend, first_number, out);
    }
    unsort(backend, tail.view(), catalogue.tail_size, first_number, out);
  }

 private:
  /// A new part that is to replace the tail and all but the first parts.
  struct Growth {
    std::size_t parts_kept = 0;
    GrowingPart<T> part;
  };

  Quaternion<T>* free_row() { return tail.rotations.data() + catalogue.tail_size; }
  std::uint32_t* free_number() { return tail.numbers.data() + catalogue.tail_size; }

  /// Of the part that follows so many others.
  index_t most_size_after(std::size_t count) const {
    return count == 0 ? kMaxRows : (parts[count - 1].size() - 1) / kPartRatio;
  }

  /// Returns false if the lone row is bad, or the tail is full.
  bool add_here(Reals row, bool is_saved) {
    const auto enter_tail = [&](const Rotations& rows) {
      Arrivals<T>{rows, 1, catalogue.size, is_saved}.enter(zone.view, 0, free_row(), free_number());
    };
    if (catalogue.tail_size == kTailCapacity || !with_lone_row(row, enter_tail)) {
      return false;
    }
    // A part's numbers must have no gaps, so the row cannot pass others in the tail.
    const bool is_taken = catalogue.tail_size == 0 && !parts.empty() &&
                          parts.back().take(*free_row(), *free_number());
    catalogue.tail_size += is_taken ? 0 : 1;
    ++catalogue.size;
    return true;
  }

  template <class AnyBackend>
  Growth merge(const AnyBackend& backend, const Arrivals<T>& arrivals) const {
    std::size_t kept = parts.size();
    index_t old_rows = catalogue.tail_size;
    // The rows that have come since a part was built pay for building it again.
    const auto is_due = [&](const GrowingPart<T>& part) {
      const index_t since = part.size() - part.built_size() + old_rows + arrivals.count;
      return part.built_size() <= kPartRatio * since;
    };
    while (kept > 0 && is_due(parts[kept - 1])) {
      old_rows += parts[--kept].size();
    }
    const index_t first_number = catalogue.size - old_rows;
    auto rows = backend.template allocate<Quaternion<T>>(old_rows + arrivals.count);
    list_rows(backend, kept, first_number, rows.data());
    enter(backend, zone.view, arrivals, rows.data() + old_rows, nullptr);
    return {kept, GrowingPart<T>(build_part(backend, zone.view, rows, first_number))};
  }

  void adopt(Growth growth) noexcept {
    // A ball of radius r takes up 4/3 pi r^3 of the pi^2 that all rotations do.
    constexpr double kBallShare = 4 / (3 * std::numbers::pi);
    parts.resize(growth.parts_kept);
    parts.push_back(std::move(growth.part));
    double even_rows = 0;
    catalogue.part_count = 0;
    for (const GrowingPart<T>& part : parts) {
      catalogue.parts[catalogue.part_count++] = part.view();
      even_rows += part.has_cells() ? static_cast<double>(part.size()) : 0;
    }
    catalogue.density = static_cast<float>(even_rows * zone.view.image_count() * kBallShare);
  }
};

template <Real T>
Index<T>::Index(const Context& context, const Convention& convention)
    : state_(std::make_shared<State>(context, convention)) {}

template <Real T>
Index<T>::Index(const Context& context, const AnyView<const T>& rotations,
                const Convention& convention)
    : Index(context, convention) {
  add(context, rotations);
}

template <Real T>
template <Real U>
void Index<T>::query(const Context& context, const std::type_identity_t<AnyView<const U>>& q,
                     const AnyView<T>& distances, const AnyView<index_t>& indices) const {
  State& state = *state_;
  state.require_device(context);
  const index_t k = distances.rank() == 0 ? 0 : distances.extent(-1);
  if (k < 1) {
    throw_invalid("k, the last extent of distances, must be at least 1");
  }
  const auto held = state.lock.for_reading();
  const auto query_here = [&](const Rotations& row) {
    query_nearest_here<T>(state.catalogue, state.catalogue.zone.enter(row, 0), k,
                          {distances.data(), indices.data()});
  };
  if (is_lone_row(context, q) && is_lone_row(context, distances) && is_lone_row(context, indices) &&
      q.extent(0) == 4 && indices.extent(0) == k && k < kLongRun &&
      state.with_lone_row(q.data(), query_here)) {
    return;
  }
  const Match match = match_query(shapes_of(Shape(), q), k);
  match.require_results(shapes_of(distances, indices));
  const Shape batch = match.batch();
  const Layout answers(distances.shape());
  run_call(context, {"Index.query", Needs::kNoWait}, [&](auto& call) {
    const Queries queries = {read_rotations(call, "q", q, batch, state.convention), product(batch)};
    const Run<T> out = {call.output("distances", distances, answers),
                        call.output("indices", indices, answers)};
    call.backend().use(&state);
    query_nearest(call.backend(), state.catalogue, queries, k, out);
    if (call.backend().is_deferred()) {
      spoil_lines(call.backend(), queries.rotations, View<T, 2>(out.distances, {queries.count, k}));
    }
  });
}

template <Real T>
template <Real U>
Neighbours<T> Index<T>::query_radius(const Context& context,
                                     const std::type_identity_t<AnyView<const U>>& q,
                                     double radius) const {
  State& state = *state_;
  state.require_device(context);
  if (std::isnan(radius) || radius < 0) {
    throw_invalid("radius must be 0 or more, not ", radius);
  }
  const Shape batch = Match(kQueryRadius, shapes_of(Shape(), q)).batch();
  const auto held = state.lock.for_reading();
  Neighbours<T> found;
  run_call(context, {"Index.query_radius"}, [&](auto& call) {
    const Queries queries = {read_rotations(call, "q", q, batch, state.convention), product(batch)};
    found = query_within(call.backend(), state.catalogue, queries, radius);
  });
  return found;
}

template <Real T>
template <Real U>
void Index<T>::add(const Context& context,
                   const std::type_identity_t<AnyView<const U>>& rotations) {
  state_->add(context, rotations, false);
}

template <Real T>
Array<T, 2> Index<T>::save(const Context& context) const {
  state_->require_device(context);
  const auto held = state_->lock.for_reading();
  Array<T, 2> rows(context, {state_->catalogue.size, 4});
  dispatch(context, {"Index.save"}, [&](const auto& backend) {
    state_->list_rows(backend, 0, 0, reinterpret_cast<Quaternion<T>*>(rows.data()));
  });
  return rows;
}

template <Real T>
void Index<T>::restore(const Context& context, const AnyView<const T>& saved) {
  state_->add(context, saved, true);
}

template <Real T>
index_t Index<T>::size() const {
  const auto held = state_->lock.for_reading();
  return state_->catalogue.size;
}

template <Real T>
Device Index<T>::device() const {
  return state_->device;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(T, U)                                                                 \
  template void Index<T>::query<U>(const Context&, const AnyView<const U>&, const AnyView<T>&, \
                                   const AnyView<index_t>&) const;                             \
  template Neighbours<T> Index<T>::query_radius<U>(const Context&, const AnyView<const U>&,    \
                                                   double) const;                              \
  template void Index<T>::add<U>(const Context&, const AnyView<const U>&)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float, float);
ZONO_INSTANTIATE(float, double);
ZONO_INSTANTIATE(double, float);
ZONO_INSTANTIATE(double, double);
template class Index<float>;
template class Index<double>;

}  // namespace zono::so3
