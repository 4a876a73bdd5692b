# `quire run` shares the ledger and the table of system calls with the library that it preloads.
target_include_directories(quire_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_sources(quire_cli PRIVATE ${PROJECT_SOURCE_DIR}/run/ledger.c ${PROJECT_SOURCE_DIR}/run/linkage.c)
if(QUIRE_RUN_OBSTACLE)
  target_compile_definitions(quire_cli PRIVATE RUN_OBSTACLE="${QUIRE_RUN_OBSTACLE}")
else()
  target_sources(quire_cli PRIVATE ${PROJECT_SOURCE_DIR}/run/calls.c)
  add_dependencies(quire_cli quire_preload quire_file_heap)
endif()
