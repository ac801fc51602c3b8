# Compiled once for each back end: see core/this_backend.hpp.
set(sources_for_both
  align/passes.cpp
  align/refine.cpp
  align/scene.cpp
  align/tree.cpp
  align/vote.cpp
  geodesic/graph.cpp
  geodesic/points.cpp
  geodesic/trace.cpp
  image/crf/gradient_steps.cpp
  image/crf/steps.cpp
  image/diffusion/blur.cpp
  image/diffusion/explicit.cpp
  image/diffusion/implicit.cpp
  image/diffusion/laplacian.cpp
  image/diffusion/planes.cpp
  image/diffusion/structure.cpp
  image/extremes.cpp
  image/matting_laplacian.cpp
  image/matting_steps.cpp
  optimize/bounds.cpp
  optimize/stepper.cpp
  so3/boxes.cpp
  so3/index/build.cpp
  so3/index/build_tree.cpp
  so3/index/nearest.cpp
  so3/index/run.cpp
  so3/index/within.cpp
  so3/pairs.cpp
  sparse/cg.cpp
  sparse/factor/analysis.cpp
  sparse/factor/definiteness.cpp
  sparse/factor/factorise.cpp
  sparse/factor/substitute.cpp
  sparse/matrix/read.cpp
  sparse/matrix/stored.cpp
  sparse/ordering/grid.cpp
  sparse/ordering/stencil.cpp
)

add_library(zono SHARED
  ${sources_for_both}
  align/align.cpp
  align/rotations.cpp
  core/algorithms.cpp
  core/context.cpp
  core/control_groups.cpp
  core/host_pool.cpp
  core/late_library.cpp
  core/memory.cpp
  core/room.cpp
  core/shape.cpp
  core/strided_copy.cpp
  core/text.cpp
  core/thread_pool.cpp
  geodesic/geodesic.cpp
  geodesic/grid.cpp
  geodesic/march.cpp
  image/bilateral.cpp
  image/crf/dense_crf.cpp
  image/crf/fused_cpu.cpp
  image/crf/mean_field.cpp
  image/diffusion/diffusion.cpp
  image/diffusion/series.cpp
  image/matting.cpp
  image/pixels.cpp
  lattice/cpu/filter.cpp
  lattice/cpu/gradient.cpp
  lattice/cpu/graph.cpp
  lattice/cpu/link.cpp
  lattice/cpu/locate.cpp
  lattice/cpu/tile.cpp
  lattice/geometry.cpp
  lattice/lattice.cpp
  lattice/shapes.cpp
  optimize/compiled/cache.cpp
  optimize/compiled/host.cpp
  optimize/compiled/host_compiler.cpp
  optimize/compiled/includes.cpp
  optimize/compiled/opencl.cpp
  optimize/compiled/opencl_device.cpp
  optimize/compiled/source.cpp
  optimize/minimize.cpp
  optimize/search.cpp
  optimize/task.cpp
  so3/all_pairs.cpp
  so3/distance.cpp
  so3/grid.cpp
  so3/index/growing_part.cpp
  so3/index/host_nearest.cpp
  so3/index/host_scan.cpp
  so3/index/index.cpp
  so3/index/zone_store.cpp
  so3/pose_matrices.cpp
  so3/symmetry.cpp
  sparse/factor.cpp
  sparse/factor/cpu/eliminate.cpp
  sparse/factor/cpu/substitute.cpp
  sparse/factor/plan.cpp
  sparse/front_end.cpp
  sparse/matrix.cpp
  sparse/ordering/coarsen.cpp
  sparse/ordering/cut.cpp
  sparse/ordering/dissect.cpp
  sparse/ordering/graph.cpp
  sparse/ordering/separate.cpp
  sparse/solve.cpp
  voronoi/atlas.cpp
  voronoi/cpu/bundle.cpp
  voronoi/cpu/large.cpp
  voronoi/cpu/small.cpp
  voronoi/voronoi.cpp
)
add_library(zono::zono ALIAS zono)

