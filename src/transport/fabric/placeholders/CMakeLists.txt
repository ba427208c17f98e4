# They lie outside the loader's search path, and their file names are not their sonames, so nothing else finds them.
function(sidelane_placeholder name soname)
  add_library(${name} MODULE psm.c)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sidelane)
  target_link_options(${name} PRIVATE LINKER:-soname,${soname} ${ARGN})
  add_dependencies(sidelane_core ${name})
  install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/sidelane)
endfunction()

sidelane_placeholder(no-psm libpsm_infinipath.so.1)
sidelane_placeholder(no-psm2 libpsm2.so.2 LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/psm2.map)
target_compile_definitions(no-psm2 PRIVATE PSM2)
