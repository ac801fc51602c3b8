#pragma once

// The colours of a foreground, from coarse to fine. docs/sparse.md has the equations.

#include "core/call/check.hpp"

namespace zono::image {

template <Real T>
struct Composite {
  Input<T> image;
  Input<T> alpha;
  index_t height;
  index_t width;
  index_t channels;
  T alpha_scale;

  /// Fails with the greatest alpha as its index, if that is positive and at most `faint`.
  Check too_faint;
  T faint;

  Check overflow;
};

template <class AnyBackend, Real T>
void estimate_foreground(const AnyBackend& backend, const Composite<T>& composite, T* out);

}  // namespace zono::image
