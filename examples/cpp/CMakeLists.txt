cmake_minimum_required(VERSION 3.25)
project(zono_examples LANGUAGES CXX)

find_package(zono REQUIRED)
enable_testing()

foreach(example fitting geodesic lattice optimize so3 sparse voronoi)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE zono::zono)
  add_test(NAME ${example} COMMAND ${example})
endforeach()
