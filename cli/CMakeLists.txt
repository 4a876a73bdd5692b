add_library(quire_output STATIC output.c)
target_include_directories(quire_output PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

# The benchmark harness, shared with the programs in bench/. Each links a form of the library after it.
file(GLOB harness_sources CONFIGURE_DEPENDS bench/harness/*.c)
add_library(quire_harness STATIC ${harness_sources})
target_include_directories(quire_harness PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(quire_harness PUBLIC quire_output Threads::Threads m)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c ${PROJECT_SOURCE_DIR}/src/policy/*.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/output.c)
add_executable(quire_cli ${sources})
set_target_properties(quire_cli PROPERTIES OUTPUT_NAME quire)
target_include_directories(quire_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(QUIRE_SANITIZE)
  target_compile_definitions(quire_cli PRIVATE QUIRE_SANITIZED)
endif()
target_link_libraries(quire_cli PRIVATE quire_harness quire_static)

file(GLOB dependencies CONFIGURE_DEPENDS */deps.cmake)
foreach(dependency IN LISTS dependencies)
  include(${dependency})
endforeach()

install(TARGETS quire_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
