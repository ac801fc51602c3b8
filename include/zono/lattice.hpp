#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Gaussian filtering, out_i = sum_j exp(-|q_i - p_j|^2 / 2) v_j: exactly, or in linear time on the
/// permutohedral lattice (Adams, Baek and Davis, 2010).
///
/// `values` are (..., n, c), `positions` (..., n, d) in units of sigma, `queries` (..., m, d) and
/// results (..., m, c). Batch axes broadcast. All views lie on the context's device, with any
/// strides; outputs must not overlap inputs. A wrong shape, a number that is not finite or a
/// coordinate beyond +-1e7 throws `std::invalid_argument`.
namespace zono::lattice {

enum class Method : std::uint8_t {
  /// Exact where that is quick or the lattice is rough, by the rule in docs/lattice.md, which looks
  /// at no value. Otherwise the lattice, and the exact result for what that does not reach.
  kAuto,

  /// To 1e-10 of the greatest value in double precision and 1e-5 in single, with true gradients.
  /// It alone takes more than 16 dimensions, up to 1024.
  kExact,

  kLattice,
};

/// On the lattice.
enum class PositionGradient : std::uint8_t {
  kExact,     ///< The derivative of what the lattice computes.
  kGaussian,  ///< The derivative of the ideal kernel, filtered on the lattice: smoother, slower.
};

template <Real T>
struct Options {
  /// Whether to divide by the filtered ones, which gives a weighted mean. That is 0 without points,
  /// and with `Method::kLattice` where none is near.
  bool normalize = true;

  /// Where to read the result; by default at the positions.
  std::optional<AnyView<const T>> queries{};

  /// Multiplies the lattice's result if that is not normalised, and makes `kAuto` mean `kLattice`.
  /// The default gives the kernel the Gaussian's integral.
  std::optional<double> scale{};

  PositionGradient position_gradient = PositionGradient::kExact;

  /// A `Lattice` does not read it.
  Method method = Method::kAuto;
};

/// Where to write gradients, each in the shape of its argument. Those left out are not computed.
template <Real T>
struct Gradients {
  std::optional<AnyView<T>> values{};
  std::optional<AnyView<T>> positions{};
  std::optional<AnyView<T>> queries{};
};

template <Real T>
struct Recording;

/// What a forward call worked out. Passing it on, with the same arguments, spares the backward call
/// from building the lattice again. Dropping it frees the memory.
template <Real T>
struct Tape {
  std::shared_ptr<const Recording<T>> recording;
};

/// Waits twice to build a lattice, once more if queries may lie beyond its reach, and once to sort
/// many points for the exact filter. Fills `tape` if one is given.
template <Real T>
ZONO_API void gaussian_filter(const Context& context, const AnyView<const T>& values,
                              const AnyView<const T>& positions, const AnyView<T>& out,
                              const Options<T>& options = {}, Tape<T>* tape = nullptr);

/// Pulls `grad`, the gradient of `gaussian_filter`'s result, back to its arguments.
template <Real T>
ZONO_API void gaussian_filter_backward(const Context& context, const AnyView<const T>& grad,
                                       const AnyView<const T>& values,
                                       const AnyView<const T>& positions,
                                       const Gradients<T>& gradients,
                                       const Options<T>& options = {}, const Tape<T>& tape = {});

/// A lattice built once, to filter many times. It never changes, so threads may share it, and
/// copies share its memory.
template <Real T>
class ZONO_API Lattice {
 public:
  /// The points of `support` (..., s, d) get vertices too, but carry no values.
  Lattice(const Context& context, const AnyView<const T>& positions,
          const std::optional<AnyView<const T>>& support = {});

  /// As `gaussian_filter` with `Method::kLattice`. The batch axes of the queries must broadcast to
  /// the lattice's.
  /// Without queries it needs no wait, nor does its backward pass; see `Context::defer_errors`.
  void filter(const Context& context, const AnyView<const T>& values, const AnyView<T>& out,
              const Options<T>& options = {}) const;

  /// Pulls `grad`, the gradient of `filter`'s result, back to the values.
  void filter_backward(const Context& context, const AnyView<const T>& grad,
                       const AnyView<T>& d_values, const Options<T>& options = {}) const;

  /// Summed over the batch.
  index_t num_vertices() const;

  Device device() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace zono::lattice
