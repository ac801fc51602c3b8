# Finds a CMake package, or stops with the name of the Debian package that provides it.
macro(zono_require package debian_package)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "${package} was not found: install ${debian_package} or its equivalent")
  endif()
endmacro()

find_package(Threads REQUIRED)
zono_require(hwy libhwy-dev)

# OpenCL itself is loaded at run time.
find_path(OPENCL_HEADERS CL/cl.h)
if(NOT OPENCL_HEADERS)
  message(FATAL_ERROR "CL/cl.h was not found: install opencl-c-headers or its equivalent")
endif()

if(ZONO_BUILD_TESTS)
  zono_require(GTest libgtest-dev)
endif()
