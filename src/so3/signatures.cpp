#include "so3/signatures.hpp"

#include "core/runtime/text.hpp"
#include "so3/pose_matrices.hpp"

namespace zono::so3 {
namespace {

void require_compatible(const Options& options) {
  if (options.metric == Metric::kPseudoSigned && options.convention.symmetry.members().size() > 1) {
    throw_invalid("the metric 'pseudo_signed' takes no symmetry");
  }
}

}  // namespace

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

Match match_query(GivenShapes shapes, const index_t& k) {
  Match match(kQuery, shapes);
  match.define("k", k);
  return match;
}

}  // namespace zono::so3
