// The public `Index`: its checks, its lock, and how it grows.

#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/parallel/fair_lock.hpp"
#include "se3/front_end.hpp"
#include "se3/steps.hpp"
#include "so3/index/zone_store.hpp"

namespace zono::se3 {

template <Real T>
struct Index<T>::State {
  Device device;
  bool scalar_first;
  so3::ZoneStore<T> zone;
  Array<Row<T>, 1> tail;
  std::vector<PartStore<T>> parts;
  Catalogue<T> catalogue{};

  FairLock lock;

  State(const Context& context, const Options& options)
      : device(context.device),
        scalar_first(options.scalar_first),
        zone(context, {.symmetry = options.symmetry}),
        tail(context, {kTailCapacity + 1}) {
    require_weight(options);
    catalogue.zone = zone.view;
    catalogue.weight = options.weight;
    catalogue.tail = tail.data();
    parts.reserve(kMaxParts);
  }

  void require_device(const Context& context) const {
    if (context.device != device) {
      throw_invalid("the index lies on ", device.name(), ", not on ", context.device.name());
    }
  }

  template <Real U>
  void add(const Context& context, const AnyView<const U>& poses, bool are_saved) {
    constexpr index_t kMaxRows = std::numeric_limits<std::int32_t>::max();
    require_device(context);
    const Shape batch = batch_of("poses", poses.shape());
    if (batch.size() > 1) {
      throw_invalid("poses must have shape (n, 7) or (n, 4, 4), not ", format_shape(poses.shape()));
    }
    const index_t count = product(batch);
    const auto held = lock.for_writing();
    if (count > kMaxRows - catalogue.size) {
      throw_invalid("poses has ", count, " rows and the index ", catalogue.size,
                    ", but the limit is 2^31 - 1 = ", kMaxRows, " in all");
    }
    const bool fits_tail = catalogue.tail_size + count <= kTailCapacity;
    Growth growth;
    run_call(context, {"se3.Index.add"}, [&](auto& call) {
      call.backend().await_users(this);
      const Arrivals arrivals{read_poses(call, "poses", poses, batch, scalar_first && !are_saved),
                              count, are_saved};
      if (catalogue.size == 0) {
        call.backend().zero(tail.data(), sizeof(Row<T>) * tail.size());  // Searches read ahead.
      }
      if (fits_tail) {
        enter(call.backend(), catalogue, arrivals, tail.data() + catalogue.tail_size);
      } else {
        growth = merge(call.backend(), arrivals);
      }
    });
    catalogue.size += count;
    catalogue.tail_size = fits_tail ? catalogue.tail_size + count : 0;
    if (!fits_tail) {
      adopt(std::move(growth));
    }
  }

 private:
  /// A new part that is to replace the tail and all but the first parts.
  struct Growth {
    std::size_t parts_kept = 0;
    PartStore<T> part;
  };

  template <class AnyBackend>
  Growth merge(const AnyBackend& backend, const Arrivals& arrivals) const {
    std::size_t kept = parts.size();
    index_t count = catalogue.tail_size + arrivals.count;
    while (kept > 0 && parts[kept - 1].tree.size <= kPartRatio * count) {
      count += parts[--kept].tree.size;
    }
    auto rows = backend.template allocate<Row<T>>(count);
    Row<T>* next = rows.data();
    const auto append = [&](const Row<T>* old, index_t size) {
      backend.copy(old, std::exchange(next, next + size), size * sizeof(Row<T>));
    };
    for (std::size_t part = kept; part < parts.size(); ++part) {
      append(parts[part].rows.data(), parts[part].tree.size);
    }
    append(tail.data(), catalogue.tail_size);
    enter(backend, catalogue, arrivals, next);
    return {kept, build_part(backend, rows, catalogue.weight)};
  }

  void adopt(Growth growth) noexcept {
    parts.resize(growth.parts_kept);
    parts.push_back(std::move(growth.part));
    catalogue.part_count = static_cast<int>(parts.size());
    catalogue.parts[growth.parts_kept] = parts.back().view();
  }
};

template <Real T>
Index<T>::Index(const Context& context, const Options& options)
    : state_(std::make_shared<State>(context, options)) {}

template <Real T>
Index<T>::Index(const Context& context, const AnyView<const T>& poses, const Options& options)
    : Index(context, options) {
  add(context, poses);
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
  const Shape batch = batch_of("q", q.shape());
  const Layout answers(joined(batch, {k}));
  require_shape("distances", distances.shape(), answers.shape);
  require_shape("indices", indices.shape(), answers.shape);
  const auto held = state.lock.for_reading();
  run_call(context, {"se3.Index.query", Needs::kNoWait}, [&](auto& call) {
    const Poses queries = read_poses(call, "q", q, batch, state.scalar_first);
    const so3::Run<T> out = {call.output("distances", distances, answers),
                             call.output("indices", indices, answers)};
    call.backend().use(&state);
    query_nearest(call.backend(), state.catalogue, queries, product(batch), k, out);
  });
}

template <Real T>
template <Real U>
so3::Neighbours<T> Index<T>::query_radius(const Context& context,
                                          const std::type_identity_t<AnyView<const U>>& q,
                                          double radius) const {
  State& state = *state_;
  state.require_device(context);
  if (std::isnan(radius) || radius < 0) {
    throw_invalid("radius must be 0 or more, not ", radius);
  }
  const Shape batch = batch_of("q", q.shape());
  const auto held = state.lock.for_reading();
  so3::Neighbours<T> found;
  run_call(context, {"se3.Index.query_radius"}, [&](auto& call) {
    const Poses queries = read_poses(call, "q", q, batch, state.scalar_first);
    found = query_within(call.backend(), state.catalogue, queries, product(batch), radius);
  });
  return found;
}

template <Real T>
template <Real U>
void Index<T>::add(const Context& context, const std::type_identity_t<AnyView<const U>>& poses) {
  state_->add(context, poses, false);
}

template <Real T>
Array<T, 2> Index<T>::save(const Context& context) const {
  state_->require_device(context);
  const auto held = state_->lock.for_reading();
  const Catalogue<T>& catalogue = state_->catalogue;
  Array<T, 2> rows(context, {catalogue.size, 7});
  dispatch(context, {"se3.Index.save"}, [&](const auto& backend) {
    for (const PartStore<T>& part : state_->parts) {
      save_rows(backend, part.rows.data(), part.tree.size, rows.data());
    }
    save_rows(backend, catalogue.tail, catalogue.tail_size, rows.data());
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
#define ZONO_INSTANTIATE(T, U)                                                                   \
  template void Index<T>::query<U>(const Context&, const AnyView<const U>&, const AnyView<T>&,   \
                                   const AnyView<index_t>&) const;                               \
  template so3::Neighbours<T> Index<T>::query_radius<U>(const Context&, const AnyView<const U>&, \
                                                        double) const;                           \
  template void Index<T>::add<U>(const Context&, const AnyView<const U>&)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float, float);
ZONO_INSTANTIATE(float, double);
ZONO_INSTANTIATE(double, float);
ZONO_INSTANTIATE(double, double);

template class Index<float>;
template class Index<double>;

}  // namespace zono::se3
