#include "optimize/model/cpu/interpreter.hpp"

#include <numeric>
#include <vector>

namespace zono::optimize {
namespace {

/// Long rows fill vectors by themselves, unless their entries must be gathered one by one.
bool has_short_rows(const Plan& plan) {
  index_t longest = *std::max_element(plan.extents.begin() + static_cast<int>(Source::kParameters),
                                      plan.extents.begin() + static_cast<int>(Source::kBuffer));
  for (const Phase& phase : plan.phases) {
    for (const Loop& loop : phase.loops) {
      longest = std::max(longest, loop.size);
    }
  }
  return longest <= (plan.gathers ? 8192 : 256);
}

}  // namespace

template <Real T>
Interpreter<T>::Interpreter(const CpuBackend& cpu, const Code& code, bool flushes)
    : cpu_(cpu), code_(code), lanes_(vector_lanes<T>()) {
  machine_.rows = has_short_rows(code.plan) ? lanes_ : 1;
  machine_.flushes = flushes;
  registers_ = cleared(code.vectors * lanes_);
  machine_.registers = registers_.data();
  output_ = cpu.allocate<T>(code.plan.array_length * rows());
  own(Source::kBuffer);
}

template <Real T>
Array<T, 1> Interpreter<T>::cleared(index_t count) const {
  auto array = cpu_.allocate<T>(count);
  std::fill_n(array.data(), count, 0);
  return array;
}

template <Real T>
void Interpreter<T>::run(int live) {
  machine_.live = live;
  for (std::size_t phase = 0; phase < code_.steps.size(); ++phase) {
    execute(machine_, code_.steps[phase].scalars, 0, 1);
    for (const Code::Pass& pass : code_.steps[phase].passes) {
      run_pass(pass);
    }
    for (const int id : code_.plan.phases[phase].scans) {
      scan(id);
    }
  }
}

template <Real T>
void Interpreter<T>::run_pass(const Code::Pass& pass) {
  const index_t size = pass.loop->size;
  const index_t count = std::ssize(pass.loop->sums);
  // The registers of a loop's sums are adjacent.
  const index_t first = count == 0 ? 0 : code_.registers[pass.loop->sums[0]].offset * lanes_;
  T* const sums = machine_.registers + first;
  std::fill_n(sums, count * lanes_, 0);
  const auto across = [&](const T* vector) {
    return std::accumulate(vector, vector + lanes_, 0.0);
  };
  if (size <= kTaskEntries) {
    run_range(machine_, pass, 0, size);
    for (index_t k = 0; k < count && rows() == 1; ++k) {
      std::fill_n(sums + k * lanes_, lanes_, static_cast<T>(across(sums + k * lanes_)));
    }
    return;
  }
  const index_t tasks = ceil_div(size, kTaskEntries);
  std::vector<double> parts(count * tasks);
  cpu_.parallel_for(size, kTaskEntries, [&](index_t begin, index_t end) {
    Array<T, 1> registers = cleared(registers_.size());
    Machine<T> machine = machine_;
    machine.registers = registers.data();
    std::copy_n(machine_.registers, code_.scalar_vectors * lanes_, machine.registers);
    run_range(machine, pass, begin, end);
    for (index_t k = 0; k < count; ++k) {
      parts[k * tasks + begin / kTaskEntries] = across(machine.registers + first + k * lanes_);
    }
  });
  for (index_t k = 0; k < count; ++k) {
    const double* own_parts = parts.data() + k * tasks;
    const double total = std::accumulate(own_parts, own_parts + tasks, 0.0);
    std::fill_n(sums + k * lanes_, lanes_, static_cast<T>(total));
  }
}

template <Real T>
void Interpreter<T>::run_range(const Machine<T>& machine, const Code::Pass& pass, index_t begin,
                               index_t end) {
  T* const buffer = copies_[static_cast<int>(Source::kBuffer)].data();
  const int tile = kTile * lanes_ / rows();
  for (index_t first = begin; first < end; first += tile) {
    const int count = static_cast<int>(std::min<index_t>(tile, end - first));
    execute(machine, pass.instructions, first, count);
    for (std::size_t k = 0; k < pass.stored.size(); ++k) {
      const std::optional<index_t>& offset = pass.loop->stores[k].offset;
      T* to = (offset ? buffer + *offset * rows() : output_.data()) + first * rows();
      const T* from = machine.registers + pass.stored[k].offset * lanes_;
      const int run = pass.stored[k].step == 1 ? count * rows() : rows();
      for (int done = 0; done < count * rows(); done += run) {
        std::copy_n(from, run, to + done);
      }
    }
  }
}

template <Real T>
void Interpreter<T>::scan(int id) {
  const Node& node = code_.plan.nodes[id];
  const Place& place = code_.plan.places[node.operands[0]];
  const int given_rows = machine_.rows_of(place.source);
  const T* from = machine_.sources[static_cast<int>(place.source)] + place.offset * given_rows;
  T* to = own(Source::kBuffer) + code_.plan.places[id].offset * rows();
  const index_t stride = node.integers[1];
  for (index_t i = 0; i < node.size; ++i) {
    const bool is_first = i / stride % node.integers[0] == 0;
    for (int row = 0; row < rows(); ++row) {
      const T term = from[i * given_rows + (given_rows > 1 ? row : 0)];
      to[i * rows() + row] = is_first ? term : to[(i - stride) * rows() + row] + term;
    }
  }
}

template class Interpreter<float>;
template class Interpreter<double>;

}  // namespace zono::optimize
