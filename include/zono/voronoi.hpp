#pragma once

#include <cstdint>
#include <type_traits>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Writes positive definite matrices D as sums of weight * e e^T over integer offsets e, with
/// weights that are not negative and whose sum is as large as possible. Any axes before those named
/// are a batch. Every device gives the same bits. None needs a wait; see `Context::defer_errors`.
///
/// All but `reconstruct` use the symmetric part of each matrix, and throw
/// - `std::invalid_argument` if a shape is wrong, an entry is not finite, a matrix has some
///   |a_ij - a_ji| above 0.05 sqrt(a_ii a_jj), or it is so ill conditioned that its offsets might
///   not fit 32 bits;
/// - `NotPositiveDefiniteError` if a matrix is indefinite, or singular to within rounding.
namespace zono::voronoi {

constexpr int kMaxDimension = 6;

/// K, the weights of one matrix: 1, 3, 6, 12, 15 or 21.
constexpr int num_weights(int dimension) {
  return dimension == 4 ? 12 : dimension * (dimension + 1) / 2;
}

struct Options {
  /// Whether a matrix is the d (d + 1) / 2 entries m00, m10, m11, m20, ... instead of (d, d).
  bool packed = false;
};

/// The d of matrices of this shape. Throws `std::invalid_argument` if there is none from 1 to 6.
ZONO_API int dimension_of(const Shape& matrices, const Options& options = {});

/// Writes `weights` (..., K) and `offsets` (..., K, d). Slots that are not needed have weight 0.
/// The weight of each pair of opposite offsets is a Lipschitz function of the matrix.
template <Real T>
ZONO_API void decompose(const Context& context, const AnyView<const T>& matrices,
                        const AnyView<T>& weights, const AnyView<std::int32_t>& offsets,
                        const Options& options = {});

/// Pulls `grad`, the gradient of the weights, back to the matrices, with the offsets held fixed.
template <Real T>
ZONO_API void decompose_backward(const Context& context, const AnyView<const T>& grad,
                                 const AnyView<const T>& matrices, const AnyView<T>& d_matrices,
                                 const Options& options = {});

/// The perfect form M = A^T P A that makes tr(D M) least, which proves a decomposition optimal.
template <Real T>
struct Reduction {
  AnyView<std::int32_t> basis;   ///< (..., d, d): A, whose determinant is 1 or -1.
  AnyView<std::int64_t> vertex;  ///< (...): the number of P in the table of docs/voronoi.md.
  AnyView<T> objective;          ///< (...): tr(D M), which is twice the sum of the weights.
};

/// The offsets of `decompose` are A^-1 times minimal vectors of P.
template <Real T>
ZONO_API void reduce(const Context& context, const AnyView<const T>& matrices,
                     const Reduction<T>& out, const Options& options = {});

/// Writes to `matrices` (..., d, d) the sums of weight * e e^T, for any number K of `weights`
/// (..., K) and `offsets` (..., K, d), whose batches broadcast. `Offset` is `std::int32_t`, or
/// `double` for such integers held in doubles.
template <Real T, class Offset = std::int32_t>
ZONO_API void reconstruct(const Context& context, const AnyView<const T>& weights,
                          const std::type_identity_t<AnyView<const Offset>>& offsets,
                          const AnyView<T>& matrices);

}  // namespace zono::voronoi
