# This is the engine's doing, so one MPI library will do.
if(SIDELANE_MPI_FAMILIES)
  list(GET SIDELANE_MPI_FAMILIES 0 family)
  foreach(engine thread node dpu)
    contract(late_receiver.${engine} 2 --engine ${engine})
    contract(suspended_job.${engine} 2 --engine ${engine} SIDELANE_TIMEOUT=3)
  endforeach()
  contract(late_receiver.fabric 2 ${fabric})
  # The engine's own memory, where the ranks' says nothing.
  sidelane_test(dpu.late_receiver 180 ${with_dpu}
                sh -c "\"$@\" && $<TARGET_FILE:sidelane_cli> status --json | jq -e '.bytes > 100000000 and .peak_resident_bytes < 67108864'"
                sh ${CMAKE_CURRENT_SOURCE_DIR}/../launch $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}} 2
                --engine dpu $<TARGET_FILE:mpi_tests-${family}> late_receiver)
endif()
