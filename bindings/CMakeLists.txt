find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_zono STABLE_ABI NB_SUPPRESS_WARNINGS
  align.cpp core.cpp crf.cpp diffusion.cpp geodesic.cpp image.cpp lattice.cpp module.cpp
  optimize.cpp so3.cpp sparse.cpp voronoi.cpp
)
target_link_libraries(_zono PRIVATE zono::zono)
zono_precompile_headers(_zono nanobind/nanobind.h nanobind/ndarray.h)
set_target_properties(_zono PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _zono LIBRARY DESTINATION . COMPONENT python)
# In a wheel, a link would become a copy.
install(TARGETS zono LIBRARY DESTINATION lib COMPONENT python NAMELINK_SKIP)
