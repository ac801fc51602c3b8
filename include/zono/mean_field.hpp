#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// A dense conditional random field with any Gaussian terms, and its mean-field inference
/// (Kraehenbuehl and Koltun 2011). For the usual model of an image, `dense_crf` is shorter.
namespace zono::image {

/// How a term's kernel K is divided by N = K 1.
enum class Normalization : std::uint8_t {
  kNone,       ///< K Q
  kBefore,     ///< K (Q / N)
  kAfter,      ///< (K Q) / N
  kSymmetric,  ///< K (Q / sqrt(N)) / sqrt(N)
};

template <Real T>
struct TermOptions {
  /// Multiplies the costs.
  double weight = 1;

  /// The cost of each pair of labels, (labels, labels), or its diagonal, (labels,). By default
  /// minus the identity, which makes neighbours agree.
  std::optional<AnyView<const T>> compatibility{};

  Normalization normalization = Normalization::kSymmetric;

  /// Multiplies a kernel that is not normalised, as in `lattice::Options`.
  std::optional<double> scale{};
};

/// The energy of a label at a point is its unary energy plus, for each term, the filtered
/// probabilities times the label's costs. Arrays have a row for each label or feature and a column
/// for each point, with any strides; a column is best contiguous.
///
/// A model never changes, so threads may share it. Each `with_...` returns a new one that shares
/// its memory. A wrong shape or a number that is not finite throws `std::invalid_argument`.
template <Real T>
class ZONO_API MeanField {
 public:
  /// With unary energies of zero, and no terms.
  MeanField(const Context& context, index_t points, index_t labels);

  /// Replaces the unary energies, (labels, points). +inf forbids a label, but each point must keep
  /// one.
  [[nodiscard]] MeanField with_unary(const Context& context, const AnyView<const T>& unary) const;

  /// Adds a term over `features`, (d, points) in units of sigma, with d from 1 to 16.
  [[nodiscard]] MeanField with_term(const Context& context, const AnyView<const T>& features,
                                    const TermOptions<T>& options = {}) const;

  /// Adds a term over the pixels of `image`, (*spatial, channels), as in `bilateral`. With no
  /// channels it is a Gaussian in space.
  [[nodiscard]] MeanField with_pixel_term(const Context& context, const AnyView<const T>& image,
                                          const std::vector<double>& sigma_space,
                                          const std::vector<double>& sigma_range,
                                          const TermOptions<T>& options = {}) const;

  /// Writes the probabilities after up to 100000 steps from those of the unary energies alone.
  void infer(const Context& context, index_t iterations, const AnyView<T>& out) const;

  /// Takes one step from `probabilities`.
  void step(const Context& context, const AnyView<const T>& probabilities,
            const AnyView<T>& out) const;

  /// The sum of Q (log Q + energy), with the pairwise energy counted at both of its points.
  double divergence(const Context& context, const AnyView<const T>& probabilities) const;

  Device device() const;

 private:
  struct State;
  explicit MeanField(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace zono::image
