# Puts into a wheel the notices of what is compiled into it or goes with it.

function(zono_install_notice name)
  foreach(file IN LISTS ARGN)
    if(EXISTS ${file})
      file(REAL_PATH ${file} file)
      install(FILES ${file} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name} COMPONENT python)
    endif()
  endforeach()
endfunction()

# conda leaves a package's notices in its cache.
function(zono_install_conda_notice name package)
  file(GLOB record ${ZONO_CONDA_PREFIX}/conda-meta/${package}-[0-9]*.json)
  file(READ ${record} text)
  string(JSON folder GET "${text}" extracted_package_dir)
  file(GLOB_RECURSE files ${folder}/info/licenses/*)
  zono_install_notice(${name} ${files})
endfunction()

file(GLOB nanobind_notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
zono_install_notice(nanobind ${nanobind_notice})
# This one's notice stands at the top of its header.
zono_install_notice(robin-map ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_growth_policy.h)

if(ZONO_CONDA_PREFIX)
  zono_install_conda_notice(highway libhwy)
  zono_install_conda_notice(cccl cuda-cccl_linux-*)
  zono_install_conda_notice(cudart cuda-cudart-static_linux-*)
  zono_install_conda_notice(nvtx cuda-nvtx-dev)
else()
  zono_install_notice(highway /usr/share/doc/libhwy-dev/copyright)
  if(ZONO_WITH_CUDA)
    # It covers CCCL and NVTX too.
    zono_install_notice(cudart ${CUDAToolkit_BIN_DIR}/../EULA.txt)
  endif()
endif()
