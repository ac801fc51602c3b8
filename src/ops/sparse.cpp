#include "zono/sparse.hpp"

#include "ops/describe.hpp"
#include "sparse/signatures.hpp"

namespace zono::ops {
namespace {

using sparse::Factor, sparse::Matrix, sparse::Options;

constexpr Signature kRead = "A(values), outer(starts), inner(entries) -> matrix(n, n)";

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

template <Real T>
Description<T, Storage> with_storage(Description<T, Storage> entry) {
  return entry.option("format", &Storage::format, {"csr", "csc", "coo"})
      .option("size", &Storage::size)
      .option("triangle", &Storage::triangle, {"both", "lower", "upper"});
}

template <Real T>
void describe_matrix(Table<T>& table) {
  with_storage(add<Storage>(table, "sparse.read", kRead))
      .shapes([](GivenShapes shapes, const Storage& storage) {
        Match match(kRead, shapes);
        match.define("n", storage.size);
        return match;
      })
      .forward([](const Context& context, const In<T>& values, const Indices& outer,
                  const Indices& inner, const Storage& storage) {
        return with_pattern(storage, outer, inner, [&](const auto& pattern) {
          return Matrix(context, pattern, flat(values));
        });
      });
  with_storage(add<Storage>(table, "sparse.entry_gradients",
                            "d_b(*sides), X(*sides), outer(starts), inner(entries) ->"))
      .forward([](const Context& context, const In<T>& d_b, const In<T>& x, const Indices& outer,
                  const Indices& inner, const Storage& storage, MoreResults results) {
        const Out<T> d_values =
            results.add<T>(std::visit([](const auto& given) { return given.shape(); }, inner));
        with_pattern(storage, outer, inner, [&](const auto& pattern) {
          sparse::solve_backward(context, pattern, d_b, x, flat(d_values));
        });
      });
}

template <class AnyOptions>
Match match_solve(GivenShapes shapes, const AnyOptions& /*options*/) {
  return sparse::match_solve(shapes);
}

/// The factor that a solve has made, if it has.
struct SolveTape {
  std::optional<Factor> recording;
};

template <Real T>
void describe_solve(Table<T>& table) {
  add<Options>(table, "sparse.solve", sparse::kSolve)
      .option("method", &Options::method, {"auto", "cholesky", "cg"})
      .option("grid", &Options::grid)
      .option("rtol", &Options::rtol)
      .shapes(match_solve<Options>)
      .linear("B")
      .forward([](const Context& context, const Matrix& a, const In<T>& b, const Out<T>& x,
                  const Options& options, SolveTape* tape) {
        std::optional<Factor> factor = sparse::solve(context, a, b, x, options);
        if (tape != nullptr) {
          tape->recording = std::move(factor);
        }
      })
      .backward({"B"},
                [](const Context& context, const Matrix& a, const In<T>& grad, const In<T>& /*b*/,
                   const Out<T>& d_b, const Options& options, const SolveTape& tape) {
                  if (tape.recording) {
                    tape.recording->solve_backward(context, grad, d_b);
                  } else {
                    sparse::solve(context, a, grad, d_b, options);
                  }
                });
}

template <Real T>
void describe_factor(Table<T>& table) {
  add<Shape>(table, "Factor.build", "A(n, n) -> factor(n, n)")
      .option("grid")
      .forward([](const Context& context, const Matrix& a, const Shape& grid) {
        return Factor(context, a, grid);
      });
  add(table, "Factor.refactor", "factor(n, n), A(m, m) ->")
      .forward([](const Context& context, Factor& factor, const Matrix& a) {
        factor.refactor(context, a);
      });
  add<index_t>(table, "Factor.solve", sparse::kSolve)
      .option("revision")
      .shapes(match_solve<index_t>)
      .needs_no_wait()
      .linear("B")
      .forward([](const Context& context, const Factor& factor, const In<T>& b, const Out<T>& x) {
        factor.solve(context, b, x);
      })
      .backward({"B"}, [](const Context& context, const Factor& factor, const In<T>& grad,
                          const In<T>& /*b*/, const Out<T>& d_b, index_t revision) {
        if (factor.revision() != revision) {
          throw std::runtime_error(
              "refactor has changed the factor between solve and its backward pass");
        }
        factor.solve_backward(context, grad, d_b);
      });
  constexpr Signature kProperty = "factor(n, n) ->";
  add(table, "Factor.logdet", kProperty).forward([](const Factor& factor) {
    return factor.logdet();
  });
  add(table, "Factor.num_entries", kProperty).forward([](const Factor& factor) {
    return factor.num_entries();
  });
  add(table, "Factor.revision", kProperty).forward([](const Factor& factor) {
    return factor.revision();
  });
}

}  // namespace

template <Real T>
void describe_sparse(Table<T>& table) {
  describe_matrix(table);
  describe_solve(table);
  describe_factor(table);
}

ZONO_DESCRIBE_BOTH(describe_sparse);

}  // namespace zono::ops
