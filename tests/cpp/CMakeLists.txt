add_executable(zono_tests
  align_test.cpp core_test.cpp crf_test.cpp deferred_test.cpp fitting_test.cpp grids_test.cpp
  image_test.cpp lattice_test.cpp optimize_test.cpp poses_test.cpp so3_test.cpp sparse_test.cpp
  voronoi_test.cpp
)
target_link_libraries(zono_tests PRIVATE zono::zono GTest::gtest_main Threads::Threads)
zono_precompile_headers(zono_tests gtest/gtest.h random)
if(ZONO_WITH_CUDA)
  target_compile_definitions(zono_tests PRIVATE ZONO_WITH_CUDA)
  target_link_libraries(zono_tests PRIVATE CUDA::cudart_static)
endif()
add_test(NAME zono_tests COMMAND zono_tests)
set_tests_properties(zono_tests PROPERTIES ENVIRONMENT ZONO_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
