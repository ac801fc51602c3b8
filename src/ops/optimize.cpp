#include "ops/describe.hpp"
#include "optimize/signatures.hpp"

namespace zono::ops {
namespace {

/// `like` is empty. Later calls take it, to give arrays of the inputs' kind.
constexpr Signature kStart =
    "x0(*a), data?(*b), shared?(*c), lower?(*d), upper?(*e) -> like(0), search()";

struct Request : optimize::Options {
  optimize::Objective objective;
  bool is_stepwise = false;
};

/// Text, or a program and its constants.
template <Real T>
Description<T, Request> with_objective(Description<T, Request> entry) {
  return entry
      .option(
          "source", +[](Request& to, const std::string& text) { to.objective.source = text; })
      .option(
          "program",
          +[](Request& to, const std::string& text) { to.objective.model.program = text; })
      .option(
          "constants", +[](Request& to, const std::vector<double>& numbers) {
            to.objective.model.constants = numbers;
          });
}

template <Real T>
Description<T, Request> with_settings(Description<T, Request> entry) {
  return entry.option("method", &Request::method, {"auto", "chazan-miranker", "bfgs", "brent"})
      .option("xtol", &Request::xtol)
      .option("ftol", &Request::ftol)
      .option("maxiter", &Request::maxiter)
      .option("target", &Request::target)
      .option("beta", &Request::beta)
      .option("q", &Request::q)
      .option("starts", &Request::starts)
      .option("opencl_device", &Request::opencl_device, {0, std::numeric_limits<int>::max()});
}

template <Real T>
void minimize(const Context& context, const In<T>& x0, const MaybeIn<T>& data,
              const MaybeIn<T>& shared, const MaybeIn<double>& lower, const MaybeIn<double>& upper,
              const Out<T>& x, const Out<T>& fun, const Out<index_t>& nit, const Out<index_t>& nfev,
              const Out<index_t>& status, const Request& request) {
  optimize::minimize<T>(context, request.objective, {x0, data, shared, lower, upper},
                        {x, fun, nit, nfev, status}, request);
}

template <Real T>
struct Search {
  optimize::Search<T> loop;
  optimize::Extents extents;
};

template <Real T>
Search<T> start(const Context& context, const In<T>& x0, const MaybeIn<T>& data,
                const MaybeIn<T>& shared, const MaybeIn<double>& lower,
                const MaybeIn<double>& upper, const Out<T>& /*like*/, const Request& request) {
  const optimize::Problems<T> problems{x0, data, shared, lower, upper};
  return {{context, problems, request, request.is_stepwise}, {problems, request}};
}

/// Gives the points that need values, their problems' data, and what all share.
template <Real T>
void ask(const Context& context, Search<T>& search, const In<T>& /*like*/, MoreResults results) {
  const index_t count = search.loop.ask(context);
  const Out<T> x = results.add<T>(search.extents.of_points({count}));
  const Out<T> data = results.add<T>({count, search.extents.data});
  const Out<T> shared = results.add<T>({search.extents.shared.value_or(0)});
  if (count > 0) {
    search.loop.points(context, x, data, shared);
  }
}

template <Real T>
void read(const Context& context, const Search<T>& search, const In<T>& /*like*/,
          MoreResults results) {
  const Shape& batch = search.extents.batch;
  search.loop.read(context, {results.add<T>(search.extents.of_points(batch)), results.add<T>(batch),
                             results.add<index_t>(batch), results.add<index_t>(batch),
                             results.add<index_t>(batch)});
}

template <Real T>
void history(const Context& context, const Search<T>& search, const In<T>& /*like*/,
             MoreResults results) {
  const optimize::History<T> kept = search.loop.history(context);
  const Shape entries = joined(search.extents.batch, {kept.fun.extent(1)});
  results.add_copy(kept.x, search.extents.of_points(entries));
  results.add_copy(kept.fun, entries);
}

}  // namespace

template <Real T>
void describe_optimize(Table<T>& table) {
  with_objective(with_settings(add<Request>(table, "minimize", optimize::kMinimize)))
      .shapes([](GivenShapes shapes, const Request& request) {
        return optimize::match_minimize(shapes, request);
      })
      .forward(minimize<T>);
  with_settings(add<Request>(table, "Search.start", kStart))
      .option("is_stepwise", &Request::is_stepwise)
      .shapes([](GivenShapes shapes, const Request& request) {
        optimize::match_minimize(shapes, request);
        return Match(kStart, shapes);
      })
      .forward(start<T>);

  with_objective(add<Request>(table, "Search.run", "search() ->"))
      .forward([](const Context& context, Search<T>& search, const Request& request) {
        search.loop.run(context, request.objective);
      });
  add(table, "Search.ask", "search(), like(0) ->").forward(ask<T>);
  add(table, "Search.tell", "search(), values(m) ->")
      .forward([](const Context& context, Search<T>& search, const In<T>& values) {
        search.loop.tell(context, values);
      });
  add(table, "Search.resume", "search() ->").forward([](Search<T>& search) {
    return search.loop.resume();
  });
  add(table, "Search.record", "search() ->").forward([](const Context& context, Search<T>& search) {
    search.loop.record(context);
  });
  add(table, "Search.read", "search(), like(0) ->").forward(read<T>);
  add(table, "Search.history", "search(), like(0) ->").forward(history<T>);
}

ZONO_DESCRIBE_BOTH(describe_optimize);

}  // namespace zono::ops
