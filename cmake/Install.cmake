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

quire_install_pkg_config(cmake/quire.pc.in)
