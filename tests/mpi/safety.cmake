# What makes Sidelane safe as a cluster's default.
foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  set(tests $<TARGET_FILE:mpi_tests-${family}>)

  contract(unseen_calls 3 --report ".collectives.bcast.offloaded == 24 and .collectives.allreduce.offloaded == 5
           and .collectives.allreduce.reasons == {unseen_communicator: 5}")
  contract(profiling_names_complete_requests 2)
  contract(file_beside_collective 2 --ran ".collectives.allreduce.offloaded == 12")
  contract(waits_without_sleeping 2)
  contract(overlapping_buffers 2 --says "MPI_Ialltoallv: sendbuf and recvbuf are the same" --says "MPI_Iallreduce: sendbuf and recvbuf overlap")
  contract(rejected_on_one_rank 2 --says "root is 7" --ran ".offloaded == 4 and .passed_through == 0")
  launch(descriptors_used_up 2 ${fabric} --mpi ${family} prlimit --nofile=200: ${tests} descriptors_used_up 200)
  launch(too_few_descriptors 2 --once "running on plain MPI" --says "see ulimit -Hn" --ran ".offloaded == 0"
         ${fabric} --mpi ${family} prlimit --nofile=80 ${tests} large_sum)

  preloadable(stand_in_gpu_aware stand_in_gpu_aware.cpp libgpu-aware.so)
  set(aware $<TARGET_FILE:stand_in_gpu_aware-${family}>)
  foreach(case "cuda;libcuda.so.1;CUDA" "rocm;libhsa-runtime64.so.1;ROCm" "level_zero;libze_loader.so.1;Level Zero")
    list(POP_FRONT case name file title)
    preloadable(stand_in_${name} stand_in_gpu_runtime.cpp ${file})
    set(runtime $<TARGET_FILE:stand_in_${name}-${family}>)
    launch(gpu.${name}.loaded_late 2 SIDELANE_BUFFERS=host LD_PRELOAD=${aware} ${tests} load_library+device_buffers ${runtime})
    contract(large_sum.gpu.${name} 2 --once "it is GPU-aware, and rank 0 may use ${title}"
             --report ".collectives.allreduce.reasons == {gpu_aware_library: 2}" LD_PRELOAD=${aware}:${runtime})
  endforeach()
  contract(device_buffers 2 ${all} LD_PRELOAD=${aware}:${runtime})
  contract(large_sum.gpu.host_buffers 2 SIDELANE_BUFFERS=host LD_PRELOAD=${aware}:${runtime})
  launch(gpu.on_one_rank 2 --once "rank 1 may use Level Zero" --ran ".offloaded == 0" --mpi ${family} sh -c
         "[ $OMPI_COMM_WORLD_RANK$PMI_RANK = 0 ] || export LD_PRELOAD=${aware}:${runtime}:$LD_PRELOAD && exec ${tests} large_sum")

  set(cases profilers inactive absent_ranks wrapper_script)
  if(SIDELANE_TEST_APPLICATIONS)
    list(APPEND cases eztrace)
  endif()
  foreach(case IN LISTS cases)
    sidelane_test(${family}.surroundings.${case} 180 ${CMAKE_CURRENT_SOURCE_DIR}/surroundings $<TARGET_FILE:sidelane_cli>
                  ${family} ${SIDELANE_MPIRUN_${family}} ${SIDELANE_MPICC_${family}} ${case})
  endforeach()
endforeach()

if("openmpi" IN_LIST SIDELANE_MPI_FAMILIES)
  set(family openmpi)
  set(beside_a_card --mpi openmpi ${CMAKE_CURRENT_SOURCE_DIR}/../providers/with-slingshot $<TARGET_FILE:mpi_tests-openmpi> large_sum)
  launch(slower_network 2 --hosts 2 --once "leaving collectives between hosts to the MPI library"
         --report ".collectives.allreduce.reasons == {slower_network: 2}" ${beside_a_card})
  launch(slower_network.asked_for 2 --hosts 2 SIDELANE_PROVIDER=tcp ${beside_a_card})
endif()

if("mpich" IN_LIST SIDELANE_MPI_FAMILIES)
  set(family mpich)
  contract(request_freed_in_finalize 2)
  preloadable(late_library late_library.cpp liblate.so)
  set(late --hosts 4 --says "rank 1 was late" LD_PRELOAD=$<TARGET_FILE:late_library-mpich>)
  contract(one_way_messages.late 4 ${late})
  contract(one_way_messages.late.off 4 ${late} --report ".collectives.allreduce.reasons == {offload_off: 4}" SIDELANE_OFFLOAD=off)
  contract(one_way_messages.late.bad_value 4 ${late} --fails --says "SIDELANE_OFFLOAD: 'of' is not" SIDELANE_OFFLOAD=of)
endif()
