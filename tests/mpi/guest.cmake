# Sidelane as a guest in the process and on the host.
foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  set(cases exceptions libfabric elf_destructor opt_out foreign_layer)
  if(family STREQUAL "mpich")
    list(APPEND cases slow_finalize)
  endif()
  # These are the same for all libraries.
  list(FIND SIDELANE_MPI_FAMILIES ${family} position)
  if(position EQUAL 0)
    list(APPEND cases dependencies absent_without_name_service gpu_answers cores)
  endif()
  foreach(case IN LISTS cases)
    sidelane_test(${family}.guest.${case} 180 ${CMAKE_CURRENT_SOURCE_DIR}/guest $<TARGET_FILE:sidelane_cli>
                  ${family} ${SIDELANE_MPIRUN_${family}} ${SIDELANE_MPICC_${family}} ${case})
  endforeach()
endforeach()
