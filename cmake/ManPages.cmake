# Manual pages, written at build time from each program's --help. A cross build cannot run them, and has none.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

set(pages ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_MANDIR}/man1)
set(writer ${CMAKE_CURRENT_LIST_DIR}/HelpToMan.cmake)
add_custom_target(sidelane_man_pages ALL)
foreach(program sidelane_cli sidelaned)
  add_custom_command(OUTPUT ${program}.man.stamp DEPENDS ${program} ${writer} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${program}> -DDIRECTORY=${pages} -P ${writer}
                     COMMAND ${CMAKE_COMMAND} -E touch ${program}.man.stamp)
  target_sources(sidelane_man_pages PRIVATE ${PROJECT_BINARY_DIR}/${program}.man.stamp)
endforeach()
install(DIRECTORY ${pages} TYPE MAN)
