# Open MPI yields when ranks outnumber cores. scripts/scale runs the same program on 128 ranks.
if(openmpi IN_LIST SIDELANE_MPI_FAMILIES)
  set(family openmpi)
  add_executable(at_scale ${programs}/at_scale.c)
  target_link_libraries(at_scale PRIVATE mpi_library_${family})
  preloadable(counting_allgathers counting_allgathers.cpp libcounting_allgathers.so)
  set(counted ${all} SIDELANE_STRICT=1 LD_PRELOAD=$<TARGET_FILE:counting_allgathers-${family}>)

  # From ten ranks on, writers share the rings of an inbox.
  launch(shared_rings 12 ${all} $<TARGET_FILE:at_scale>)
  launch(shared_rings.node 12 --engine node ${all} $<TARGET_FILE:at_scale>)
  # Such hosts have one core each. Irregular sets of cores would take another exchange.
  launch(start_up_exchanges 3 --hosts 1 --says "ran 7 allgathers" ${counted} $<TARGET_FILE:at_scale>)
  launch(start_up_exchanges.hosts 4 --hosts 2 --says "ran 13 allgathers" ${counted} $<TARGET_FILE:at_scale>)
endif()
