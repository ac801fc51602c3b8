#include "core/call/strided_copy.hpp"

#include <array>
#include <type_traits>

#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"

namespace zono {
namespace {

/// Axes along which two arrays are walked together, fastest first.
struct Walk {
  static constexpr int kMaxAxes = 32;

  struct Offsets {
    index_t from = 0;
    index_t to = 0;
  };

  int axes = 0;
  index_t count = 1;
  std::array<index_t, kMaxAxes> extents{};
  std::array<Offsets, kMaxAxes> strides{};

  /// Adds a slower axis, or merges it into the last if both arrays run on without a gap.
  void add(index_t extent, Offsets stride) {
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

  ZONO_INLINE Offsets offsets(index_t step) const {
    Offsets result;
    for (int axis = 0; axis < axes; ++axis) {
      const index_t rest = axis + 1 == axes ? 0 : step / extents[axis];
      const index_t index = step - rest * extents[axis];
      result.from += index * strides[axis].from;
      result.to += index * strides[axis].to;
      step = rest;
    }
    return result;
  }
};

/// Writes one element of the copy.
template <Element T>
class StridedCopy {
 public:
  StridedCopy(const AnyView<const T>& from, const AnyView<T>& to)
      : from_(from.data()), to_(to.data()) {
    for (int axis = from.rank() - 1; axis >= 0; --axis) {
      const Walk::Offsets stride{.from = from.strides()[axis], .to = to.strides()[axis]};
      (stride.to == 0 ? summed_ : kept_).add(from.extent(axis), stride);
    }
  }

  index_t elements() const { return kept_.count; }
  index_t terms() const { return summed_.count; }

  ZONO_INLINE void operator()(index_t element) const {
    const Walk::Offsets first = kept_.offsets(element);
    std::conditional_t<Real<T>, double, std::int64_t> sum = 0;
    for (index_t term = 0; term < summed_.count; ++term) {
      sum += from_[first.from + summed_.offsets(term).from];
    }
    to_[first.to] = static_cast<T>(sum);
  }

 private:
  const T* from_;
  T* to_;
  Walk kept_;
  Walk summed_;
};

}  // namespace

template <class AnyBackend, Element T>
void copy_strided(const AnyBackend& backend, const AnyView<const T>& from, const AnyView<T>& to) {
  const StridedCopy<T> copy(from, to);
  for_each(backend, "copy", copy.elements(), copy, copy.terms());
}

ZONO_FOR_THIS_BACKEND_AND_REALS(copy_strided);
ZONO_FOR_THIS_BACKEND_AND(copy_strided, std::int32_t);
ZONO_FOR_THIS_BACKEND_AND(copy_strided, std::int64_t);
ZONO_FOR_THIS_BACKEND_AND(copy_strided, bool);

}  // namespace zono
