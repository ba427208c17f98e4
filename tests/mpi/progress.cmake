# Background progress of the library's own requests, and calls that only some libraries have.
set(on SIDELANE_PROGRESS=on)
foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  set(tests $<TARGET_FILE:mpi_tests-${family}>)

  launch(progress.messages 2 --report ".progress.ranks == 2 and .progress.requests == 20" ${on} ${tests} messages_move)
  launch(progress.unreported 2 --report none ${on} ${tests} messages_move+progress_rests+matching_is_unchanged)
  launch(progress.hosts 2 --hosts 2 --ran ".collectives.allreduce.passed_through == 2" ${on} ${tests} messages_move+callbacks_stay)
  launch(progress.auto 2 --report ".progress.requests == 404" ${tests} moves_for_threads)
  launch(progress.not_by_default 2 --report ".progress.ranks == 0" ${tests} nothing_moves)
  launch(progress.off 2 --report ".progress.ranks == 0" SIDELANE_PROGRESS=off ${tests} nothing_moves+threads)
  launch(progress.passed_through 2 --report ".offloaded == 0 and .progress.requests > 2" ${on} SIDELANE_OFFLOAD=off
         ${tests} library_collective_moves+callbacks_stay)
  launch(progress.windows_and_files 2 --report "[.calls[] | select(.nonblocking).kind] == [\"one_sided\", \"file\"] and .progress.requests == 4"
         ${on} ${tests} windows_and_files)
  launch(progress.differential 3 --report ".progress.requests > 0" ${on} SIDELANE_OFFLOAD=off ${sound_${family}} ${tests} differential 47 60 tame)
  launch(progress.exit 2 --aborts ${on} ${tests} exits_while_moving)
  launch(progress.level_is_fixed 2 --fails --says "SIDELANE_PROGRESS=on has no effect on rank 0" ${on} SIDELANE_STRICT=1
         OMPI_MPI_THREAD_LEVEL=0 ${tests} nothing_moves)

  foreach(binding module f08)
    set(program ${CMAKE_CURRENT_BINARY_DIR}/progress_${binding}-${family})
    add_custom_command(OUTPUT ${program} DEPENDS ${programs}/progress.F90
                       COMMAND ${SIDELANE_MPIFORT_${family}} -DBINDING_${binding} ${programs}/progress.F90 -o ${program})
    add_custom_target(build_progress_${binding}-${family} ALL DEPENDS ${program})
    launch(progress.fortran.${binding} 2 --report ".progress.requests == 4" ${on} ${program})
  endforeach()

  contract(library_reductions 2 --ran ".offloaded >= 26 and .passed_through == 0")
endforeach()

if("mpich" IN_LIST SIDELANE_MPI_FAMILIES)
  set(family mpich)
  launch(progress.partitions 2 --report ".progress.requests == 8" ${on} $<TARGET_FILE:mpi_tests-mpich> partitions_move)
  contract(from_group 3 --ran ".offloaded == 16 and .passed_through == 0")
endif()

if("openmpi" IN_LIST SIDELANE_MPI_FAMILIES AND SIDELANE_TEST_APPLICATIONS)
  set(family openmpi)
  launch(progress.mpi4py 2 --report ".progress.requests == 4" ${programs}/progress.py)
endif()
