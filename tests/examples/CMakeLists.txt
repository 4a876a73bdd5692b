quire_test(examples SOURCES examples.c LIBRARIES test_support)
add_dependencies(test_examples example_lookup example_bank example_sort_keys example_range_server)
target_compile_definitions(test_examples PRIVATE EXAMPLES="$<TARGET_FILE_DIR:example_lookup>")
