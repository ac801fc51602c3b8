# Adds to `target` the sources of the modules that follow it. A file's folder says how it is compiled:
#   common/  twice, by the host's compiler and, through a generated twin of the folder, by nvcc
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
    endforeach()
    if(ZONO_WITH_CUDA)
      zono_add_twins(${target} ${sources})
    endif()
  endforeach()
endfunction()

# nvcc takes seconds just to read the headers, so it gets each folder common/ as one file.
function(zono_add_twins target)
  list(FILTER ARGN INCLUDE REGEX "/common/")
  list(TRANSFORM ARGN REPLACE "/common/.*" "/common" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    set(lines ${ARGN})
    list(FILTER lines INCLUDE REGEX "^${folder}/")
    list(TRANSFORM lines REPLACE "(.+)" "#include \"\\1\"\n")
    list(JOIN lines "" text)
    set(twin ${CMAKE_CURRENT_BINARY_DIR}/twins/${folder}.cu)
    file(CONFIGURE OUTPUT ${twin} CONTENT "${text}")
    target_sources(${target} PRIVATE ${twin})
  endforeach()
endfunction()
