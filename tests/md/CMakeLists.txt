# nbdkit is not built with our sanitizer, so it must load the runtime before it loads the plugin.
set(runtime "")
if(QUIRE_SANITIZE MATCHES "address|thread")
  string(REGEX REPLACE "^(.).*" "lib\\1san.so" runtime ${CMAKE_MATCH_0})
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${runtime} OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

add_library(md_early MODULE early.c)
set_target_properties(md_early PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(md_early PRIVATE LINKER:-z,initfirst)

add_library(md_programs STATIC programs.c)
target_compile_definitions(md_programs PUBLIC QUIRE_COMMAND="$<TARGET_FILE:quire_cli>"
                           SANITIZER_RUNTIME="${runtime}" EARLY_LIBRARY="$<TARGET_FILE:md_early>")
target_link_libraries(md_programs PUBLIC test_support)
add_dependencies(md_programs md_early quire_cli)

quire_test(md_stat SOURCES stat.c ${PROJECT_SOURCE_DIR}/cli/stat/stats_file.c LIBRARIES md_programs)
target_include_directories(test_md_stat PRIVATE ${PROJECT_SOURCE_DIR}/cli)

if(TARGET quire_nbd_objects)
  quire_test(md_remote SOURCES remote.c http.c LIBRARIES quire_nbd_objects md_programs LABELS threads)
else()
  message(STATUS "Leaving out the tests of remote stores, along with libquire-nbd")
endif()

if(NOT TARGET quire_nbdkit)
  message(STATUS "Leaving out the tests of memory disks, along with the nbdkit plugin")
  return()
endif()
add_library(md_disks STATIC disks.c)
target_compile_definitions(md_disks PUBLIC QUIRE_PLUGIN="$<TARGET_FILE:quire_nbdkit>")
target_link_libraries(md_disks PUBLIC md_programs PkgConfig::LIBNBD)
add_dependencies(md_disks quire_nbdkit)
foreach(name plugin command attach resize)
  quire_test(md_${name} SOURCES ${name}.c LIBRARIES md_disks)
endforeach()
