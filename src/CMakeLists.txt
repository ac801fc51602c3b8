add_library(zono SHARED)
zono_add_modules(zono core lattice voronoi sparse so3 optimize image geodesic align se3 ops)
add_library(zono::zono ALIAS zono)
set_target_properties(zono PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The solver's text, which is compiled at run time together with an objective.
set(solver_files
  job.h common.h survey.h review.h bfgs.h line_search.h chazan_miranker.h brent.h machine.h worker.h
)
list(TRANSFORM solver_files PREPEND optimize/solver/)
zono_embed(texts kSolver ${solver_files})
zono_embed(texts kOneLane optimize/solver/one_lane.h)
foreach(dialect Cpu Opencl Cuda)
  string(TOLOWER ${dialect} folder)
  zono_embed(texts k${dialect}Prelude optimize/compiled/${folder}/prelude.h)
  zono_embed(texts k${dialect}Entry optimize/compiled/${folder}/entry.h)
endforeach()
zono_embed(texts kSpecial optimize/model/special.h)
zono_embed(texts kFitJob optimize/fit/job.h)
set(fit_files state.h judgement.h step.h conclusion.h)
list(TRANSFORM fit_files PREPEND optimize/fit/solver/)
zono_embed(texts kFitSolver ${fit_files})
zono_embed(texts kFitPrelude optimize/fit/cuda/prelude.h)
zono_embed(texts kFitEntry optimize/fit/cuda/entry.h)
configure_file(optimize/compiled/embedded.cpp.in embedded.cc @ONLY)
target_sources(zono PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
target_include_directories(zono SYSTEM PRIVATE ${OPENCL_HEADERS})

target_compile_features(zono INTERFACE cxx_std_20)
target_include_directories(zono
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}
)
target_compile_definitions(zono PRIVATE ZONO_VERSION="${PROJECT_VERSION}")
# SSSE3 is not worth its time to compile. SVE forbids vectors as members and in arrays.
set(disabled "HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
if(hwy_VERSION VERSION_GREATER 1.0.3)
  # Nor are the later kinds of AVX-512, whose bits lie below its own.
  string(APPEND disabled "|(HWY_AVX3-1)")
endif()
target_compile_definitions(zono PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:HWY_DISABLED_TARGETS=(${disabled})>")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # NEON needs no dispatch, under whose attributes GCC cannot construct an array of vectors. This is
  # the switch that all of Highway's versions have.
  target_compile_definitions(zono PRIVATE TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
target_link_libraries(zono PRIVATE Threads::Threads hwy::hwy ${CMAKE_DL_LIBS})
target_link_options(zono PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

if(ZONO_WITH_CUDA)
  target_compile_definitions(zono PRIVATE ZONO_WITH_CUDA)
  # Static, and without libcuda, so that the library loads where there is no driver.
  target_link_libraries(zono PRIVATE CUDA::cudart_static)
endif()

zono_precompile_headers(zono)
# Without optimisation, reading these takes most of the time.
if(CMAKE_BUILD_TYPE STREQUAL "None")
  target_precompile_headers(zono PRIVATE core/call/call.hpp core/parallel/this_backend.hpp)
endif()
