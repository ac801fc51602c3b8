#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "zono/array.hpp"
#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Distances and exact neighbours among rotations.
///
/// A rotation is a quaternion of any length but zero, scalar last, in the last axis of an array.
/// Angles are in radians, and within 2e-6 in `float` and 1e-14 in `double`. Views have any strides
/// and lie on the context's device. A wrong shape, or a quaternion that is zero or not finite,
/// throws `std::invalid_argument`. So do pose matrices, 3 by 4 or 4 by 4, which are told by the
/// first and the last. The distances, conversions and `Index::query` need no wait; see
/// `Context::defer_errors`.
namespace zono::so3 {

enum class Metric : std::uint8_t {
  kGeodesic,      ///< The angle of the rotation from one to the other, from 0 to pi.
  kPseudo,        ///< 1 - |p.q|
  kPseudoSigned,  ///< 1 - p.q, which tells q from -q.
};

enum class Side : std::uint8_t {
  kRight,  ///< q stands for every q g, with g in the group.
  kLeft,   ///< q stands for every g q.
};

/// A finite group of rotations.
class ZONO_API Symmetry {
 public:
  using Member = std::array<double, 4>;

  static constexpr int kMaxMembers = 1000;

  /// The identity alone.
  Symmetry() = default;

  /// "Cn" or "Dn" about the z axis, "T", "O" or "I".
  explicit Symmetry(std::string_view name);

  /// The members are scalar last, and must be closed under products to within 1e-5 radians.
  explicit Symmetry(std::span<const Member> members);

  /// Of unit length and without repeats. The first is the identity.
  const std::vector<Member>& members() const { return members_; }

  /// The greatest angle by which a product misses the members; 0 for a group given by name.
  double closure_error() const { return closure_error_; }

 private:
  std::vector<Member> members_{{0, 0, 0, 1}};
  double closure_error_ = 0;
};

/// What the four numbers of a row mean.
struct Convention {
  /// The distance is the least over the group.
  Symmetry symmetry{};

  Side symmetry_side = Side::kRight;

  /// Rows are (w, x, y, z).
  bool scalar_first = false;

  /// It acts on the other side. The two groups' orders multiply to at most `kMaxImages`.
  Symmetry other_symmetry{};

  static constexpr int kMaxImages = 3600;
};

struct Options {
  /// `kPseudoSigned` takes no symmetry.
  Metric metric = Metric::kGeodesic;

  Convention convention{};
};

/// `p` and `q` are (..., 4) and broadcast; `out` is (...).
template <Real T>
ZONO_API void distance(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
                       const AnyView<T>& out, const Options& options = {});

/// Pulls `grad`, the gradient of `distance`'s result, back to those of `p` and `q` that are given.
/// It is 0 at distance 0.
template <Real T>
ZONO_API void distance_backward(const Context& context, const AnyView<const T>& grad,
                                const AnyView<const T>& p, const AnyView<const T>& q,
                                const std::optional<AnyView<T>>& d_p,
                                const std::optional<AnyView<T>>& d_q, const Options& options = {});

/// The distances of all pairs: `p` is (m, 4), `q` is (n, 4) and `out` is (m, n).
template <Real T>
ZONO_API void cdist(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
                    const AnyView<T>& out, const Options& options = {});

/// The least distance from `q` to a unit quaternion x with `lower` <= x <= `upper`, or infinity if
/// there is none. The three are (..., 4) and broadcast; `out` is (...).
template <Real T>
ZONO_API void box_distance(const Context& context, const AnyView<const T>& q,
                           const AnyView<const T>& lower, const AnyView<const T>& upper,
                           const AnyView<T>& out, Metric metric = Metric::kGeodesic);

/// The same for the 16 boxes that cuts at the middle make; `out` is (..., 16). Bit i of a child's
/// index is set for the upper half of axis i.
template <Real T>
ZONO_API void child_distances(const Context& context, const AnyView<const T>& q,
                              const AnyView<const T>& lower, const AnyView<const T>& upper,
                              const AnyView<T>& out, Metric metric = Metric::kGeodesic);

/// The unit quaternions, (..., 4), of the rotations that are nearest to `matrices`, (..., 3, 3).
/// One that mirrors, or has an entry of M^T M - I above 1e-3, throws `std::invalid_argument`.
template <Real T>
ZONO_API void from_matrix(const Context& context, const AnyView<const T>& matrices,
                          const AnyView<T>& out, bool scalar_first = false);

struct EulerOptions {
  /// Three letters: of "xyz" for turns about fixed axes, or of "XYZ" about the turning ones. No two
  /// in a row are equal. Bunge's angles are "ZXZ".
  std::string axes;

  bool degrees = false;
  bool scalar_first = false;
};

/// The unit quaternions, (..., 4), of Euler's `angles`, (..., 3).
template <Real T>
ZONO_API void from_euler(const Context& context, const AnyView<const T>& angles,
                         const AnyView<T>& out, const EulerOptions& options);

/// The unit quaternions p^-1 q. All are (..., 4), and `p` and `q` broadcast.
template <Real T>
ZONO_API void relative(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
                       const AnyView<T>& out, bool scalar_first = false);

/// Fills `out`, which is (n, 4) and on the host, with evenly spread unit quaternions.
ZONO_API void grid(View<double, 2> out);

/// The answer of a radius query. Query i owns the entries from `starts[i]` to `starts[i + 1]`.
template <Real T>
struct Neighbours {
  Array<T, 1> distances;
  Array<index_t, 1> indices;
  Array<index_t, 1> starts;
};

/// Finds the nearest of up to 2^31 - 1 rotations, exactly. Answers are geodesic and ascend, equal
/// ones by index. Rows of another precision are rounded to `T`.
///
/// Threads may share it, and copies are the same index.
template <Real T>
class ZONO_API Index {
 public:
  /// An empty index on the context's device.
  explicit Index(const Context& context, const Convention& convention = {});

  /// Copies `rotations`, which is (n, 4).
  Index(const Context& context, const AnyView<const T>& rotations,
        const Convention& convention = {});

  /// `q` is (..., 4), and both outputs are (..., k). A missing neighbour has distance infinity and
  /// index `size()`.
  template <Real U = T>
  void query(const Context& context, const std::type_identity_t<AnyView<const U>>& q,
             const AnyView<T>& distances, const AnyView<index_t>& indices) const;

  /// All rows at a distance of at most `radius`, for `q` of shape (..., 4), flattened. Throws
  /// `MemoryError` if they do not fit, or number 2^32 or more.
  template <Real U = T>
  Neighbours<T> query_radius(const Context& context,
                             const std::type_identity_t<AnyView<const U>>& q, double radius) const;

  /// `rotations` is (4,) or (m, 4), and numbered on from `size()`. If it throws, nothing changed.
  template <Real U = T>
  void add(const Context& context, const std::type_identity_t<AnyView<const U>>& rotations);

  /// The rows in the form in which the index keeps them, (size(), 4).
  Array<T, 2> save(const Context& context) const;

  /// Adds what an index with the same convention has saved. It then gives the same bits as that.
  void restore(const Context& context, const AnyView<const T>& saved);

  index_t size() const;
  Device device() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace zono::so3
