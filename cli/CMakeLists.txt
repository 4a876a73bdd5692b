add_library(quire_output STATIC output.c)
target_include_directories(quire_output PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c ${PROJECT_SOURCE_DIR}/src/policy/*.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/output.c)
add_executable(quire_cli ${sources})
set_target_properties(quire_cli PROPERTIES OUTPUT_NAME quire)
target_include_directories(quire_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(quire_cli PRIVATE quire_experiments quire_output quire_static)

file(GLOB dependencies CONFIGURE_DEPENDS */deps.cmake)
foreach(dependency IN LISTS dependencies)
  include(${dependency})
endforeach()

install(TARGETS quire_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
