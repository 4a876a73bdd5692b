cmake_minimum_required(VERSION 3.18)
project(quire VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "A page cache, pager and swap that a program runs for itself")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" QUIRE_TOP_LEVEL)
option(QUIRE_TOOLS "Build the command, plugins, examples and tests as well as the library" ${QUIRE_TOP_LEVEL})
option(QUIRE_INSTALL "Generate install rules" ${QUIRE_TOP_LEVEL})
option(QUIRE_WERROR "Treat warnings as errors" OFF)
set(QUIRE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(QUIRE_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

if(QUIRE_TOP_LEVEL)
  # Plain lib/ under every prefix: the command looks for its plugins in ../lib/quire.
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed, under the prefix")
endif()
include(GNUInstallDirs)
include(cmake/Flags.cmake)
include(cmake/PkgConfig.cmake)
find_package(Threads REQUIRED)

if(QUIRE_TOP_LEVEL)
  # The build tree has the layout of an install prefix, so that the command finds its plugins in both.
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

if(QUIRE_TOOLS)
  option(BUILD_TESTING "Build the tests" ON)
  enable_testing()
endif()

set(parts src)
if(QUIRE_TOOLS)
  list(APPEND parts plugins/nbd plugins/nbdkit plugins/sqlite run cli bench examples man completion)
  if(BUILD_TESTING)
    list(APPEND parts tests)
  endif()
endif()
foreach(part IN LISTS parts)
  add_subdirectory(${part})
endforeach()

if(QUIRE_INSTALL)
  include(cmake/Install.cmake)
endif()
if(QUIRE_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()
