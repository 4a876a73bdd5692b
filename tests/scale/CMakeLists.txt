# A measurement with a main() of its own, and so not part of ctest.
add_executable(scale scale.c work.c calls.c)
set_target_properties(scale PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(scale PRIVATE test_support quire_objects)
