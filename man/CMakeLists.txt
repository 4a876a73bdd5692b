install(FILES quire.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

find_program(QUIRE_PYTHON python3)
if(NOT QUIRE_PYTHON)
  message(STATUS "No python3: the library's manual pages are left out")
  return()
endif()

# manual(HEADER LINK_FLAGS) makes an overview named after the header, and a page for each of its calls.
function(manual header link_flags)
  get_filename_component(name ${header} NAME_WE)
  set(scripts ${PROJECT_SOURCE_DIR}/scripts/header)
  add_custom_command(OUTPUT man3/${name}.3
                     COMMAND ${QUIRE_PYTHON} -B ${scripts}/manual.py ${header} ${link_flags} ${PROJECT_VERSION} man3
                     DEPENDS ${header} ${scripts}/manual.py ${scripts}/declarations.py VERBATIM)
  add_custom_target(manual_${name} ALL DEPENDS man3/${name}.3)
endfunction()

manual(${PROJECT_SOURCE_DIR}/include/quire.h -lquire)
if(TARGET quire_nbd)
  manual(${PROJECT_SOURCE_DIR}/plugins/nbd/quire-nbd.h "-lquire-nbd -lquire")
endif()
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man3 TYPE MAN)
