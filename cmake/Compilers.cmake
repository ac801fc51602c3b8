# Finds the compilers and sets their flags. Defines ZONO_WITH_CUDA.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  # Without this it caches nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

set(ZONO_WITH_CUDA OFF)
if(ZONO_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(ZONO_WITH_CUDA ON)
  elseif(NOT ZONO_CUDA STREQUAL "AUTO")
    unset(CMAKE_CUDA_COMPILER CACHE)
    message(FATAL_ERROR "ZONO_CUDA is ${ZONO_CUDA}, but nvcc was not found: install the CUDA toolkit")
  endif()
endif()
message(STATUS "Zono's CUDA back end: ${ZONO_WITH_CUDA}")

if(ZONO_WITH_CUDA)
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # The GPUs present, or else the oldest that is supported. Both come with PTX for newer ones.
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE capabilities RESULT_VARIABLE no_gpu ERROR_QUIET)
    if(no_gpu)
      set(capabilities 7.5)
    endif()
    string(REPLACE "." "" capabilities "${capabilities}")
    string(REGEX MATCHALL "[0-9]+" capabilities "${capabilities}")
    list(REMOVE_DUPLICATES capabilities)
    set(CMAKE_CUDA_ARCHITECTURES ${capabilities} CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # CMake 3.25.1 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
endif()

# No compiler fuses a product into a sum, so that all devices round alike and break ties alike.
set(host_flags -Wall -Wextra -ffp-contract=off -fno-math-errno)
set(cuda_flags --expt-relaxed-constexpr --extended-lambda -fmad=false -Xcompiler=-ffp-contract=off)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

if(ZONO_ASSERTIONS)
  add_compile_options(-DZONO_ASSERTIONS -UNDEBUG)
endif()
if(ZONO_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O1;-g1;-D_GLIBCXX_ASSERTIONS>")
  add_link_options(${sanitizers})
endif()

# Reading the standard library takes a third of the host compiler's time. Further arguments are
# other libraries' headers that all of the target's sources include.
function(zono_precompile_headers target)
  set(standard
    algorithm array atomic bit chrono cmath functional limits memory mutex numeric optional span
    sstream string thread vector
  )
  foreach(header IN LISTS standard ARGN)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()
