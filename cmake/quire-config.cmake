# find_package(quire) gives the targets quire::quire (shared) and quire::quire_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/quire-targets.cmake")
