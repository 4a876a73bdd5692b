foreach(topic resize groups)
  quire_test(budget_${topic} SOURCES ${topic}.c LIBRARIES test_touch LABELS threads)
endforeach()
foreach(topic memory headroom)
  quire_test(budget_${topic} SOURCES ${topic}.c LIBRARIES test_support)
endforeach()

# For in-cgroup, which runs in the guest.
add_executable(crowded_host crowded_host.c)
set_target_properties(crowded_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(crowded_host PRIVATE quire_static)
