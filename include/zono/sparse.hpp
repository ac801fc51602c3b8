#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>

#include "zono/array.hpp"
#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Solves A X = B for a sparse symmetric A that is positive definite or quasi-definite, by a
/// supernodal factorisation or by conjugate gradients. All arithmetic is in double precision, and
/// one device gives the same bits on every run.
///
/// B and X are (n,) or (n, k), with any strides, and must not overlap. All views lie on the
/// context's device. A wrong shape, an index out of range, a number that is not finite or a matrix
/// that is not symmetric throws `std::invalid_argument`. Calls wait for the device unless they say
/// otherwise.
namespace zono::sparse {

enum class Format : std::uint8_t {
  kCsr,  ///< `outer` holds the n + 1 starts of the rows, and `inner` each entry's column.
  kCsc,  ///< `outer` holds the n + 1 starts of the columns, and `inner` each entry's row.
  kCoo,  ///< `outer` holds each entry's row, and `inner` its column.
};

/// An ignored entry that is more than rounding must have its mirror place stored.
enum class Triangle : std::uint8_t {
  kBoth,   ///< They must agree to the root of the type's epsilon, and their mean is used.
  kLower,  ///< It is mirrored, and entries above the diagonal are ignored.
  kUpper,  ///< It is mirrored, and entries below the diagonal are ignored.
};

/// Where the entries of an n by n matrix lie. They come in any order, and duplicates add up.
/// Rows and entries may each number 2^31 - 1.
template <Integer I>
struct Pattern {
  Format format;
  index_t size;
  View<const I, 1> outer;
  View<const I, 1> inner;
  Triangle triangle = Triangle::kBoth;
};

/// Entries in coordinates, on the device.
struct Entries {
  Array<std::int32_t, 1> outer;
  Array<std::int32_t, 1> inner;

  /// One member after the other.
  Array<double, 1> values;
};

/// A matrix in sorted compressed columns, on the device.
struct Columns {
  Array<std::int32_t, 1> starts;
  Array<std::int32_t, 1> rows;
  Array<double, 1> values;
};

class Analysis;

/// A checked copy of a matrix, or of a batch with one pattern. It never changes, and copies share
/// its memory. Whether it is symmetric and positive definite is judged by what uses it.
class ZONO_API Matrix {
 public:
  template <Integer I, Real T>
  Matrix(const Context& context, const Pattern<I>& pattern, View<const T, 1> values)
      : Matrix(context, pattern, AnyView<const T>(values), nullptr) {}

  /// `values` are (*batch, entries). If `like` was made from this very pattern, reading is faster.
  template <Integer I, Real T>
  Matrix(const Context& context, const Pattern<I>& pattern, const AnyView<const T>& values,
         const Analysis* like);

  /// `values`, (*batch, entries), follow the stored entries of the analysed pattern.
  template <Real T>
  Matrix(const Context& context, const Analysis& analysis, const AnyView<const T>& values);

  index_t size() const;
  Device device() const;
  const Shape& batch() const;

  /// For the library's own use.
  struct State;
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

enum class Ordering : std::uint8_t {
  kAuto,     ///< One with little fill, which follows from the pattern and the kind of device.
  kNatural,  ///< The rows' own.
};

struct AnalysisOptions {
  Ordering ordering = Ordering::kAuto;

  /// If given, it is the order: (n,), with each row once.
  std::optional<AnyView<const std::int64_t>> permutation{};

  /// One to three extents, if the rows are the points of a grid in row-major order. It is only a
  /// hint: without it, or if it is false, the result is as right.
  Shape grid{};
};

/// All about a factor that follows from the pattern. It allocates nothing of the factor's size, and
/// never changes. Threads may share it.
class ZONO_API Analysis {
 public:
  template <Integer I>
  Analysis(const Context& context, const Pattern<I>& pattern, const AnalysisOptions& options = {});

  /// Of the pattern from which the matrix was read.
  Analysis(const Context& context, const Matrix& a, const AnalysisOptions& options = {});

  /// Writes p, (n,), for which A[p][:, p] = L L^T.
  void permutation(const Context& context, const AnyView<std::int64_t>& p) const;

  /// The stored entries' rows as `outer` and columns as `inner`, without values.
  Entries pattern(const Context& context) const;

  /// How many numbers the factor of one matrix stores, padding included.
  index_t num_entries() const;

  index_t size() const;
  Device device() const;

  /// For the library's own use.
  struct State;
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

enum class Decomposition : std::uint8_t {
  kCholesky,  ///< L L^T, for a positive definite matrix.

  /// L S L^T with the signs S of the diagonal, for a quasi-definite matrix: its rows of either sign
  /// form a definite block. Nothing is pivoted or perturbed.
  kLdl,
};

struct FactorOptions {
  Decomposition decomposition = Decomposition::kCholesky;

  /// If false, a member that is not definite throws nothing. It is marked as failed, its results
  /// are NaN, and its gradients 0.
  bool check = true;
};

enum class Half : std::uint8_t {
  kBoth,      ///< A^-1 B.
  kForward,   ///< L^-1 B[p].
  kBackward,  ///< The X with X[p] = L^-T B.
};

/// The factor of a matrix, or those of a batch. Threads may share it, and copies are the same
/// factor.
///
/// The constructors throw `NotPositiveDefiniteError` with a row of a connected component that is
/// indefinite or singular to within rounding, and `MemoryError` before they allocate a factor that
/// cannot fit.
class ZONO_API Factor {
 public:
  /// `grid` is as in `AnalysisOptions`.
  Factor(const Context& context, const Matrix& a, const Shape& grid = {})
      : Factor(context, a, {.grid = grid}, {}) {}

