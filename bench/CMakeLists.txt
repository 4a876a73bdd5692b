if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/sqlite/CMakeLists.txt)
  add_subdirectory(sqlite)
endif()
