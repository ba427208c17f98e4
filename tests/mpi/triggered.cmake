# SIDELANE_ENGINE=nic, on the sockets provider and behind an imitation of cxi's limits.
foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  launch(differential.nic 3 --engine nic --report ".triggered > 0" --may-say "the card does not run it" ${all}
         $<TARGET_FILE:mpi_tests-${family}> differential 31 60)
endforeach()

if(SIDELANE_MPI_FAMILIES)
  list(GET SIDELANE_MPI_FAMILIES 0 family)
  set(tests $<TARGET_FILE:mpi_tests-${family}>)
  set(nic --engine nic)
  set(refusal "the card does not run it, as")
  contract(held_still 4 ${nic} --hosts 4)
  launch(many_starts 4 ${nic} --hosts 2 --report ".engine == \"nic\" and .triggered == 1200" ${tests} many_starts 100)
  contract(more_than_the_card_holds 2 ${nic} --report ".triggered == 128 and .offloaded == 160" --once "${refusal}")
  contract(unfit_for_the_card 2 ${nic} --report ".triggered == 0 and .offloaded == 8" --once "${refusal} it needs the processor")
  contract(second_start_missing 3 ${nic} --once "never posted by rank 1" --says "start number 2" SIDELANE_TIMEOUT=1)
  launch(nic.no_deferred_work 2 --once "as nic cannot start" --says "has no deferred work queue"
         --report ".engine == \"thread\" and .triggered == 0" SIDELANE_ENGINE=nic SIDELANE_PROVIDER=tcp ${tests} many_starts 3)
  launch(nic.no_deferred_work.strict 2 ${nic} --fails --says "has no deferred work queue" SIDELANE_PROVIDER=tcp ${tests} many_starts 3)

  # The imitation ends the process at a breach of a limit. Its counters wrap at 256.
  set(like_cxi ${nic} SIDELANE_PROVIDER=cxi LD_LIBRARY_PATH=${CMAKE_BINARY_DIR}/tests/limited-card)
  launch(many_starts.cxi 3 ${like_cxi} --report ".triggered == 2700" ${tests} many_starts 300)
  contract(more_than_the_card_holds.cxi 3 ${like_cxi} --report ".triggered == 24" --once "of the card's counters")
  contract(more_than_the_card_holds.cxi_slots 3 ${like_cxi} --report ".triggered == 12" --once "of the card's slots" CARD_SLOTS=30)
  contract(second_start_missing.cxi 3 ${like_cxi} --once "never posted by rank 1" SIDELANE_TIMEOUT=1)
  launch(differential.nic.cxi 4 ${like_cxi} --report ".triggered > 0" --may-say "${refusal}" ${all} ${tests} differential 32 60)
  sidelane_test(${family}.generator.nic 300 ${CMAKE_CURRENT_SOURCE_DIR}/../generator/trial.py $<TARGET_FILE:sidelane_cli> ${family}
                ${SIDELANE_MPIRUN_${family}} $<TARGET_FILE:generator-${family}> --seed 22 --ranks 4 --hosts 2 --short --nic
                --report ".triggered > 0" --shrink-seconds 60)
endif()
