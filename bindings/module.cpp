#include "bindings.hpp"

NB_MODULE(_zono, module) {
  // Objects that are still alive at exit are the user's, not leaks.
  nanobind::set_leak_warnings(false);
  zono::bindings::bind_core(module);
  zono::bindings::bind_lattice(module);
  zono::bindings::bind_voronoi(module);
  zono::bindings::bind_sparse(module);
  zono::bindings::bind_so3(module);
  zono::bindings::bind_optimize(module);
  zono::bindings::bind_image(module);
  zono::bindings::bind_crf(module);
  zono::bindings::bind_diffusion(module);
  zono::bindings::bind_geodesic(module);
  zono::bindings::bind_align(module);
}
