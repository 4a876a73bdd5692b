# A user's project. It fetches Quire from QUIRE_URL if that is set, and otherwise finds an installed one.
cmake_minimum_required(VERSION 3.18)
project(consumer C CXX)

if(QUIRE_URL)
  include(FetchContent)
  FetchContent_Declare(quire GIT_REPOSITORY ${QUIRE_URL} GIT_TAG main)
  FetchContent_MakeAvailable(quire)
else()
  find_package(quire 0.1 REQUIRED)
endif()

configure_file(program.c program.cc COPYONLY)
add_executable(program-c program.c)
add_executable(program-c++ program.cc)
add_executable(program-static program.c)
target_link_libraries(program-c PRIVATE quire::quire)
target_link_libraries(program-c++ PRIVATE quire::quire)
target_link_libraries(program-static PRIVATE quire::quire_static)
