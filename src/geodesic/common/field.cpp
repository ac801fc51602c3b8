#include "geodesic/field.hpp"

#include "core/call/call.hpp"
#include "geodesic/common/slots.hpp"
#include "geodesic/probe.hpp"

namespace zono::geodesic {
namespace {

ZONO_INLINE void write(const Field& field, const Results& results, index_t item, double value,
                       Label label) {
  const bool is_finite = field.is_finite(value);
  value = is_finite ? value : kUnreached;
  const bool is_negative = !results.level.is_null() && results.level[item] < 0;
  if (!results.out.store(item, is_negative ? -value : value) && is_finite) {
    results.overflow.fail(item);
  }
  if (results.nearest != nullptr) {
    results.nearest[item] = is_finite ? source_of(label) : -1;
  }
}

struct WriteField {
  Field field;
  Results results;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    if (grid.contains(site.point)) {
      const index_t row = site.problem * grid.slots() + site.slot;
      const index_t problem = field.medium.first_problem + site.problem;
      write(field, results, problem * grid.points() + grid.index_of(site.point), field.values[row],
            field.label(row));
    }
  }
};

struct WriteCarried {
  Field field;
  const double* carried;
  RealOutput out;

  ZONO_INLINE void operator()(const TiledGrid<>& grid, const Site& site) const {
    if (grid.contains(site.point)) {
      const index_t row = site.problem * grid.slots() + site.slot;
      const index_t problem = field.medium.first_problem + site.problem;
      out.store(problem * grid.points() + grid.index_of(site.point),
                field.is_finite(field.values[row]) ? carried[row] : 0);
    }
  }
};

}  // namespace

template <class AnyBackend>
Array<double, 1> unreached(const AnyBackend& backend, index_t count) {
  auto values = backend.template allocate<double>(count);
  for_each(backend, "geodesic.start", count,
           [out = values.data()] ZONO_ANYWHERE(index_t row) { out[row] = kUnreached; });
  return values;
}

template <class AnyBackend>
void write_field(const AnyBackend& backend, const Field& field, index_t problems,
                 const Results& results) {
  const TiledGrid<>& grid = field.medium.grid;
  for_each_slot_unrolled(backend, "geodesic.write", grid, whole(grid), problems,
                         WriteField{field, results}, 4);
}

template <class AnyBackend>
void write_probes(const AnyBackend& backend, const Field& field, index_t problems,
                  const Probes& probes, const Results& results) {
  const auto read = [=] ZONO_ANYWHERE(index_t i) {
    const index_t problem = i / probes.count;
    const index_t first = field.medium.first_problem;
    if (Position<> position; probes.read(field.medium, problem, i % probes.count, position)) {
      const Probe probe(field, problem, position);
      const Probe::Reading reading = probe.read();
      write(field, results, first * probes.count + i, greater(reading.value, probe.start(reading)),
            probe.label(reading));
    }
  };
  for_each(backend, "geodesic.probes", problems * probes.count, read, 512);
}

template <class AnyBackend>
void write_carried(const AnyBackend& backend, const Field& field, index_t problems,
                   const double* carried, RealOutput out) {
  const TiledGrid<>& grid = field.medium.grid;
  for_each_slot(backend, "geodesic.write_carried", grid, whole(grid), problems,
                WriteCarried{field, carried, out}, 4);
}

ZONO_FOR_THIS_BACKEND(unreached);
ZONO_FOR_THIS_BACKEND(write_field);
ZONO_FOR_THIS_BACKEND(write_probes);
ZONO_FOR_THIS_BACKEND(write_carried);

}  // namespace zono::geodesic
