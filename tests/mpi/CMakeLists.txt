# Tests under mpirun. tests/launch explains the options.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(programs ${CMAKE_CURRENT_SOURCE_DIR}/../programs)
set(all SIDELANE_OFFLOAD=all)
set(fabric SIDELANE_TRANSPORT=fabric SIDELANE_INTERFACE=lo)
set(by_default ".offloaded > 100")
set(with_default_reasons [=[.offloaded > 100 and ([.collectives[].reasons | keys[]] | all(. == "blocking" or . == "small"))]=])
# On its own defaults, MPICH 4.0 crashes in some legal calls of MPI_Reduce and fails some of MPI_Allgatherv.
set(sound_mpich MPIR_CVAR_DEVICE_COLLECTIVES=none MPIR_CVAR_REDUCE_INTRA_ALGORITHM=binomial MPIR_CVAR_ALLGATHERV_INTRA_ALGORITHM=brucks)
# For very many small calls of the library's own: beside a busy process, each yield would cost a whole time slice.
set(no_yield OMPI_MCA_mpi_yield_when_idle=0)
set(stopped_by_openmpi "went straight to the MPI library")
set(stopped_by_mpich "Invalid MPI_Request")

function(launch name ranks)
  sidelane_test(${family}.${name} 180 ${CMAKE_CURRENT_SOURCE_DIR}/../launch $<TARGET_FILE:sidelane_cli> ${family}
                ${SIDELANE_MPIRUN_${family}} ${ranks} ${ARGN})
endfunction()

# Runs the MPI_TEST that is the part of `name` before any dot.
function(contract name ranks)
  string(REGEX REPLACE "\\..*" "" test ${name})
  launch(${name} ${ranks} ${ARGN} $<TARGET_FILE:mpi_tests-${family}> ${test})
endfunction()

function(preloadable name source file_name)
  add_library(${name}-${family} MODULE ${programs}/${source})
  target_link_libraries(${name}-${family} PRIVATE mpi_headers_${family})
  set_target_properties(${name}-${family} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file_name} LIBRARY_OUTPUT_DIRECTORY ${family})
