# What differs between C libraries. It runs on glibc too.
add_executable(test_loaded loaded.c)
set_target_properties(test_loaded PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_include_directories(test_loaded PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_loaded PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(test_loaded quire)
add_test(NAME loaded COMMAND test_loaded $<TARGET_FILE:quire>)
set_tests_properties(loaded PROPERTIES TIMEOUT 300)
