# One library for each MPI has dpulib's and the DPA sample's interfaces.
# It reuses the drop-in layer's code, but replaces no MPI function.
install(DIRECTORY dpa/include/ dpulib/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sidelane/compat)
set(compat_sources compat/session.cpp dpa/dpa.cpp dpa/dpa_a2a.cpp dpulib/dpulib.cpp dpulib/get_ip.cpp)

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  set(library sidelane-compat-${family})
  sidelane_shared_library(${library} ${CMAKE_CURRENT_SOURCE_DIR}/compat/exports.map ${compat_sources})
  target_include_directories(${library} PUBLIC dpa/include dpulib/include PRIVATE .)
  target_link_libraries(${library} PRIVATE sidelane_layer_${family})
  target_link_options(${library} PRIVATE LINKER:--gc-sections)
  install(TARGETS ${library} LIBRARY COMPONENT ${family})
  sidelane_pkg_config(sidelane-dpulib-${family} LIBRARY ${library} COMPONENT ${family} HEADERS /sidelane/compat
                      DESCRIPTION "dpulib's calls on Sidelane, with ${family}")
  sidelane_pkg_config(sidelane-dpa-${family} LIBRARY ${library} COMPONENT ${family} HEADERS /sidelane/compat
                      DESCRIPTION "The calls of DOCA's DPA all-to-all sample on Sidelane, with ${family}")

  sidelane_mpi_program(alltoall ${family} dpa/alltoall_main.cpp)
  target_link_libraries(alltoall-${family} PRIVATE ${library} mpi_library_${family})
endforeach()
