# A release's own test directories, with today's products behind the names of its targets. RELEASE_SOURCE and
# RELEASE are its source and build trees, and TODAY is today's build tree.
cmake_minimum_required(VERSION 3.18)
project(released C)
enable_testing()
set(PROJECT_SOURCE_DIR ${RELEASE_SOURCE})
include(${RELEASE_SOURCE}/cmake/Flags.cmake)
add_compile_options(-O1)
find_package(Threads REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(LIBNBD REQUIRED IMPORTED_TARGET libnbd)

# Programs are linked to the release's shared libraries and load today's, as they would after an upgrade.
set(CMAKE_SKIP_BUILD_RPATH ON)
add_link_options(LINKER:-rpath,${TODAY}/lib)

# stand_in(TARGET KIND FILE HEADERS [LIBRARY...])
function(stand_in target kind file headers)
  add_library(${target} ${kind} IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${file} INTERFACE_LINK_LIBRARIES "${ARGN}"
                        INTERFACE_INCLUDE_DIRECTORIES ${RELEASE_SOURCE}/${headers})
endfunction()
stand_in(quire::quire SHARED ${RELEASE}/lib/libquire.so include)
stand_in(quire_nbd_objects SHARED ${RELEASE}/lib/libquire-nbd.so plugins/nbd quire::quire PkgConfig::LIBNBD)
stand_in(quire_nbdkit MODULE ${TODAY}/lib/quire/nbdkit-quire-plugin.so include)
stand_in(quire_vfs MODULE ${TODAY}/lib/quire/quire_vfs.so include)
stand_in(quire_vfs_static STATIC ${TODAY}/lib/libquire_vfs.a plugins/sqlite quire::quire SQLite::SQLite3)
add_executable(quire_cli IMPORTED GLOBAL)
set_target_properties(quire_cli PROPERTIES IMPORTED_LOCATION ${TODAY}/bin/quire)

add_library(seams OBJECT seams.c)
target_link_libraries(seams PRIVATE test_support)

# These call functions that no library exports.
set(private md_stat mapping_signals writeback_power)

function(quire_test name)
  if(name IN_LIST private)
    # Never built, but the release goes on to set its properties.
    add_library(test_${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/seams.c)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(test_${name} ${TEST_SOURCES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(test_${name} PRIVATE seams ${TEST_LIBRARIES})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../each-test $<TARGET_FILE:test_${name}>)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(${RELEASE_SOURCE}/examples examples)
foreach(suite support anonymous core examples mapping md sqlite writeback)
  add_subdirectory(${RELEASE_SOURCE}/tests/${suite} tests/${suite})
endforeach()
set_property(TARGET test_support APPEND PROPERTY INTERFACE_LINK_LIBRARIES quire::quire)

add_test(NAME sim COMMAND Python3::Interpreter -B ${RELEASE_SOURCE}/tests/policy/test_sim.py -v)
set_tests_properties(sim PROPERTIES TIMEOUT 300 ENVIRONMENT QUIRE_COMMAND=${TODAY}/bin/quire)

add_test(NAME stored_data COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../stored-data ${RELEASE} ${TODAY})
set_tests_properties(stored_data PROPERTIES TIMEOUT 300)
