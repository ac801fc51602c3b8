#pragma once

#include <memory>
#include <type_traits>

#include "zono/so3.hpp"

/// Distances and exact neighbours among rigid poses.
///
/// Poses are (..., 7), a place and then a quaternion of any length but zero, or (..., 4, 4). Their
/// distance is |t - t'| + weight * angle. Its error is at most `weight` times that of so3's angles,
/// plus 4 units in its last place. A wrong shape, a number that is not finite, or a matrix that is
/// not rigid to within 1e-3 throws `std::invalid_argument`. `distance` and `Index::query` need no
/// wait; see `Context::defer_errors`.
namespace zono::se3 {

struct Options {
  /// A length for each radian; positive.
  double weight = 1;

  /// The body's own: a rotation q stands for every q g.
  so3::Symmetry symmetry{};

  /// Rows are (x, y, z, qw, qx, qy, qz).
  bool scalar_first = false;
};

/// `p` and `q` broadcast, and may have different forms; `out` is (...).
template <Real T>
ZONO_API void distance(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
                       const AnyView<T>& out, const Options& options = {});

/// As `so3::Index`, for up to 2^31 - 1 poses.
template <Real T>
class ZONO_API Index {
 public:
  /// An empty index on the context's device.
  explicit Index(const Context& context, const Options& options = {});

  /// Copies `poses`, which has one axis besides those of a pose.
  Index(const Context& context, const AnyView<const T>& poses, const Options& options = {});

  /// Both outputs are (..., k). A missing neighbour has distance infinity and index `size()`.
  template <Real U = T>
  void query(const Context& context, const std::type_identity_t<AnyView<const U>>& q,
             const AnyView<T>& distances, const AnyView<index_t>& indices) const;

  /// All rows at a distance of at most `radius`, with the queries flattened. Throws `MemoryError`
  /// if they do not fit, or number 2^32 or more.
  template <Real U = T>
  so3::Neighbours<T> query_radius(const Context& context,
                                  const std::type_identity_t<AnyView<const U>>& q,
                                  double radius) const;

  /// One pose or a list of them, numbered on from `size()`. If it throws, nothing changed.
  template <Real U = T>
  void add(const Context& context, const std::type_identity_t<AnyView<const U>>& poses);

  /// The rows in the form in which the index keeps them, (size(), 7).
  Array<T, 2> save(const Context& context) const;

  /// Adds what an index with the same options has saved. It then gives the same bits as that.
  void restore(const Context& context, const AnyView<const T>& saved);

  index_t size() const;
  Device device() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace zono::se3
