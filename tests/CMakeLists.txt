find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# It only ends a hang. ThreadSanitizer makes some programs ten times slower.
if(QUIRE_SANITIZE)
  set(patience 1200)
else()
  set(patience 300)
endif()

# quire_test(NAME SOURCES ... [LIBRARIES ...] [LABELS ...] [ARGS ...])
# One cmocka program, linked with the library's objects so that it reaches the checker and the fault hook.
# The label "threads" puts it in the ThreadSanitizer run. Exit status 77 is a skip.
function(quire_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "" "SOURCES;LIBRARIES;LABELS;ARGS")
  add_executable(test_${name} ${TEST_SOURCES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${TEST_LIBRARIES} quire_objects PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name} ${TEST_ARGS})
  set_tests_properties(${name} PROPERTIES LABELS "${TEST_LABELS}" TIMEOUT ${patience} SKIP_RETURN_CODE 77)
endfunction()

# Runs a test twice more with faults=signal: on userfaultfd, and as a plain user in a default container would.
function(quire_test_by_signal name)
  add_test(NAME ${name}_by_signal COMMAND test_${name} --signal=1)
  add_test(NAME ${name}_contained COMMAND test_${name} --signal=1 --contained=1)
  set_tests_properties(${name}_by_signal ${name}_contained PROPERTIES TIMEOUT ${patience} SKIP_RETURN_CODE 77)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(suite ${suite} DIRECTORY)
  add_subdirectory(${suite})
endforeach()
