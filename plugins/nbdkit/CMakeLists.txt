if(NOT TARGET quire_nbd_objects)
  return()
endif()
find_package(PkgConfig QUIET)
pkg_check_modules(NBDKIT QUIET IMPORTED_TARGET nbdkit>=1.30)
if(NOT NBDKIT_FOUND)
  message(STATUS "Leaving out the nbdkit plugin: it needs nbdkit-plugin-dev 1.30 or later")
  return()
endif()

# The libraries are linked in, so that the plugin works wherever it is copied. nodelete is as for libquire.
add_library(quire_nbdkit MODULE config.c disk.c host.c image.c plugin.c requests.c resize.c stop.c)
set_target_properties(quire_nbdkit PROPERTIES PREFIX "" OUTPUT_NAME nbdkit-quire-plugin
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/quire C_VISIBILITY_PRESET hidden
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)
target_compile_definitions(quire_nbdkit PRIVATE NBDKIT_API_VERSION=2 QUIRE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quire_nbdkit PRIVATE quire_nbd_objects quire_static PkgConfig::NBDKIT)
target_link_options(quire_nbdkit PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map
                    LINKER:-z,nodelete)
install(TARGETS quire_nbdkit LIBRARY DESTINATION lib/quire)
