# `cpack`, or the target `package`, builds one Debian package of everything that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Quire project" CACHE STRING "The package's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Quire caches files, anonymous memory and mappings inside a fixed memory budget.
This package has the library, its header, the quire command with the library that it preloads, and the plugins.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The library loads these with dlopen(), so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "liblz4-1, libzstd1")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# The library loads these with dlopen(), where dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "liblz4-1, libzstd1")
# `quire md` runs nbdkit, and a program that links libquire.a links liburing.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "nbdkit, liburing-dev")
include(CPack)
