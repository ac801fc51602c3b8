# Adds to `target` the sources of the modules that follow it. A file's folder says how it is compiled:
#   common/  twice, by the host's compiler and, through a generated twin, by nvcc
#   cuda/    only in a build with CUDA
#   others   by the host's compiler
function(zono_add_modules target)
  foreach(module IN LISTS ARGN)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
         ${module}/*.cpp ${module}/*.cu)
    foreach(source IN LISTS sources)
      if(ZONO_WITH_CUDA OR NOT source MATCHES "/cuda/")
        target_sources(${target} PRIVATE ${source})
      endif()
      if(ZONO_WITH_CUDA AND source MATCHES "/common/")
        set(twin ${CMAKE_CURRENT_BINARY_DIR}/twins/${source}.cu)
        file(CONFIGURE OUTPUT ${twin} CONTENT "#include \"${source}\"\n")
        target_sources(${target} PRIVATE ${twin})
      endif()
    endforeach()
  endforeach()
endfunction()
