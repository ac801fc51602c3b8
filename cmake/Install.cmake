# The component "cpp": the library, its headers and the files that find_package(zono) reads.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/zono)
write_basic_package_version_file(zonoConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS zono EXPORT zono COMPONENT cpp)
install(DIRECTORY include/zono TYPE INCLUDE COMPONENT cpp)
install(EXPORT zono NAMESPACE zono:: FILE zonoConfig.cmake DESTINATION ${package_folder} COMPONENT cpp)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/zonoConfigVersion.cmake DESTINATION ${package_folder} COMPONENT cpp)
