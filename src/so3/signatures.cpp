#include "so3/signatures.hpp"

#include "core/runtime/text.hpp"
#include "so3/pose_matrices.hpp"

namespace zono::so3 {
namespace {

void require_compatible(const Options& options) {
  if (count_images(options.convention) > 1 && options.metric == Metric::kPseudoSigned) {
    throw_invalid("the metric 'pseudo_signed' takes no symmetry");
  }
}

}  // namespace

index_t count_images(const Convention& convention) {
  const index_t order = std::ssize(convention.symmetry.members());
  const index_t other_order = std::ssize(convention.other_symmetry.members());
  if (order * other_order > Convention::kMaxImages) {
    throw_invalid("symmetry and other_symmetry have ", order, " and ", other_order,
                  " members, but the limit of their product is ", Convention::kMaxImages);
  }
  return order * other_order;
}

Match match_rotations(const Signature& signature, GivenShapes shapes) {
  try {
    return {signature, shapes};
  } catch (const std::invalid_argument& error) {
    for (int operand = 0; operand < signature.operands(); ++operand) {
      if (const Shape shape = to_shape(shapes[operand]);
          shape.size() > 2 && may_hold_poses(shape)) {
        throw_invalid(error.what(), "; if ", signature[operand].name, " holds pose matrices, ",
                      advice_on_poses(signature[operand].name));
      }
    }
    throw;
  }
}

Match match_distance(GivenShapes shapes, const Options& options) {
  require_compatible(options);
  return match_rotations(kDistance, shapes);
}

Match match_cdist(GivenShapes shapes, const Options& options) {
  require_compatible(options);
  return match_rotations(kCdist, shapes);
}

Match match_euler(GivenShapes shapes, const EulerOptions& options) {
  const std::string& axes = options.axes;
  const auto is_among = [&](const char* letters) {
    return axes.find_first_not_of(letters) == std::string::npos;
  };
  if (axes.size() != 3 || !(is_among("xyz") || is_among("XYZ")) || axes[0] == axes[1] ||
      axes[1] == axes[2]) {
    throw_invalid(
        "axes must be three letters of 'xyz' (fixed axes) or of 'XYZ' (turning ones), no two equal "
        "in a row, not '",
        axes, "'");
  }
  return {kFromEuler, shapes};
}

Match match_query(GivenShapes shapes, const index_t& k) {
  Match match(kQuery, shapes);
  match.define("k", k);
  return match;
}

}  // namespace zono::so3
