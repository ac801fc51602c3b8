find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# XLA refuses a handler that was built for a newer interface than its own, so the headers should be
# those of the oldest JAX that is supported.
if(NOT XLA_HEADERS)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
    OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(XLA_HEADERS ${jaxlib}/include)
endif()
if(NOT EXISTS ${XLA_HEADERS}/xla/ffi/api/c_api.h)
  message(FATAL_ERROR "XLA's headers were not found: install jaxlib from PyPI")
endif()

nanobind_add_module(_zono STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  call.cpp exchange.cpp module.cpp operand.cpp options.cpp result.cpp rows.cpp table.cpp
  tensors.cpp xla.cpp
)
target_include_directories(_zono PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(_zono SYSTEM PRIVATE ${XLA_HEADERS})
target_link_libraries(_zono PRIVATE zono::zono Python::NumPy)
target_link_options(_zono PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
zono_precompile_headers(_zono nanobind/nanobind.h nanobind/ndarray.h)
set_target_properties(_zono PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _zono LIBRARY DESTINATION . COMPONENT python)
# In a wheel, a link would become a copy.
install(TARGETS zono LIBRARY DESTINATION lib COMPONENT python NAMELINK_SKIP)
include(${PROJECT_SOURCE_DIR}/cmake/Notices.cmake)
