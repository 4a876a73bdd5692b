if(NOT TARGET quire_vfs_static)
  return()
endif()

add_executable(quire_bench_sqlite beyond.c connection.c lookups.c main.c table.c scan.c writes.c)
set_target_properties(quire_bench_sqlite PROPERTIES OUTPUT_NAME quire-bench-sqlite)
target_link_libraries(quire_bench_sqlite PRIVATE quire_harness quire_vfs_static)