endfunction()

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  add_executable(mpi_tests-${family} ${sources})
  target_link_libraries(mpi_tests-${family} PRIVATE test_model mpi_library_${family})
  target_compile_options(mpi_tests-${family} PRIVATE -O1)
  set(tests $<TARGET_FILE:mpi_tests-${family}>)

  foreach(ranks 1 2 3 4 7 8)
    math(EXPR calls "480 / ${ranks}")
    if(calls LESS 150)
      set(calls 150)
    endif()
    launch(differential.${ranks} ${ranks} ${all} ${tests} differential ${ranks} ${calls})
  endforeach()
  launch(differential.fabric 3 ${all} ${fabric} ${tests} differential 11 150)
  launch(differential.hosts 4 --hosts 2 --report ".offloaded > 0 and .passed_through == 0 and (.transports | test(\"shm and .* on eth0\"))"
         ${all} ${tests} differential 12 100)

  # On the default settings. Some calls pass through, so they are kept to those that the libraries get right.
  foreach(ranks 2 3)
    launch(differential.defaults.${ranks} ${ranks} --ran ${by_default} ${sound_${family}} ${tests} differential 4${ranks} 100 tame)
  endforeach()
  launch(differential.defaults.hosts 4 --hosts 2 --ran ${by_default} ${sound_${family}} ${tests} differential 45 40 tame)
  launch(differential.defaults.hosts.reported 4 --hosts 2 --report "${with_default_reasons} and (.transports | test(\"on eth0\"))"
         ${sound_${family}} ${tests} differential 45 40 tame)
  # The calls of differential.defaults.2 again, for the reasons that only a report gives.
  launch(differential.defaults.reported 2 --report ${with_default_reasons} ${sound_${family}} ${tests} differential 42 100 tame)
  contract(library_uses_the_network 2 --hosts 2 --report none)

  contract(overlap 2 --report ".offloaded == 2 and .collectives.alltoall.bytes == 16777216 and .collectives.alltoall.hidden_seconds > 0")
  contract(overlap.hosts 2 --hosts 2)
  contract(progress_both_ways 2)
  contract(progress_both_ways.hosts 2 --hosts 2)
  contract(statuses 2 ${all})
  contract(repeated_calls_allocate_nothing 2 ${all})
  add_executable(floors-${family} EXCLUDE_FROM_ALL ../benchmarks/floors.cpp)
  target_link_libraries(floors-${family} PRIVATE sidelane sidelane_core mpi_library_${family})
  contract(many_outstanding 2 ${all} --ran ".offloaded == 600000")
  contract(bad_arguments 2 ${all} --ran ".offloaded == 4" --says "op is band, which is not defined on a datatype of float64"
           --says "sidelane: MPI_Ialltoall: sendcount is -1" --says "recvcounts[1] is -2" --says "sdispls is null"
           --says "recvbuf is null" --says "sendbuf and recvbuf are the same" --says "sendbuf is MPI_IN_PLACE"
           --says "sendtype is MPI_DATATYPE_NULL" --says "sendcount gives this rank's own block 8 bytes, but recvcount gives it 4"
           --says "request is null" --says "root is 2" --says "op is MPI_OP_NULL" --says "comm has no topology")
  contract(disagreement 2 ${all} --says "MPI_Iallreduce failed on rank 0" --says "rank 1 calls allreduce of 8 bytes, sum on int32")
  contract(wait_behind_our_back 2 ${all} --aborts --says ${stopped_by_${family}})
  contract(threads 2 ${all})
  contract(threads.fabric 2 ${all} ${fabric})
  contract(funneled 2 ${all})
  contract(constructors 4 ${all})
  contract(no_growth 2 ${all} ${no_yield})
  contract(pass_through 2 ${all} --report ".offloaded == 6 and .passed_through == 6 and .collectives.bcast.offloaded == 2
           and .collectives.allreduce.reasons == {user_operation: 2, intercommunicator: 2, unusual_reduction: 2}")
  contract(collective_in_finalize 2 ${all})
  contract(read_only_and_remapped 2 ${all})
  contract(read_only_and_remapped.fabric 2 ${all} ${fabric})
  contract(past_2_gib 2 ${all})
  contract(past_2_gib.fabric 2 ${all} ${fabric})
  contract(empty_types 2 ${all})
  contract(unused_arguments 3 ${all})
  contract(fork_and_system 2 ${all})
  contract(fork_and_system.fabric 2 ${all} ${fabric})
  contract(signals_and_environment 2 ${all} ${fabric})
  contract(predefined_reductions 2 ${all})

  foreach(engine node dpu)
    set(there --engine ${engine})
    launch(differential.${engine} 3 ${there} ${all} ${tests} differential 21 150)
    launch(differential.${engine}.hosts 4 ${there} --hosts 2 --report ".offloaded > 0 and .engine == \"${engine}\" and (.transports | test(\"(shm|in-process) and .* on eth0\"))"
           ${all} ${tests} differential 22 60)
  endforeach()

  preloadable(faulty_library faulty_library.cpp libfaulty.so)
  contract(cancelling_sums.verify 3 --report ".offloaded == 12 and .verify_differences == 0" ${all} SIDELANE_VERIFY=1)
  contract(cancelling_sums.faulty 3 --report ".verify_differences == 3" --says "in MPI_Allreduce: element 17 is"
           ${all} SIDELANE_VERIFY=1 LD_PRELOAD=$<TARGET_FILE:faulty_library-${family}>)

  contract(funneled.off 2 --report ".offloaded == 0 and .collectives.allreduce.reasons == {offload_off: 2}" SIDELANE_OFFLOAD=OFF)
  launch(small_calls_between_two_ranks 2 --report ".collectives.allreduce.reasons == {small: 2} and .collectives.alltoall.offloaded == 2"
         ${tests} funneled+overlap)
  contract(funneled.three_ranks 3)
  contract(funneled.table 2 ${all} --says "sidelane: 2 calls offloaded and 0 passed through" SIDELANE_REPORT=-)
  contract(funneled.unwritable_report 2 ${all} --says "cannot write /nonexistent/r" --says "2 calls offloaded" SIDELANE_REPORT=/nonexistent/r)
  contract(funneled.unknown_name 2 ${all} --says "did you mean SIDELANE_OFFLOAD?" SIDELANE_OFLOAD=all)
  contract(funneled.bad_value 2 --fails --says "SIDELANE_OFFLOAD: 'of' is not one of auto, all, off" SIDELANE_OFFLOAD=of)
  contract(funneled.fallback 2 --report ".collectives.allreduce.reasons == {no_engine: 2}" --says "running on plain MPI" ${fabric} SIDELANE_PROVIDER=nonesuch)
  contract(funneled.strict 2 --fails --says "SIDELANE_PROVIDER=nonesuch" ${fabric} SIDELANE_PROVIDER=nonesuch SIDELANE_STRICT=1)
  launch(unlike_settings 2 --fails --says "rank 0 has SIDELANE_VERIFY=0, rank 1 has SIDELANE_VERIFY=1"
         sh -c "SIDELANE_VERIFY=$OMPI_COMM_WORLD_RANK$PMI_RANK exec ${tests} funneled")

  set(others ${SIDELANE_MPI_FAMILIES})
  list(REMOVE_ITEM others ${family})
  foreach(other IN LISTS others)
    launch(wrong_layer 2 --report none --once "not active, as libsidelane-${other}.so is for" --mpi ${other} ${tests} funneled)
  endforeach()

  foreach(example blocks chain)
    launch(example.${example} 3 --report ".offloaded == 0" $<TARGET_FILE:${example}-${family}>)
  endforeach()

  if(TARGET fft3d-${family})
    launch(example.fft3d 3 --ran ".collectives.alltoall.offloaded == 60" $<TARGET_FILE:fft3d-${family}> mpi 48 2)
    launch(example.fft3d_native 4 --report ".collectives.alltoall.offloaded == 40" $<TARGET_FILE:fft3d-${family}> native 48 2)
  endif()

  # A table decides for auto. Only rank 0 reads it, and all ranks must decide alike whatever their datatypes.
  set(tuned SIDELANE_TUNING=${CMAKE_CURRENT_SOURCE_DIR}/../data/tuning-by-size.txt)
  launch(differential.tuned 3 --report ".offloaded > 0 and ([.collectives[].reasons] | any(.tuned > 0))" ${tuned} ${tests} differential 13 100 tame)
  contract(funneled.missing_table 2 --fails --says "cannot read the tuning table /nonexistent" SIDELANE_TUNING=/nonexistent)
  sidelane_test(${family}.bench 180 ${CMAKE_CURRENT_SOURCE_DIR}/../bench $<TARGET_FILE:sidelane_cli> ${SIDELANE_MPIRUN_${family}})

  # mpif.h has no interfaces, so gfortran objects to one routine taking buffers of several types.
  set(flags_header -fallow-argument-mismatch -w)
  foreach(binding header module f08)
    set(program ${CMAKE_CURRENT_BINARY_DIR}/fortran_${binding}-${family})
    add_custom_command(OUTPUT ${program} DEPENDS ${programs}/collectives.F90
                       COMMAND ${SIDELANE_MPIFORT_${family}} -DBINDING_${binding} ${flags_header} ${programs}/collectives.F90 -o ${program})
    add_custom_target(build_fortran_${binding}-${family} ALL DEPENDS ${program})
    launch(fortran.${binding} 3 --report ".offloaded == 18 and .passed_through == 0" ${all} ${program})
  endforeach()
endforeach()

# What follows is the engine's doing and not the layer's, so one MPI library will do.
if(SIDELANE_MPI_FAMILIES)
  list(GET SIDELANE_MPI_FAMILIES 0 family)
  set(tests $<TARGET_FILE:mpi_tests-${family}>)
  set(fallback "falling back to SIDELANE_ENGINE=thread")
  foreach(engine thread node dpu)
    set(there --engine ${engine})
    contract(never_posted.${engine} 3 ${there} --once "never posted by rank 1" --once "only waiting: ranks 0, 2"
             --once "sidelane: MPI_Ialltoall on rows, sequence number 2" SIDELANE_TIMEOUT=1)
    set(on_rank_1 --says "MPI_Ialltoall failed on rank 1")
    if(engine STREQUAL "dpu")
      set(on_rank_1 --once "on host2: lost the DPU's engine")
    endif()
    contract(cut_link.${engine} 2 ${there} --hosts 2 --says "MPI_Ialltoall failed on rank 0" ${on_rank_1}
             SIDELANE_LINK_TIMEOUT=2)
    launch(unprivileged.${engine} 2 ${there} --unprivileged ${all} ${fabric} ${tests} differential 23 30)
    sidelane_test(trace.${engine} 120 ${CMAKE_CURRENT_SOURCE_DIR}/../trace $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}} ${engine} ${tests})
  endforeach()
  foreach(engine node dpu)
    launch(differential.defaults.${engine} 3 --engine ${engine} --ran ${by_default} ${sound_${family}} ${tests} differential 46 60 tame)
    foreach(test overlap progress_both_ways)
      contract(${test}.${engine} 2 --engine ${engine})
    endforeach()
    contract(no_growth.${engine} 2 --engine ${engine} ${all} ${no_yield})
    foreach(test threads fork_and_system many_outstanding read_only_and_remapped predefined_reductions)
      contract(${test}.${engine} 2 --engine ${engine} ${all})
    endforeach()
  endforeach()
  contract(stopped_ranks.node 3 --engine node)
  contract(stopped_ranks.node.hosts 2 --engine node --hosts 2)
  contract(past_2_gib.node 2 --engine node ${all})

  foreach(engine thread node dpu)
    launch(two_devices.${engine} 4 --engine ${engine} --hosts 2 SIDELANE_INTERFACE=eth0,eth1 ${tests} two_devices)
    set_property(TEST ${family}.two_devices.${engine} APPEND PROPERTY ENVIRONMENT DEVICES=2 "DPU_OPTIONS=--device eth0,eth1")
  endforeach()

  # Of the providers here, only sockets has scalable endpoints.
  foreach(case "tcp;with an endpoint each" "sockets;on a scalable endpoint")
    list(GET case 0 provider)
    list(GET case 1 how)
    launch(peer_workers.${provider} 4 --engine dpu --report ".offloaded > 0 and (.transports | test(\"by 3 workers, ${how}\"))"
           ${all} ${fabric} SIDELANE_PROVIDER=${provider} ${tests} differential 25 15)
    set_property(TEST ${family}.peer_workers.${provider} APPEND PROPERTY ENVIRONMENT "DPU_OPTIONS=--peer-workers 3")
  endforeach()

  # The MPI library has started libfabric before Sidelane could configure it, and in the engine nothing has.
  contract(overlap.libfabric_in_use 2 --engine dpu "SIDELANE_PROVIDER=tcp$<SEMICOLON>ofi_rxm" OMPI_MCA_btl=self,vader,ofi)

  set(confined $<TARGET_FILE:without_cross_memory> ${tests} overlap)
  launch(no_cross_memory.thread 2 --mpi ${family} ${confined})
  launch(no_cross_memory.node 2 --once ${fallback} --says "process_vm_readv: Operation not permitted"
         --report ".offloaded == 2 and .engine == \"thread\"" SIDELANE_ENGINE=node --mpi ${family} ${confined})
  contract(funneled.no_dpu 3 --once ${fallback} --says "SIDELANE_DPU is not set" SIDELANE_ENGINE=dpu)
  contract(funneled.no_key 2 --engine dpu --fails --says "cannot read the key /nonexistent" SIDELANE_KEY_FILE=/nonexistent)
  sidelane_test(dpu.late_or_absent 120 ${CMAKE_CURRENT_SOURCE_DIR}/../late-dpu $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}} ${tests})
  sidelane_test(dpu.one_gibibyte 300 ${with_dpu} sh -c "\"$@\" && $<TARGET_FILE:sidelane_cli> status --json | jq -e '.bytes >= 2147483648 and .peak_resident_bytes < 134217728'"
                sh ${CMAKE_CURRENT_SOURCE_DIR}/../launch $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}} 2 --engine dpu ${fabric} ${tests} one_gibibyte)
