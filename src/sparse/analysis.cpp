// The public `Analysis`.

#include <algorithm>
#include <numeric>
#include <vector>

#include "sparse/front_end.hpp"
#include "sparse/symbolic/analyse.hpp"

namespace zono::sparse {
namespace {

/// The order that the options ask for, if they do.
template <class AnyCall>
std::optional<PooledVector<Vertex>> read_order(AnyCall& call, const AnalysisOptions& options,
                                               index_t size) {
  if (!options.permutation && options.ordering == Ordering::kAuto) {
    return std::nullopt;
  }
  PooledVector<Vertex> order(size);
  if (!options.permutation) {
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
  require_shape("ordering", options.permutation->shape(), {size});
  const auto given = to_host(
      call.backend(), call.input("ordering", *options.permutation, Layout({size})).data, size);
  std::vector<bool> is_taken(size);
  for (index_t i = 0; i < size; ++i) {
    const std::int64_t row = given.data()[i];
    if (row < 0 || row >= size || is_taken[row]) {
      throw_invalid("ordering[", i, "] is ", row, ", but a permutation has each row from 0 to ",
                    size - 1, " once");
    }
    is_taken[row] = true;
    order[i] = static_cast<Vertex>(row);
  }
  return order;
}

template <class AnyCall>
std::shared_ptr<const Analysis::State> analyse_form(AnyCall& call, std::shared_ptr<const Form> form,
                                                    const AnalysisOptions& options) {
  const auto& backend = call.backend();
  const std::shared_ptr<const Structure> structure = form->structure;
  require_grid(options.grid, structure->size());
  const auto order = read_order(call, options, structure->size());
  auto state = std::make_shared<Analysis::State>(backend.context().device, std::move(form));
  state->symbolic =
      std::make_shared<const Symbolic>(order ? analyse_in_order(backend, structure, *order)
                                             : analyse(backend, structure, options.grid));
  if (order) {
    const auto positions = to_host(backend, state->symbolic->positions.data(), structure->size());
    std::vector<std::int32_t> places(order->size());
    for (std::int32_t place = 0; place < std::ssize(places); ++place) {
      places[positions.data()[(*order)[place]]] = place;
    }
    state->places = to_device(backend, places);
  }
  return state;
}

}  // namespace

template <Integer I>
Analysis::Analysis(const Context& context, const Pattern<I>& pattern,
                   const AnalysisOptions& options) {
  run_call(context, {"analyze"}, [&](auto& call) {
    state_ = analyse_form(call, form_of(call.backend(), read_pattern(call, pattern)), options);
  });
}

Analysis::Analysis(const Context& context, const Matrix& a, const AnalysisOptions& options) {
  require_device("A", a.device(), context);
  run_call(context, {"analyze"},
           [&](auto& call) { state_ = analyse_form(call, a.state().form, options); });
}

void Analysis::permutation(const Context& context, const AnyView<std::int64_t>& p) const {
  require_device("the analysis", device(), context);
  require_shape("p", p.shape(), {size()});
  run_call(context, {"Analysis.permutation"}, [&](auto& call) {
    const auto rows = to_host(call.backend(), state_->symbolic->rows.data(), size());
    const auto places = to_host(call.backend(), state_->places.data(), state_->places.size());
    std::vector<std::int64_t> order(size());
    for (index_t position = 0; position < size(); ++position) {
      order[places.size() == 0 ? position : places.data()[position]] = rows.data()[position];
    }
    call.backend().upload(order.data(), call.output("p", p, Layout({size()})),
                          order.size() * sizeof(std::int64_t));
  });
}

Entries Analysis::pattern(const Context& context) const {
  require_device("the analysis", device(), context);
  const Form& form = *state_->form;
  Entries entries;
  dispatch(context, {"Analysis.pattern"}, [&](const auto& backend) {
    const auto copy_of = [&](const std::int32_t* indices) {
      auto copy = backend.template allocate<std::int32_t>(form.convention.entries);
      backend.copy(indices, copy.data(), copy.size() * sizeof(std::int32_t));
      return copy;
    };
    entries = {copy_of(form.outer()), copy_of(form.inner()), {}};
  });
  if (form.convention.is_transposed()) {
    std::swap(entries.outer, entries.inner);
  }
  return entries;
}

index_t Analysis::num_entries() const { return state_->symbolic->plan.panel_entries; }

index_t Analysis::size() const { return state_->symbolic->size(); }

Device Analysis::device() const { return state_->device; }

template Analysis::Analysis(const Context&, const Pattern<std::int32_t>&, const AnalysisOptions&);
template Analysis::Analysis(const Context&, const Pattern<std::int64_t>&, const AnalysisOptions&);

}  // namespace zono::sparse
