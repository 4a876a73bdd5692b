find_package(SQLite3 3.32 QUIET)
if(NOT SQLite3_FOUND)
  message(STATUS "Leaving out the SQLite VFS: it needs SQLite 3.32 or later (libsqlite3-dev)")
  return()
endif()

set(sources absence.c database.c file.c file_control.c file_io.c file_locks.c hold.c locks.c names.c
            neighbours.c parameters.c pins.c registry.c result.c vfs.c wal_index.c)

# The extension carries its own copy of the library, and calls the SQLite that loads it.
add_library(quire_vfs MODULE extension.c ${sources})
set_target_properties(quire_vfs PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/quire)
target_include_directories(quire_vfs SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
target_link_libraries(quire_vfs PRIVATE quire::quire_static Threads::Threads)
target_link_options(quire_vfs PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

add_library(quire_vfs_static STATIC ${sources})
set_target_properties(quire_vfs_static PROPERTIES OUTPUT_NAME quire_vfs POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(quire_vfs_static PRIVATE SQLITE_CORE)
target_include_directories(quire_vfs_static INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(quire_vfs_static SYSTEM PUBLIC ${SQLite3_INCLUDE_DIRS})
target_link_libraries(quire_vfs_static PUBLIC quire::quire_static ${SQLite3_LIBRARIES} Threads::Threads)

install(TARGETS quire_vfs LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/quire)
install(TARGETS quire_vfs_static ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES quire_vfs.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
