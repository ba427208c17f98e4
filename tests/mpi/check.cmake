foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  sidelane_test(${family}.check 180 ${CMAKE_CURRENT_SOURCE_DIR}/../check $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}}
                $<TARGET_FILE:faulty_library-${family}>)
endforeach()
