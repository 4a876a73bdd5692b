function(quire_example name)
  add_executable(example_${name} ${ARGN})
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(example_${name} PRIVATE quire::quire)
endfunction()

quire_example(lookup lookup.c)
quire_example(bank bank.c page_store.c)
quire_example(sort_keys sort_keys.c)
quire_example(range_server range_server.c)
