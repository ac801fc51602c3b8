#include "zono/sparse.hpp"

#include <limits>

#include "ops/describe.hpp"
#include "sparse/signatures.hpp"

namespace zono::ops {
namespace {

using sparse::Analysis, sparse::Factor, sparse::Matrix, sparse::Options;

/// Both arrays of a pattern have the same type.
using Indices = Either<std::int32_t, std::int64_t>;

/// All of a pattern but its arrays.
struct Storage {
  sparse::Format format;
  index_t size;
  sparse::Triangle triangle;
};

template <class E>
View<E, 1> flat(const AnyView<E>& view) {
  return {view.data(), {view.extent(0)}, {view.strides()[0]}};
}

/// Returns `use(pattern)`.
template <class Use>
auto with_pattern(const Storage& storage, const Indices& outer, const Indices& inner,
                  const Use& use) {
  const auto use_with = [&]<Integer I>(const In<I>& starts) {
    return use(sparse::Pattern<I>{storage.format, storage.size, flat(starts),
                                  flat(std::get<In<I>>(inner)), storage.triangle});
  };
  return std::visit(use_with, outer);
}

template <Real T, class Own>
Description<T, Own> with_storage(Description<T, Own> entry) {
  return entry.option("format", &Storage::format, {"csr", "csc", "coo"})
      .option("size", &Storage::size)
      .option("triangle", &Storage::triangle, {"both", "lower", "upper"});
}

/// For an entry whose result has a size that only the options know.
template <const Signature& kSignature, class Own>
Match with_size(GivenShapes shapes, const Own& storage) {
  Match match(kSignature, shapes);
  match.define("n", storage.size);
  return match;
}

/// Where the gradients of a pattern's entries go.
template <Real T>
Out<T> add_gradients(const MoreResults& results, const Shape& batch, const Indices& inner) {
  const auto entries = [](const auto& given) { return given.shape(); };
  return results.add<T>(joined(batch, std::visit(entries, inner)));
}

constexpr Signature kRead =
    "A(*batch, values), outer(starts), inner(entries) -> matrix(*batch, n, n)";

template <Real T>
void describe_matrix(Table<T>& table) {
  with_storage(add<Storage>(table, "sparse.read", kRead))
      .shapes(with_size<kRead, Storage>)
      .forward([](const Context& context, const In<T>& values, const Indices& outer,
                  const Indices& inner, const Storage& storage) {
        return with_pattern(storage, outer, inner, [&](const auto& pattern) {
          return Matrix(context, pattern, values, nullptr);
        });
      });
  with_storage(
      add<Storage>(table, "Analysis.read",
                   "analysis(n, n), A(values), outer(starts), inner(entries) -> matrix(n, n)"))
      .forward([](const Context& context, const Analysis& analysis, const In<T>& values,
                  const Indices& outer, const Indices& inner, const Storage& storage) {
        return with_pattern(storage, outer, inner, [&](const auto& pattern) {
          return Matrix(context, pattern, values, &analysis);
        });
      });
  add(table, "Analysis.fill", "analysis(n, n), values(*batch, entries) -> matrix(*batch, n, n)")
      .forward([](const Context& context, const Analysis& analysis, const In<T>& values) {
        return Matrix(context, analysis, values);
      });
  with_storage(add<Storage>(table, "sparse.entry_gradients",
                            "d_b(*sides), X(*sides), outer(starts), inner(entries) ->"))
      .forward([](const Context& context, const In<T>& d_b, const In<T>& x, const Indices& outer,
                  const Indices& inner, const Storage& storage, MoreResults results) {
        const Out<T> d_values = add_gradients<T>(results, {}, inner);
        with_pattern(storage, outer, inner, [&](const auto& pattern) {
          sparse::solve_backward(context, pattern, d_b, x, flat(d_values));
        });
      });
}

/// The factor that a solve has made, if it has.
struct SolveTape {
  std::optional<Factor> recording;
};

template <Real T>
void describe_solve(Table<T>& table) {
  add<Options>(table, "sparse.solve", sparse::kSolve)
      .option("method", &Options::method, {"auto", "cholesky", "cg", "ldl"})
      .option("grid", &Options::grid)
      .option("rtol", &Options::rtol)
      .shapes([](GivenShapes shapes, const Options&) { return sparse::match_solve(shapes); })
      .linear("B")
      .forward([](const Context& context, const Matrix& a, const In<T>& b, const MaybeIn<T>& x0,
                  const Out<T>& x, const Options& options, SolveTape* tape) {
        std::optional<Factor> factor = sparse::solve(context, a, b, x, options, x0);
        if (tape != nullptr) {
          tape->recording = std::move(factor);
        }
      })
      .backward({"B"}, [](const Context& context, const Matrix& a, const In<T>& grad,
                          const In<T>& /*b*/, const MaybeIn<T>& /*x0*/, const Out<T>& d_b,
                          const Options& options, const SolveTape& tape) {
        if (tape.recording) {
          tape.recording->solve_backward(context, grad, d_b);
        } else {
          sparse::solve(context, a, grad, d_b, options);
        }
      });
}

/// The options of entries that analyse or factor. Each takes some of them.
struct Settings : Storage {
  MaybeIn<std::int64_t> permutation;
  sparse::Ordering ordering;
  Shape grid;
  sparse::Decomposition decomposition;
  bool check;

