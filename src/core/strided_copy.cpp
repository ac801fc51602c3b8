#include "core/strided_copy.hpp"

#include "core/text.hpp"

namespace zono {

void Walk::add(index_t extent, Offsets stride) {
  count *= extent;
  if (extent == 1) {
    return;
  }
  if (axes > 0) {
    const int last = axes - 1;
    if (stride.from == strides[last].from * extents[last] &&
        stride.to == strides[last].to * extents[last]) {
      extents[last] *= extent;
      return;
    }
  }
  if (axes == kMaxAxes) {
    throw_invalid("an array that is not contiguous can have at most ", kMaxAxes, " axes");
  }
  extents[axes] = extent;
  strides[axes] = stride;
  ++axes;
}

}  // namespace zono
