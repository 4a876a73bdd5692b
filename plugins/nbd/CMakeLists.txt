find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(LIBNBD QUIET IMPORTED_TARGET GLOBAL libnbd>=1.12)
endif()
if(NOT LIBNBD_FOUND)
  message(STATUS "Leaving out libquire-nbd and the nbdkit plugin: they need libnbd-dev 1.12 or later")
  return()
endif()

# Without a form of libquire, so that the nbdkit plugin and the tests can each bring their own.
add_library(quire_nbd_objects OBJECT connection.c error.c link.c pager.c pipeline.c)
set_target_properties(quire_nbd_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(quire_nbd_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(quire_nbd_objects PUBLIC PkgConfig::LIBNBD Threads::Threads)

add_library(quire_nbd SHARED)
set_target_properties(quire_nbd PROPERTIES OUTPUT_NAME quire-nbd INSTALL_RPATH $ORIGIN
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/quire-nbd.map)
target_include_directories(quire_nbd INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(quire_nbd PUBLIC quire PRIVATE quire_nbd_objects)
target_link_options(quire_nbd PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/quire-nbd.map)

install(TARGETS quire_nbd)
install(FILES quire-nbd.h TYPE INCLUDE)
quire_install_pkg_config(quire-nbd.pc.in)