  sparse::AnalysisOptions of_analysis() const { return {ordering, permutation, grid}; }
  sparse::FactorOptions of_factor() const { return {decomposition, check}; }
};

template <Real T>
Description<T, Settings> with_order(Description<T, Settings> entry) {
  return entry.operand("permutation", &Settings::permutation)
      .option("ordering", &Settings::ordering, {"auto", "natural"})
      .option("grid", &Settings::grid);
}

template <Real T>
Description<T, Settings> with_decomposition(Description<T, Settings> entry) {
  return entry.option("decomposition", &Settings::decomposition, {"cholesky", "ldl"})
      .option("check", &Settings::check);
}

constexpr Signature kAnalyze =
    "outer(starts), inner(entries), permutation?(*order) -> analysis(n, n)";

template <Real T>
void describe_analysis(Table<T>& table) {
  with_order(with_storage(add<Settings>(table, "Analysis.build", kAnalyze)))
      .shapes(with_size<kAnalyze, Settings>)
      .forward([](const Context& context, const Indices& outer, const Indices& inner,
                  const Settings& options) {
        return with_pattern(options, outer, inner, [&](const auto& pattern) {
          return Analysis(context, pattern, options.of_analysis());
        });
      });
  add(table, "Analysis.num_entries", "analysis(n, n) ->").forward([](const Analysis& analysis) {
    return analysis.num_entries();
  });

  // Results take the kind of `like`, which is empty.
  constexpr Signature kProperty = "analysis(n, n), like(0) ->";
  add(table, "Analysis.permutation", kProperty)
      .forward([](const Context& context, const Analysis& analysis, const In<T>& /*like*/,
                  MoreResults results) {
        analysis.permutation(context, results.add<std::int64_t>({analysis.size()}));
      });
  add(table, "Analysis.pattern", kProperty)
      .forward([](const Context& context, const Analysis& analysis, const In<T>& /*like*/,
                  MoreResults results) {
        const sparse::Entries entries = analysis.pattern(context);
        results.add_copy(entries.outer);
        results.add_copy(entries.inner);
      });
}

struct SolveOptions {
  sparse::Half half;
  index_t revision;
};

void require_revision(const Factor& factor, index_t revision) {
  if (factor.revision() != revision) {
    throw std::runtime_error("refactor has changed the factor between solve and its backward pass");
  }
}

template <Real T>
void describe_factor(Table<T>& table) {
  with_decomposition(with_order(add<Settings>(table, "Factor.build",
                                              "A(n, n), permutation?(*order) -> factor(n, n)")))
      .forward([](const Context& context, const Matrix& a, const Settings& options) {
        return Factor(context, a, options.of_analysis(), options.of_factor());
      });
  with_decomposition(add<Settings>(table, "Analysis.factor",
                                   "analysis(m, m), A(*batch, n, n) -> factor(*batch, n, n)"))
      .forward([](const Context& context, const Analysis& analysis, const Matrix& a,
                  const Settings& options) {
        return Factor(context, analysis, a, options.of_factor());
      });
  add(table, "Factor.refactor", "factor(*batch, n, n), A(m, m) ->")
      .forward([](const Context& context, Factor& factor, const Matrix& a) {
        factor.refactor(context, a);
      });
  add(table, "Factor.analysis", "factor(*batch, n, n) -> analysis(n, n)")
      .forward([](const Factor& factor) { return factor.analysis(); });
  add(table, "Factor.revision", "factor(*batch, n, n) ->").forward([](const Factor& factor) {
    return factor.revision();
  });

  static constexpr Signature kSolve = "factor(*batch, n, n), B(*sides) -> X(*sides)";
  add<SolveOptions>(table, "Factor.solve", kSolve)
      .option("half", &SolveOptions::half, {"both", "forward", "backward"})
      .option("revision", &SolveOptions::revision)
      .shapes([](GivenShapes shapes, const SolveOptions&) {
        const Match match(kSolve, shapes);
        sparse::count_columns("B", match.shape("B"), match.axes("batch"), match["n"]);
        return match;
      })
      .needs_no_wait()
      .linear("B")
      .forward([](const Context& context, const Factor& factor, const In<T>& b, const Out<T>& x,
                  const SolveOptions& options) { factor.solve(context, b, x, options.half); })
      .backward({"B"}, [](const Context& context, const Factor& factor, const In<T>& grad,
                          const In<T>& /*b*/, const Out<T>& d_b, const SolveOptions& options) {
        require_revision(factor, options.revision);
        factor.solve_backward(context, grad, d_b, options.half);
      });
}

template <Real T>
void describe_factor_gradients(Table<T>& table) {
  with_storage(
      add<Storage>(
          table, "Factor.entry_gradients",
          "factor(*batch, n, n), d_b(*sides), X(*sides), outer(starts), inner(entries) ->"))
      .forward([](const Context& context, const Factor& factor, const In<T>& d_b, const In<T>& x,
                  const Indices& outer, const Indices& inner, const Storage& storage,
                  MoreResults results) {
        const Out<T> d_values = add_gradients<T>(results, factor.batch(), inner);
        with_pattern(storage, outer, inner, [&](const auto& pattern) {
          factor.solve_backward(context, pattern, d_b, x, d_values);
        });
      });
  with_storage(add<Storage>(table, "Factor.logdet_gradients",
                            "factor(*batch, n, n), grad(*batch), outer(starts), inner(entries) ->"))
      .forward([](const Context& context, const Factor& factor, const In<T>& grad,
                  const Indices& outer, const Indices& inner, const Storage& storage,
                  MoreResults results) {
        const Out<T> d_values = add_gradients<T>(results, factor.batch(), inner);
        with_pattern(storage, outer, inner, [&](const auto& pattern) {
          factor.logdet_backward(context, pattern, grad, d_values);
        });
      });
}

/// Results take the kind of `like`, which is empty.
template <Real T>
void describe_factor_parts(Table<T>& table) {
  add(table, "Factor.logdet", "factor(n, n) ->").forward([](const Factor& factor) {
    return factor.logdet();
  });
  constexpr Signature kProperty = "factor(*batch, n, n), like(0) ->";
  add(table, "Factor.logdets", kProperty)
      .forward(
          [](const Context& context, const Factor& factor, const In<T>& /*like*/,
             MoreResults results) { factor.logdet(context, results.add<double>(factor.batch())); });
  add(table, "Factor.failed", kProperty)
      .forward(
          [](const Context& context, const Factor& factor, const In<T>& /*like*/,
             MoreResults results) { factor.failed(context, results.add<bool>(factor.batch())); });
  add(table, "Factor.lower", kProperty)
      .forward([](const Context& context, const Factor& factor, const In<T>& /*like*/,
                  MoreResults results) {
        // Python rounds the values to the precision, which must leave no zeros.
        const sparse::Columns columns = factor.lower(context, std::numeric_limits<T>::min());
        results.add_copy(columns.starts);
        results.add_copy(columns.rows);
        results.add_copy(columns.values);
      });
  add(table, "Factor.matrix", kProperty)
      .forward([](const Context& context, const Factor& factor, const In<T>& /*like*/,
                  MoreResults results) {
        const sparse::Entries entries = factor.matrix(context);
        results.add_copy(entries.outer);
        results.add_copy(entries.inner);
        results.add_copy(entries.values, joined(factor.batch(), {entries.outer.size()}));
      });
  add(table, "Factor.inverse_diagonal", kProperty)
      .forward([](const Context& context, const Factor& factor, const In<T>& /*like*/,
                  MoreResults results) {
        factor.inverse_diagonal(context, results.add<T>(joined(factor.batch(), {factor.size()})));
      });
  add(table, "Factor.inverse_entries",
      "factor(*batch, n, n), like(0), rows(*first), columns(*second) ->")
      .forward([](const Context& context, const Factor& factor, const In<T>& /*like*/,
                  const In<std::int64_t>& rows, const In<std::int64_t>& columns,
                  MoreResults results) {
        const Shape pairs = sparse::shape_of_pairs(rows.shape(), columns.shape());
        factor.inverse_entries(context, rows, columns,
                               results.add<T>(joined(factor.batch(), pairs)));
      });
}

}  // namespace

template <Real T>
void describe_sparse(Table<T>& table) {
  describe_matrix(table);
  describe_solve(table);
  describe_analysis(table);
  describe_factor(table);
  describe_factor_gradients(table);
  describe_factor_parts(table);
}

ZONO_DESCRIBE_BOTH(describe_sparse);

}  // namespace zono::ops
