find_path(URING_INCLUDE_DIR liburing.h)
find_library(URING_LIBRARY uring)
if(NOT URING_INCLUDE_DIR OR NOT URING_LIBRARY)
  message(FATAL_ERROR "Quire needs liburing: install liburing-dev (Debian, Ubuntu) or liburing-devel.")
endif()

file(GLOB sources CONFIGURE_DEPENDS */*.c)

add_library(quire_objects OBJECT ${sources})
set_target_properties(quire_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(quire_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(quire_objects SYSTEM PRIVATE ${URING_INCLUDE_DIR})
target_compile_definitions(quire_objects PRIVATE QUIRE_VERSION="${PROJECT_VERSION}")
target_compile_options(quire_objects PRIVATE -fno-plt -fno-lto)
target_link_libraries(quire_objects PUBLIC ${URING_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

# nodelete: the destructors of thread-local state must outlive a dlclose().
add_library(quire SHARED $<TARGET_OBJECTS:quire_objects>)
set_target_properties(quire PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/quire.map)
target_link_options(quire PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/quire.map
                    LINKER:-z,nodelete)

# The archive holds one object whose internal names are local, so that they cannot clash with a program's.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/quire.o)
add_custom_command(OUTPUT ${merged}
                   COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:quire_objects>
                   COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
                   DEPENDS quire_objects $<TARGET_OBJECTS:quire_objects>
                   COMMAND_EXPAND_LISTS VERBATIM)
add_library(quire_static STATIC ${merged})
set_target_properties(quire_static PROPERTIES OUTPUT_NAME quire LINKER_LANGUAGE C)

foreach(library quire quire_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${URING_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
  add_library(quire::${library} ALIAS ${library})
endforeach()
