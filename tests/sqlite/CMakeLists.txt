if(NOT TARGET quire_vfs_static)
  return()
endif()

add_library(test_sql STATIC sql.c)
target_link_libraries(test_sql PUBLIC test_support quire_vfs_static)

foreach(name budget crashes descriptors failures features holds parameters random_sql)
  quire_test(sqlite_${name} SOURCES ${name}.c LIBRARIES test_sql)
endforeach()
quire_test(sqlite_threads SOURCES threads.c LIBRARIES test_sql LABELS threads)

if(TARGET quire_bench_sqlite)
  add_test(NAME sqlite_benchmark COMMAND quire_bench_sqlite --quick)
endif()

if(MUSL_ROOT)
  message(STATUS "Not testing the SQLite extension in Node and Python: this machine's cannot load one for musl")
  add_test(NAME sqlite_clients COMMAND ${CMAKE_COMMAND} -E env PATH=${MUSL_ROOT}/bin:$ENV{PATH}
           python3 ${CMAKE_CURRENT_SOURCE_DIR}/clients.py $<TARGET_FILE:quire_vfs> Shell)
  return()
endif()

find_program(SQLITE_TEST_NODE node)
if(SQLITE_TEST_NODE AND NOT CMAKE_CROSSCOMPILING AND NOT QUIRE_SANITIZE)
  add_test(NAME sqlite_node
           COMMAND ${SQLITE_TEST_NODE} ${CMAKE_CURRENT_SOURCE_DIR}/node.js $<TARGET_FILE:quire_vfs>)
else()
  add_test(NAME sqlite_node COMMAND sh -c "echo 'skipped: it needs node, a native build, and no sanitizer'; exit 77")
endif()
set_tests_properties(sqlite_node PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)

# The distribution's Python comes first: other builds often cannot load extensions.
find_program(SQLITE_TEST_PYTHON python3 HINTS /usr/bin)
if(NOT SQLITE_TEST_PYTHON OR CMAKE_CROSSCOMPILING OR QUIRE_SANITIZE MATCHES thread)
  message(STATUS "Not testing the SQLite extension: it needs python3, a native build, and no ThreadSanitizer")
  return()
endif()
add_test(NAME sqlite_clients
         COMMAND ${SQLITE_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/clients.py $<TARGET_FILE:quire_vfs>)
set_tests_properties(sqlite_clients PROPERTIES TIMEOUT 300)
if(QUIRE_SANITIZE MATCHES address)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  # Python itself leaks at exit. The programs above look for leaks in the same code.
  set_tests_properties(sqlite_clients PROPERTIES ENVIRONMENT "LD_PRELOAD=${runtime};ASAN_OPTIONS=detect_leaks=0")
endif()
