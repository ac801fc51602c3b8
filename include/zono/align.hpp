#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Rigid alignment of point clouds that sample surfaces, with a verdict on the pose.
///
/// A cloud is (n, 3), with from 3 to 2^31 - 1 finite points. Its size is their root mean square
/// distance from their centroid. A pose is (4, 4), and acts on columns (x, y, z, 1). One device
/// gives the same bits on every run. All calls wait for it. A wrong shape, a point that is not
/// finite or an option out of range throws `std::invalid_argument`.
namespace zono::align {

/// A copy of some points that is ready to be aligned to, and gives the same bits as they do.
/// Threads may share it, and copies are the same cloud.
class ZONO_API Cloud {
 public:
  Cloud(const Context& context, const AnyView<const float>& points);
  Cloud(const Context& context, const AnyView<const double>& points);

  index_t size() const;
  Device device() const;

  struct State;
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// Points, or a `Cloud` on the context's device.
template <Real T>
struct AnyCloud {
  std::variant<AnyView<const T>, Cloud> given;

  template <std::convertible_to<AnyView<const T>> Points>
  AnyCloud(const Points& points) : given(AnyView<const T>(points)) {}
  AnyCloud(const Cloud& cloud) : given(cloud) {}
};

/// Why a pose cannot be trusted. The first that holds counts.
enum class Reason : std::uint8_t {
  kNone,
  kOverlap,    ///< Too little of either surface lies on the other.
  kSliding,    ///< What is shared leaves a motion free, as a plane, a sphere or a pipe does.
  kAmbiguous,  ///< A pose more than 5 degrees or 0.05 sizes away fits about as well.
};

/// How well a pose fits. d is the distance from a moved source point to the nearest target point.
struct Alignment {
  bool success = false;
  Reason reason = Reason::kOverlap;

  /// The support of the best other pose over this one's, from 0 to 1. It is 0 in `refine`.
  double rival = 0;

  /// The mean of exp(-d^2 / 2 sigma^2).
  double score = 0;

  /// The share of the source with d <= sigma, and its root mean square d, or infinity.
  double overlap = 0;
  double rmse = 0;

  /// By rows: the matches' Gauss-Newton matrix over their residuals' variance, for a small turn
  /// about the moved source's centroid and then a shift, in the target's axes.
  std::array<double, 36> information{};

  double source_size = 0;
  double target_size = 0;
};

/// No pose can be trusted. The best one has been written all the same.
class ZONO_API AlignmentError : public std::runtime_error {
 public:
  explicit AlignmentError(const Alignment& found);

  Alignment result;
};

struct Options {
  /// How near a point must come to count in `score`, `overlap` and `rmse`, in the clouds' units. By
  /// default it is a twentieth of the larger cloud's size. It affects nothing else.
  std::optional<double> sigma{};

  /// Whether a result without success throws `AlignmentError`.
  bool check = true;
};

/// Writes the pose that lays `source` onto `target` to `transform`, with no starting guess.
template <Real T>
ZONO_API Alignment rigid(const Context& context, const std::type_identity_t<AnyCloud<T>>& source,
                         const std::type_identity_t<AnyCloud<T>>& target,
                         const AnyView<T>& transform, const Options& options = {});

/// The same from a guess within about 10 degrees and 0.1 sizes, or else from the identity. It must
/// be rigid to within 1e-3. A motion that the surfaces leave free stays as guessed.
template <Real T>
ZONO_API Alignment refine(const Context& context, const std::type_identity_t<AnyCloud<T>>& source,
                          const std::type_identity_t<AnyCloud<T>>& target,
                          const std::optional<AnyView<const double>>& initial,
                          const AnyView<T>& transform, const Options& options = {});

}  // namespace zono::align
