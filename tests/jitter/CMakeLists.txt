# Preloaded by `make test-jitter`.
add_library(jitter MODULE EXCLUDE_FROM_ALL jitter.c)
set_target_properties(jitter PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(jitter PRIVATE ${CMAKE_DL_LIBS})
