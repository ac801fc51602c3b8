add_library(zono SHARED
  core/context.cpp
  core/host_pool.cpp
  core/memory.cpp
  core/room.cpp
  core/shape.cpp
  core/strided_copy.cpp
  core/text.cpp
  core/thread_pool.cpp
  image/bilateral.cpp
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
  voronoi/atlas.cpp
  voronoi/cpu/large.cpp
  voronoi/cpu/small.cpp
  voronoi/voronoi.cpp
)
add_library(zono::zono ALIAS zono)

target_compile_features(zono INTERFACE cxx_std_20)
target_include_directories(zono
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}
)
target_compile_definitions(zono PRIVATE ZONO_VERSION="${PROJECT_VERSION}" HWY_DISABLED_TARGETS=HWY_SSSE3)
target_link_libraries(zono PRIVATE Threads::Threads hwy::hwy)
target_link_options(zono PRIVATE LINKER:--exclude-libs,ALL)

if(ZONO_WITH_CUDA)
  # These round as the host does, to give the same bits.
  set(unfused_sources voronoi/cuda/large.cu voronoi/cuda/reconstruct.cu voronoi/cuda/small.cu)
  target_sources(zono PRIVATE
    core/cuda_backend.cpp
    core/cuda_device.cpp
    core/finite_check.cu
    core/strided_copy.cu
    lattice/cuda/blur.cu
    lattice/cuda/gradient.cu
    lattice/cuda/graph.cu
    lattice/cuda/locate.cu
    lattice/cuda/slice.cu
    lattice/cuda/splat.cu
    ${unfused_sources}
  )
  set_source_files_properties(${unfused_sources} PROPERTIES COMPILE_OPTIONS -fmad=false)
  target_compile_definitions(zono PRIVATE ZONO_WITH_CUDA)
  # Static, and without libcuda, so that the library loads where there is no driver.
  target_link_libraries(zono PRIVATE CUDA::cudart_static)
endif()
