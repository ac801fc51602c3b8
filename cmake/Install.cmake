# Installs the library, its headers and the files that find_package(zono) reads.

include(CMakePackageConfigHelpers)

if(SKBUILD)
  # A wheel needs only the library, beside the extension module.
  install(TARGETS zono LIBRARY DESTINATION lib)
  return()
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/zono)
install(TARGETS zono EXPORT zono)
install(DIRECTORY include/zono TYPE INCLUDE)
install(EXPORT zono NAMESPACE zono:: FILE zonoConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(zonoConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/zonoConfigVersion.cmake DESTINATION ${package_folder})