endif()
if("openmpi" IN_LIST SIDELANE_MPI_FAMILIES)
  sidelane_test(dpu.soak 300 env BUILD_DIR=${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/scripts/soak 10000 6)
endif()

# Debian builds these programs' libraries for Open MPI, and its MPICH cannot spawn.
option(SIDELANE_TEST_APPLICATIONS "Test FFTW, PETSc and mpi4py, which must be built for the Open MPI in use" ON)
if("openmpi" IN_LIST SIDELANE_MPI_FAMILIES AND SIDELANE_TEST_APPLICATIONS)
  set(family openmpi)
  pkg_check_modules(petsc REQUIRED IMPORTED_TARGET PETSc)
  add_executable(fftw_round_trip ${programs}/fftw_round_trip.c)
  target_link_libraries(fftw_round_trip PRIVATE fftw3_mpi fftw3 m mpi_library_openmpi)
  add_executable(petsc_pipecg ${programs}/petsc_pipecg.c)
  target_link_libraries(petsc_pipecg PRIVATE PkgConfig::petsc mpi_library_openmpi)

  contract(spawn 2 ${all} --report ".offloaded == 2 and .collectives.allreduce.reasons == {other_job: 2}")
  foreach(ranks 2 3)
    launch(fftw.${ranks} ${ranks} --ran ".passed_through == 0 and (.collectives.alltoall // .collectives.alltoallv).offloaded > 0"
           ${all} $<TARGET_FILE:fftw_round_trip>)
  endforeach()
  launch(petsc 4 --ran ".collectives.allreduce.offloaded > 100" --as-plain iterations $<TARGET_FILE:petsc_pipecg>)
  launch(petsc.verified 3 --report ".collectives.allreduce.offloaded > 100 and .verify_differences == 0" ${all} SIDELANE_VERIFY=1 $<TARGET_FILE:petsc_pipecg>)
  launch(mpi4py 3 --ran ".offloaded == 15 and .passed_through == 0" ${all} ${programs}/collectives.py)
endif()

# For scripts/sanitize. The layer is linked in, since a sanitizer's runtime comes with the program, and the tests that
# replace the allocator are left out.
if(SIDELANE_SANITIZED_MPI)
  list(FILTER sources EXCLUDE REGEX "/allocations\\.cpp$")
  add_executable(sanitized_mpi_tests ${sources})
  target_link_libraries(sanitized_mpi_tests PRIVATE sidelane_bindings_${SIDELANE_SANITIZED_MPI} test_model mpi_library_${SIDELANE_SANITIZED_MPI})
  target_compile_options(sidelane_telemetry PRIVATE -O0)  # quicker to build
endif()

# Each further topic lists its tests in a file of its own.
file(GLOB topics CONFIGURE_DEPENDS *.cmake)
foreach(topic IN LISTS topics)
  include(${topic})
endforeach()
