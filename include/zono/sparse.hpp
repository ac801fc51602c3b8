#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Solves A X = B for a sparse symmetric positive definite A, by a multifrontal Cholesky
/// factorisation or by conjugate gradients. All arithmetic is in double precision, and one device
/// gives the same bits on every run.
///
/// B and X are (n,) or (n, k), with any strides, and must not overlap. All views lie on the
/// context's device. A wrong shape, an index out of range, a number that is not finite or a matrix
/// that is not symmetric throws `std::invalid_argument`.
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

/// A checked copy of a matrix. It never changes, and copies share its memory.
/// Whether it is symmetric and positive definite is judged by what uses it.
class ZONO_API Matrix {
 public:
  template <Integer I, Real T>
  Matrix(const Context& context, const Pattern<I>& pattern, View<const T, 1> values);

  index_t size() const;
  Device device() const;

  /// For the library's own use.
  struct State;
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// The Cholesky factor of a matrix. Threads may share it, and copies are the same factor.
class ZONO_API Factor {
 public:
  /// `grid` gives one to three extents if the rows are the points of a grid in row-major order. It
  /// is only a hint: without it, or if it is false, the result is as right.
  /// Throws `NotPositiveDefiniteError` with a row of a connected component that is indefinite or
  /// singular to within rounding, and `MemoryError` before it
  /// allocates a factor that cannot fit.
  Factor(const Context& context, const Matrix& a, const Shape& grid = {});

  /// It needs no wait, nor does its backward pass; see `Context::defer_errors`.
  template <Real T>
  void solve(const Context& context, const AnyView<const T>& b, const AnyView<T>& x) const;

  /// Pulls `grad`, the gradient of `solve`'s result, back to B.
  template <Real T>
  void solve_backward(const Context& context, const AnyView<const T>& grad,
                      const AnyView<T>& d_b) const;

  /// Factors a matrix whose nonzeros lie inside the first one's pattern, without a new analysis.
  /// `std::invalid_argument` leaves the old factor as it was. After `NotPositiveDefiniteError` or
  /// an interrupt, `solve` and `logdet` throw until a `refactor` succeeds.
  void refactor(const Context& context, const Matrix& a);

  /// The logarithm of the determinant.
  double logdet() const;

  /// How many numbers the factor stores.
  index_t num_entries() const;

  /// Rises whenever `refactor` changes it.
  index_t revision() const;

  index_t size() const;
  Device device() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

enum class Method : std::uint8_t {
  kAuto,      ///< Cholesky without `rtol`. With it, whichever is expected to be faster.
  kCholesky,  ///< Ignores `rtol`.
  kCg,        ///< Conjugate gradients, preconditioned by the diagonal.
};

struct Options {
  Method method = Method::kAuto;

  /// As for `Factor`.
  Shape grid{};

  /// Conjugate gradients end a column when r = b - A x has |r| <= rtol |b| and, with D the
  /// diagonal, |D^-1 r| <= rtol (|x| + |D^-1 b|); by default 1e-10. If they stagnate or take 10 n +
  /// 100 steps, they throw `ConvergenceError`.
  std::optional<double> rtol{};
};

/// Solves once. Returns the factor, if it made one.
template <Real T>
ZONO_API std::optional<Factor> solve(const Context& context, const Matrix& a,
                                     const AnyView<const T>& b, const AnyView<T>& x,
                                     const Options& options = {});

/// Writes the gradient of each stored entry of A. `d_b`, the gradient of B, is the solution for the
/// gradient of `x`, since A is symmetric.
template <Integer I, Real T>
ZONO_API void solve_backward(const Context& context, const Pattern<I>& pattern,
                             const AnyView<const T>& d_b, const AnyView<const T>& x,
                             View<T, 1> d_values);

}  // namespace zono::sparse
