find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_zono STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  call.cpp module.cpp operand.cpp options.cpp result.cpp rows.cpp table.cpp
)
target_include_directories(_zono PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_zono PRIVATE zono::zono Python::NumPy)
zono_precompile_headers(_zono nanobind/nanobind.h nanobind/ndarray.h)
set_target_properties(_zono PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _zono LIBRARY DESTINATION . COMPONENT python)
# In a wheel, a link would become a copy.
install(TARGETS zono LIBRARY DESTINATION lib COMPONENT python NAMELINK_SKIP)
