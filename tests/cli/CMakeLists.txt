quire_test(cli_statistics SOURCES statistics.c LIBRARIES test_support quire_harness)
quire_test(cli_latencies SOURCES latencies.c LIBRARIES test_support quire_experiments)
quire_test(cli_output SOURCES output.c LIBRARIES test_support quire_output)
quire_test(cli_doctor SOURCES doctor.c LIBRARIES test_support)
target_compile_definitions(test_cli_doctor PRIVATE QUIRE_COMMAND="$<TARGET_FILE:quire_cli>")
add_dependencies(test_cli_doctor quire_cli)

# A program on the harness whose samples are fixed, so that its reports can be checked to the digit.
add_executable(scripted_bench scripted_bench.c)
set_target_properties(scripted_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(scripted_bench PRIVATE quire_harness quire_static)

find_package(Python3 3.9 COMPONENTS Interpreter)
if(NOT Python3_FOUND OR CMAKE_CROSSCOMPILING)
  message(STATUS "Leaving out the command's tests: they need Python 3.9 and a native build")
  return()
endif()
foreach(suite harness command experiments stat)
  add_test(NAME cli_${suite} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py -v)
  set_tests_properties(cli_${suite} PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "QUIRE_COMMAND=$<TARGET_FILE:quire_cli>;SCRIPTED_BENCH=$<TARGET_FILE:scripted_bench>")
endforeach()
set_property(TEST cli_experiments APPEND PROPERTY ENVIRONMENT QUIRE_LIBRARY=$<TARGET_FILE:quire>)
