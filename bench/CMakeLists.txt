# What every benchmark shares. A program links a form of the library after it.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.c)
add_library(quire_harness STATIC ${harness_sources})
target_include_directories(quire_harness PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(quire_harness PUBLIC quire_output Threads::Threads m ${CMAKE_DL_LIBS})

# The experiments of `quire bench`. Two of them drive other parts of the command: `quire md` and `quire sim`.
file(GLOB experiment_sources CONFIGURE_DEPENDS experiments/*.c)
add_library(quire_experiments STATIC ${experiment_sources})
if(QUIRE_SANITIZE)
  target_compile_definitions(quire_experiments PRIVATE QUIRE_SANITIZED)
endif()
target_include_directories(quire_experiments SYSTEM PRIVATE ${URING_INCLUDE_DIR})
target_link_libraries(quire_experiments PUBLIC quire_harness PRIVATE ${URING_LIBRARY})

# Benchmarks beside other projects. They are built when those are installed, and are not installed themselves.
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/sqlite/CMakeLists.txt)
  add_subdirectory(sqlite)
endif()

include(CheckLanguage)
check_language(CXX)
find_path(ROCKSDB_INCLUDE_DIR rocksdb/cache.h)
find_library(ROCKSDB_LIBRARY rocksdb)
if(ROCKSDB_INCLUDE_DIR)
  # HyperClockCache came in 7.7, and RocksDB 8 changed how a cache is used.
  file(STRINGS ${ROCKSDB_INCLUDE_DIR}/rocksdb/cache.h rocksdb_clock REGEX "struct HyperClockCacheOptions")
  file(STRINGS ${ROCKSDB_INCLUDE_DIR}/rocksdb/cache.h rocksdb_insert REGEX "DeleterFn deleter, Handle")
endif()
if(NOT CMAKE_CXX_COMPILER OR NOT ROCKSDB_LIBRARY OR NOT rocksdb_clock OR NOT rocksdb_insert)
  message(STATUS "Leaving out quire-bench-rocksdb: it needs a C++ compiler and librocksdb-dev 7.8")
  return()
endif()

enable_language(CXX)
add_executable(quire-bench-rocksdb rocksdb.cc)
set_target_properties(quire-bench-rocksdb PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_include_directories(quire-bench-rocksdb SYSTEM PRIVATE ${ROCKSDB_INCLUDE_DIR})
target_link_libraries(quire-bench-rocksdb PRIVATE quire_harness quire ${ROCKSDB_LIBRARY})
