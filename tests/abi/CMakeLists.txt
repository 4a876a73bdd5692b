find_program(QUIRE_PYTHON python3)
if(NOT QUIRE_PYTHON)
  message(STATUS "No python3: the tests of the recorded interface are left out")
  return()
endif()
set(scripts ${PROJECT_SOURCE_DIR}/scripts/header)

# abi_test(LIBRARY HEADER [ARGUMENT...]) holds a shared library and its header to LIBRARY.txt.
function(abi_test library header)
  set(probe abi_probe_${library})
  set(abi ${QUIRE_PYTHON} -B ${scripts}/abi.py ${header})
  add_custom_command(OUTPUT ${probe}.c COMMAND ${abi} probe ${probe}.c
                     DEPENDS ${header} ${scripts}/abi.py ${scripts}/declarations.py VERBATIM)
  add_executable(${probe} ${probe}.c)
  target_link_libraries(${probe} PRIVATE ${library})
  add_test(NAME abi_${library}
           COMMAND ${abi} check ${CMAKE_CURRENT_SOURCE_DIR}/${library}.txt --probe $<TARGET_FILE:${probe}>
                   --shared $<TARGET_SONAME_FILE:${library}> --nm ${CMAKE_NM} ${ARGN}
                   --emulator ${CMAKE_CROSSCOMPILING_EMULATOR})
endfunction()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_executable(abi_report report.c)
target_link_libraries(abi_report PRIVATE quire)
abi_test(quire ${PROJECT_SOURCE_DIR}/include/quire.h --static $<TARGET_FILE:quire_static>
         --report $<TARGET_FILE:abi_report>)
if(TARGET quire_nbd)
  abi_test(quire_nbd ${PROJECT_SOURCE_DIR}/plugins/nbd/quire-nbd.h)
endif()

# front_end_test(PART FILE...) holds a front end to PART.txt.
function(front_end_test part)
  add_test(NAME abi_${part} COMMAND ${QUIRE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/front_ends.py ${part} ${ARGN})
  set_tests_properties(abi_${part} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

if(TARGET quire_vfs)
  front_end_test(quire_vfs ${CMAKE_NM} $<TARGET_FILE:quire_vfs> $<TARGET_FILE:quire_vfs_static>)
endif()
if(TARGET quire_cli AND NOT CMAKE_CROSSCOMPILING)
  front_end_test(command $<TARGET_FILE:quire_cli> $<TARGET_FILE:scripted_bench>)
endif()
# nbdkit cannot load a plugin that has a sanitizer without help.
if(TARGET quire_nbdkit AND NOT QUIRE_SANITIZE)
  front_end_test(nbdkit $<TARGET_FILE:quire_nbdkit>)
endif()
