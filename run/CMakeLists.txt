# The library that `quire run` preloads. Where it cannot be built, QUIRE_RUN_OBSTACLE tells the command why.
find_library(JEMALLOC_ARCHIVE libjemalloc_pic.a)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(obstacle "it supports only x86-64")
elseif(NOT QUIRE_GLIBC)
  set(obstacle "it needs glibc, and Quire was built with another C library")
elseif(QUIRE_SANITIZE)
  set(obstacle "this build of Quire has a sanitizer, which cannot be preloaded")
elseif(NOT JEMALLOC_ARCHIVE)
  set(obstacle "Quire was built without jemalloc: install libjemalloc-dev, and build it again")
endif()
set(QUIRE_RUN_OBSTACLE "${obstacle}" PARENT_SCOPE)
if(obstacle)
  message(STATUS "Leaving out quire run: ${obstacle}")
  return()
endif()

# Private copies of both archives, with names changed. jemalloc loses its constructor, to start at first use.
set(own_quire ${CMAKE_CURRENT_BINARY_DIR}/libown_quire.a)
set(own_jemalloc ${CMAKE_CURRENT_BINARY_DIR}/libown_jemalloc.a)
add_custom_command(OUTPUT ${own_quire}
                   COMMAND ${CMAKE_OBJCOPY} --redefine-syms=${CMAKE_CURRENT_SOURCE_DIR}/quire.symbols
                           $<TARGET_FILE:quire_static> ${own_quire}
                   DEPENDS quire_static quire.symbols VERBATIM)
add_custom_command(OUTPUT ${own_jemalloc}
                   COMMAND ${CMAKE_OBJCOPY} --redefine-syms=${CMAKE_CURRENT_SOURCE_DIR}/jemalloc.symbols
                           --remove-section=.init_array --remove-section=.rela.init_array
                           ${JEMALLOC_ARCHIVE} ${own_jemalloc}
                   DEPENDS ${JEMALLOC_ARCHIVE} jemalloc.symbols VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(quire_preload MODULE ${sources} ${own_quire} ${own_jemalloc})
set_target_properties(quire_preload PROPERTIES PREFIX "" OUTPUT_NAME preload C_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/quire)
target_include_directories(quire_preload PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(quire_preload PRIVATE -fno-plt -fno-lto)

# Every exec pays for each shared library, and a program's own use of liburing is told by its being loaded.
find_library(URING_ARCHIVE liburing.a REQUIRED)
target_link_libraries(quire_preload PRIVATE ${own_quire} ${own_jemalloc} ${URING_ARCHIVE} Threads::Threads
                      ${CMAKE_DL_LIBS})
target_link_options(quire_preload PRIVATE -static-libgcc LINKER:--exclude-libs,ALL LINKER:-z,now LINKER:-z,defs
                    LINKER:--gc-sections LINKER:--as-needed)

add_library(quire_file_heap MODULE rival/file_heap.c heap_stubs.c)
set_target_properties(quire_file_heap PROPERTIES PREFIX "" OUTPUT_NAME file_heap C_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/quire)
target_include_directories(quire_file_heap PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(quire_file_heap PRIVATE ${own_jemalloc} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(quire_file_heap PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs)
add_dependencies(quire_file_heap quire_preload) # which makes the archive

install(TARGETS quire_preload quire_file_heap LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/quire)
