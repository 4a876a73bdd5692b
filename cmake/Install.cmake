# Installs the library, its header, and what pkg-config and find_package() read. Every file names the others
# by relative paths, so the tree works under any prefix, even one chosen only at install time.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/quire)
install(TARGETS quire quire_static EXPORT quire)
install(FILES include/quire.h TYPE INCLUDE)
install(EXPORT quire NAMESPACE quire:: FILE quire-targets.cmake DESTINATION ${package_dir})

# Any later release serves a program that asks for an earlier one: see docs/compatibility.md.
write_basic_package_version_file(quire-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/quire-config.cmake ${PROJECT_BINARY_DIR}/quire-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
configure_file(cmake/quire.pc.in quire.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/quire.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