  Factor(const Context& context, const Matrix& a, const AnalysisOptions& analysis,
         const FactorOptions& options);

  /// The nonzeros of A must lie inside the analysed pattern.
  Factor(const Context& context, const Analysis& analysis, const Matrix& a,
         const FactorOptions& options = {});

  /// X is (*batch, n) or (*batch, n, k), and B the same, or with 1 for any of the batch's axes.
  /// A Cholesky factor needs no wait, nor does its backward pass; see `Context::defer_errors`.
  /// A whole solve with `kLdl` is refined until |b - A x| <= 1e-13 (|A| |x| + |b|), or throws
  /// `ConvergenceError` after 20 steps.
  template <Real T>
  void solve(const Context& context, const AnyView<const T>& b, const AnyView<T>& x,
             Half half = Half::kBoth) const;

  /// Pulls `grad`, the gradient of `solve`'s result, back to B.
  template <Real T>
  void solve_backward(const Context& context, const AnyView<const T>& grad, const AnyView<T>& d_b,
                      Half half = Half::kBoth) const;

  /// And on to `d_values`, (*batch, entries), for each entry that `pattern` stores. `d_b` has the
  /// shape of `x`.
  template <Integer I, Real T>
  void solve_backward(const Context& context, const Pattern<I>& pattern,
                      const AnyView<const T>& d_b, const AnyView<const T>& x,
                      const AnyView<T>& d_values) const;

  /// Factors a matrix whose nonzeros lie inside the analysed pattern; not for a batch.
  /// `std::invalid_argument` leaves the old factor as it was. After `NotPositiveDefiniteError` or
  /// an interrupt, all that needs the factor throws until a `refactor` succeeds.
  void refactor(const Context& context, const Matrix& a);

  /// The logarithm of the determinant's magnitude; for a batch, into (*batch,).
  double logdet() const;
  void logdet(const Context& context, const AnyView<double>& out) const;

  /// Pulls `grad`, (*batch,), back to the entries that `pattern` stores. Not for `kLdl`.
  template <Integer I, Real T>
  void logdet_backward(const Context& context, const Pattern<I>& pattern,
                       const AnyView<const T>& grad, const AnyView<T>& d_values) const;

  /// Writes (*batch,).
  void failed(const Context& context, const AnyView<bool>& out) const;

  /// L, without the entries off its diagonal whose magnitude is at most `negligible`. Not for a
  /// batch.
  Columns lower(const Context& context, double negligible = 0) const;

  /// Writes (*batch, n). Not for `kLdl`.
  template <Real T>
  void inverse_diagonal(const Context& context, const AnyView<T>& out) const;

  /// For `rows` and `columns` that broadcast to s, writes (*batch, *s). All pairs inside the
  /// pattern of L together cost a few factorisations, and others a solve for each distinct column.
  /// Not for `kLdl`.
  template <Real T>
  void inverse_entries(const Context& context, const AnyView<const std::int64_t>& rows,
                       const AnyView<const std::int64_t>& columns, const AnyView<T>& out) const;

  /// The lower triangle of the symmetric matrices that were factored, by rows and columns.
  Entries matrix(const Context& context) const;

  const Analysis& analysis() const;

  /// How many numbers the factor of one matrix stores.
  index_t num_entries() const { return analysis().num_entries(); }

  /// Rises whenever `refactor` changes it.
  index_t revision() const;

  const Shape& batch() const;
  index_t size() const { return analysis().size(); }
  Device device() const { return analysis().device(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

enum class Method : std::uint8_t {
  kAuto,      ///< Cholesky without `rtol`. With it, whichever is expected to be fastest.
  kCholesky,  ///< Ignores `rtol`.
  kCg,        ///< Conjugate gradients, with the diagonal, or multigrid once that seems cheaper.
  kLdl,       ///< For a quasi-definite matrix. Ignores `rtol`.
};

struct Options {
  Method method = Method::kAuto;

  /// As in `AnalysisOptions`.
  Shape grid{};

  /// Conjugate gradients end a column when r = b - A x has |r| <= rtol |b| and, with D the
  /// diagonal, |D^-1 r| <= rtol (|x| + |D^-1 b|); by default 1e-10. If they stagnate or take 10 n +
  /// 100 steps, they throw `ConvergenceError`.
  std::optional<double> rtol{};
};

/// Solves once, for one matrix. Returns the factor, if it made one. Conjugate gradients start at
/// `x0`, which has B's shape.
template <Real T>
ZONO_API std::optional<Factor> solve(
    const Context& context, const Matrix& a, const AnyView<const T>& b, const AnyView<T>& x,
    const Options& options = {},
    const std::optional<AnyView<const std::type_identity_t<T>>>& x0 = std::nullopt);

/// Writes the gradient of each stored entry of A. `d_b`, the gradient of B, is the solution for the
/// gradient of `x`, since A is symmetric.
template <Integer I, Real T>
ZONO_API void solve_backward(const Context& context, const Pattern<I>& pattern,
                             const AnyView<const T>& d_b, const AnyView<const T>& x,
                             View<T, 1> d_values);

}  // namespace zono::sparse
