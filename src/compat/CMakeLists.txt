# One library for each MPI has both interfaces. It reuses the drop-in layer's code, but replaces no MPI function.
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sidelane/compat)
file(GLOB compat_sources CONFIGURE_DEPENDS *.cpp)

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  set(library sidelane-compat-${family})
  sidelane_shared_library(${library} ${CMAKE_CURRENT_SOURCE_DIR}/exports.map ${compat_sources})
  target_include_directories(${library} PUBLIC include)
  target_link_libraries(${library} PRIVATE sidelane_layer_${family} sidelane_mpi_common)
  target_link_options(${library} PRIVATE LINKER:--gc-sections)
  install(TARGETS ${library} LIBRARY COMPONENT ${family})
  sidelane_pkg_config(sidelane-dpulib-${family} LIBRARY ${library} COMPONENT ${family} HEADERS /sidelane/compat
                      DESCRIPTION "dpulib's calls on Sidelane, with ${family}")
  sidelane_pkg_config(sidelane-dpa-${family} LIBRARY ${library} COMPONENT ${family} HEADERS /sidelane/compat
                      DESCRIPTION "The calls of DOCA's DPA all-to-all sample on Sidelane, with ${family}")

  sidelane_mpi_program(alltoall ${family} alltoall/main.cpp)
  target_link_libraries(alltoall-${family} PRIVATE ${library} mpi_library_${family})
endforeach()
