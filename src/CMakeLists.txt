find_path(URING_INCLUDE_DIR liburing.h)
find_library(URING_LIBRARY uring)
if(NOT URING_INCLUDE_DIR OR NOT URING_LIBRARY)
  message(FATAL_ERROR "Quire needs liburing: install liburing-dev (Debian, Ubuntu) or liburing-devel.")
endif()

file(GLOB sources CONFIGURE_DEPENDS */*.c)

add_library(quire_parts OBJECT ${sources})
set_target_properties(quire_parts PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
set(includes ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(quire_parts PRIVATE ${includes})
target_include_directories(quire_parts SYSTEM PRIVATE ${URING_INCLUDE_DIR})
target_compile_definitions(quire_parts PRIVATE QUIRE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quire_parts PRIVATE Threads::Threads)

# The parts are joined into one object of plain machine code. A miss passes through dozens of files, so gcc
# optimises across them as it joins them.
set(joined ${CMAKE_CURRENT_BINARY_DIR}/joined.o)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE MATCHES "^Rel" AND NOT QUIRE_SANITIZE)
  target_compile_options(quire_parts PRIVATE -fno-plt -flto)
  set(join ${CMAKE_C_COMPILER} -nostdlib -g -flto -flto-partition=one -flinker-output=nolto-rel)
else()
  target_compile_options(quire_parts PRIVATE -fno-plt -fno-lto)
  set(join ${CMAKE_LINKER})
endif()
add_custom_command(OUTPUT ${joined} COMMAND ${join} -r -o ${joined} $<TARGET_OBJECTS:quire_parts>
                   DEPENDS quire_parts $<TARGET_OBJECTS:quire_parts> COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(quire_joined DEPENDS ${joined})

# For tests, which reach its internal names.
add_library(quire_objects INTERFACE)
add_dependencies(quire_objects quire_joined)
target_include_directories(quire_objects INTERFACE ${includes})
target_link_libraries(quire_objects INTERFACE ${joined} ${URING_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

# nodelete: the destructors of thread-local state must outlive a dlclose().
add_library(quire SHARED ${joined})
add_dependencies(quire quire_joined)
set_target_properties(quire PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE C
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/quire.map)
target_link_options(quire PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/quire.map
                    LINKER:-z,nodelete)

# The archive holds one object whose internal names are local, so that they cannot clash with a program's.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/quire.o)
add_custom_command(OUTPUT ${merged} COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined} ${merged}
                   DEPENDS quire_joined ${joined} VERBATIM)
add_library(quire_static STATIC ${merged})
set_target_properties(quire_static PROPERTIES OUTPUT_NAME quire LINKER_LANGUAGE C)

foreach(library quire quire_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${URING_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
  add_library(quire::${library} ALIAS ${library})
endforeach()