# The solver's text, which is compiled at run time together with an objective.
set(solver_files
  job.h common.h survey.h review.h bfgs.h line_search.h chazan_miranker.h brent.h machine.h worker.h
)
list(TRANSFORM solver_files PREPEND optimize/solver/)
zono_embed(texts kSolver ${solver_files})
zono_embed(texts kOneLane optimize/solver/one_lane.h)
foreach(dialect Host Opencl Cuda)
  string(TOLOWER ${dialect} prefix)
  zono_embed(texts k${dialect}Prelude optimize/compiled/${prefix}_prelude.h)
  zono_embed(texts k${dialect}Entry optimize/compiled/${prefix}_entry.h)
endforeach()
configure_file(optimize/compiled/embedded.cpp.in embedded.cc @ONLY)
target_sources(zono PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
target_include_directories(zono SYSTEM PRIVATE ${OPENCL_HEADERS})

target_compile_features(zono INTERFACE cxx_std_20)
target_include_directories(zono
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}
)
target_compile_definitions(zono PRIVATE ZONO_VERSION="${PROJECT_VERSION}" HWY_DISABLED_TARGETS=HWY_SSSE3)
target_link_libraries(zono PRIVATE Threads::Threads hwy::hwy ${CMAKE_DL_LIBS})
target_link_options(zono PRIVATE LINKER:--exclude-libs,ALL)

if(ZONO_WITH_CUDA)
  target_sources(zono PRIVATE
    core/algorithms.cu
    core/cuda_backend.cpp
    core/cuda_backend.cu
    core/cuda_device.cpp
    core/finite_check.cu
    core/strided_copy.cu
    geodesic/relax.cu
    image/crf/fused_cuda.cu
    image/diffusion/tiled.cu
    lattice/cuda/blur.cu
    lattice/cuda/gradient.cu
    lattice/cuda/graph.cu
    lattice/cuda/locate.cu
    lattice/cuda/slice.cu
    lattice/cuda/splat.cu
    optimize/compiled/cuda.cpp
    optimize/compiled/nvrtc.cpp
    so3/all_pairs.cu
    sparse/factor/cuda/eliminate.cu
    sparse/factor/cuda/substitute.cu
    voronoi/cuda/large.cu
    voronoi/cuda/reconstruct.cu
    voronoi/cuda/small.cu
  )
  set(twins ${CMAKE_CURRENT_BINARY_DIR}/twins)
  foreach(source IN LISTS sources_for_both)
    file(CONFIGURE OUTPUT ${twins}/${source}.cu CONTENT "#include \"${source}\"\n")
    target_sources(zono PRIVATE ${twins}/${source}.cu)
    set_source_files_properties(${twins}/${source}.cu PROPERTIES COMPILE_OPTIONS --extended-lambda)
  endforeach()
  set_source_files_properties(image/diffusion/tiled.cu PROPERTIES COMPILE_OPTIONS --extended-lambda)
  # These decompose matrices, and round as the host does to give the same bits.
  set_property(SOURCE
    ${twins}/geodesic/graph.cpp.cu
    ${twins}/image/diffusion/laplacian.cpp.cu
    image/diffusion/tiled.cu
    voronoi/cuda/large.cu
    voronoi/cuda/reconstruct.cu
    voronoi/cuda/small.cu
    APPEND PROPERTY COMPILE_OPTIONS -fmad=false
  )
  target_compile_definitions(zono PRIVATE ZONO_WITH_CUDA)
  # Static, and without libcuda, so that the library loads where there is no driver.
  target_link_libraries(zono PRIVATE CUDA::cudart_static)
endif()

zono_precompile_headers(zono)
# Without optimisation, reading these takes most of the time.
if(CMAKE_BUILD_TYPE STREQUAL "None")
  target_precompile_headers(zono PRIVATE core/call.hpp core/this_backend.hpp)
endif()
