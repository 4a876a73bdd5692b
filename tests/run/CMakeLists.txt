if(QUIRE_RUN_OBSTACLE OR CMAKE_CROSSCOMPILING)
  add_test(NAME run COMMAND ${CMAKE_COMMAND} -E echo "Skipped: quire run needs a native build. ${QUIRE_RUN_OBSTACLE}")
  set_tests_properties(run PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

foreach(name divide thrift)
  quire_test(run_${name} SOURCES ${name}.c ${PROJECT_SOURCE_DIR}/run/${name}.c LIBRARIES test_support)
  target_include_directories(test_run_${name} PRIVATE ${PROJECT_SOURCE_DIR})
endforeach()

# These tests are themselves the program that is run, in a budget that they outgrow many times.
add_executable(test_run_inside paged.c calls.c loans.c mappings.c model.c processes.c signals.c)
set_target_properties(test_run_inside PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_include_directories(test_run_inside PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
# A program that loads liburing is not paged, so this one has its own copy.
target_link_libraries(test_run_inside PRIVATE test_support quire_objects PkgConfig::CMOCKA)
target_link_options(test_run_inside PRIVATE LINKER:--as-needed LINKER:--whole-archive,${URING_ARCHIVE},--no-whole-archive)
add_dependencies(test_run_inside quire_cli)
add_test(NAME run_inside COMMAND quire_cli run --memory 8M -- $<TARGET_FILE:test_run_inside>)
set_tests_properties(run_inside PROPERTIES TIMEOUT 300)

# For in-cgroup, which runs in the guest.
add_executable(run_loop loop.c)
set_target_properties(run_loop PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

find_package(Python3 3.9 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(STATUS "Leaving out the tests of the command quire run: they need Python 3.9")
  return()
endif()
add_executable(run_contained contained.c)
set_target_properties(run_contained PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME run_command COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py -v)
set_tests_properties(run_command PROPERTIES TIMEOUT 600 ENVIRONMENT
                     "QUIRE_COMMAND=$<TARGET_FILE:quire_cli>;CONTAINED=$<TARGET_FILE:run_contained>;CC=${CMAKE_C_COMPILER}")
