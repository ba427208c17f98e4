# Tests of Sidelane as it is delivered: installation, manuals, examples, the report's advice, compatibility.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# Tests that install take turns, since each writes the build's install_manifest.txt.
function(installing_test name)
  sidelane_test(product.${name} 180 ${ARGN})
  set_tests_properties(product.${name} PROPERTIES RESOURCE_LOCK install)
endfunction()

function(launch_test name ranks)
  sidelane_test(product.${family}.${name} 120 ${here}/../launch $<TARGET_FILE:sidelane_cli> ${family}
                ${SIDELANE_MPIRUN_${family}} ${ranks} ${ARGN})
endfunction()

# The kinds of advice must be exactly these.
function(advice_test name habit kinds filter)
  launch_test(advice.${name} 2 --report "[.advice[].kind] == [${kinds}] and ${filter}" ${ARGN}
              $<TARGET_FILE:habits-${family}> ${habit})
endfunction()

include(ProcessorCount)
ProcessorCount(cores)

find_package(GTest REQUIRED)
add_executable(advice_test advice_test.cpp)
target_link_libraries(advice_test PRIVATE sidelane_telemetry GTest::gmock_main)
target_compile_options(advice_test PRIVATE -O0)  # quicker to build
sidelane_test(product.advice 30 advice_test --gtest_brief=1)

set(page ${PROJECT_SOURCE_DIR}/docs/settings.md)
add_executable(settings_page settings_page.cpp)
target_link_libraries(settings_page PRIVATE sidelane_core)
add_custom_target(settings-page COMMAND settings_page write ${page})

sidelane_test(product.settings_page 30 settings_page check ${page})
sidelane_test(product.compare 60 ${here}/compare $<TARGET_FILE:sidelane_cli>)
sidelane_test(product.includes 30 ${here}/check-includes ${PROJECT_SOURCE_DIR}/src)
sidelane_test(product.exports 30 ${here}/check-exports $<TARGET_FILE:sidelane> ${here}/exports/core.txt)
sidelane_test(product.guards 30 ${here}/guards $<TARGET_FILE:settings_page> $<TARGET_FILE:sidelane>)
sidelane_test(product.example.without_mpi 60 without_mpi)
installing_test(manuals ${here}/manuals ${PROJECT_BINARY_DIR})

foreach(family IN LISTS SIDELANE_LAYERS)
  sidelane_test(product.${family}.exports 30 ${here}/check-exports $<TARGET_FILE:sidelane-${family}>
                ${here}/exports/layer.txt -DLAYER_${family})
endforeach()

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  sidelane_test(product.${family}.compat_exports 30 ${here}/check-exports $<TARGET_FILE:sidelane-compat-${family}>
                ${here}/exports/compat.txt)
  set(job ${PROJECT_BINARY_DIR} ${family} ${SIDELANE_MPIRUN_${family}})
  sidelane_test(product.${family}.launch_guards 120 ${here}/launch-guards $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}})
  installing_test(${family}.install ${here}/install ${job})
  installing_test(${family}.dpulib ${with_dpu} ${here}/compat ${job} dpulib)
  installing_test(${family}.dpa ${with_dpu} ${here}/compat ${job} dpa)
  installing_test(${family}.alltoall ${here}/compat ${job} alltoall)

  add_executable(habits-${family} habits.c)
  target_link_libraries(habits-${family} PRIVATE mpi_library_${family})
  target_compile_definitions(habits-${family} PRIVATE _GNU_SOURCE)
  # One of two ranks loses half of the run or nearly so, and only because the other is late.
  set(share "/ .run_seconds | . > 0.2 and . < 0.7")
  set(late [["late_ranks"]])
  advice_test(blocking blocking ${late} ".offloaded + .passed_through == 12 and (.collectives.alltoall.blocking_seconds ${share})
              and (.late_seconds ${share})")
  # The early rank is in a blocking call from start to end, whatever the load, and the other for part of that time.
  launch_test(report.times_add_up 2 --report "([.collectives[].blocking_seconds] | add) / .run_seconds | . > 0.45 and . < 1"
              $<TARGET_FILE:habits-${family}> blocking)
  advice_test(at_once at_once ${late} "(.collectives.alltoall.waited_at_once_seconds ${share})")
  # Time in flight is not time saved.
  advice_test(overlaps "overlaps;pinned" ${late} ".ranks_sharing_a_core == 2 and .saved_seconds == 0 and .collectives.alltoall.hidden_seconds > 0"
              SIDELANE_CORES=inherit)
  # On a slow link, so that the shares hold beside other tests. scripts/bench-advice times the following of each.
  set(slow --hosts 2 --rate 200mbit)
  set(apart_from_load [=[[.advice[].kind] - ["late_ranks"]]=])
  foreach(case "large_blocking;\"blocking\"" "large_at_once;\"waits_at_once\"" "halo;\"progress\"")
    list(POP_FRONT case habit kind)
    launch_test(advice.${habit} 2 ${slow} --report "${apart_from_load} == [${kind}]" $<TARGET_FILE:habits-${family}> ${habit})
  endforeach()
  launch_test(advice.large_overlaps 2 ${slow} --report "${apart_from_load} == []" $<TARGET_FILE:habits-${family}> large_overlaps)
  launch_test(advice.offload 2 ${slow} --report "${apart_from_load} == [\"offload\"]" SIDELANE_OFFLOAD=off $<TARGET_FILE:habits-${family}> large_overlaps)
  launch_test(advice.beside_a_gpu 2 ${slow} --report "${apart_from_load} == []" --says "it is GPU-aware"
              LD_PRELOAD=$<TARGET_FILE:stand_in_gpu_aware-${family}>:$<TARGET_FILE:stand_in_cuda-${family}>
              $<TARGET_FILE:habits-${family}> halo)
  launch_test(advice.self 2 --report ".saved_seconds == 0 and (.summary | test(\"saved\") | not) and .collectives.bcast.passed_through == 6000"
              $<TARGET_FILE:habits-${family}> self)
  launch_test(advice.none 2 --report ".advice == [] and .offloaded == 6" $<TARGET_FILE:habits-${family}> none)
  # The sizes are those that arrive, not those that were posted.
  advice_test(messages messages ${late} "([.calls[] | select(.kind != \"barrier\") | [.kind, .nonblocking, .from_bytes, .calls, .bytes]]
              == [[\"send\", false, 16384, 6, 98304], [\"receive\", true, 16384, 6, 98304]]) and ([.calls[].between_seconds] | add > 0.15)")
  launch_test(advice.table 2 --report none --says "summary: The average rank spent" --says "advice: The busiest rank"
              --says "receive request" SIDELANE_REPORT=- $<TARGET_FILE:habits-${family}> messages)
  launch_test(advice.progress_taken 2 ${slow} --report "([.advice[].kind != \"progress\"] | all) and .progress.requests == 40"
              SIDELANE_PROGRESS=on $<TARGET_FILE:habits-${family}> halo)
  # With a core of its own the thread polls, and so wakes once for each of the 10 steps and not for each nap.
  if(cores GREATER 1)
    launch_test(progress.own_core 1 --report ".progress.requests == 20 and .ranks_sharing_a_core == 0 and .progress.wake_ups <= 30"
                SIDELANE_PROGRESS=on $<TARGET_FILE:habits-${family}> halo pinned)
  endif()
endforeach()

# The tests compile these through pkg-config. This target is never built: it lets the linter see them.
if(SIDELANE_MPI_FAMILIES)
  list(GET SIDELANE_MPI_FAMILIES 0 family)
  add_library(compat_programs OBJECT EXCLUDE_FROM_ALL dpulib.c dpa.c)
  set_target_properties(compat_programs PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(compat_programs PRIVATE sidelane-compat-${family} mpi_headers_${family})
endif()

if("openmpi" IN_LIST SIDELANE_MPI_FAMILIES AND SIDELANE_TEST_APPLICATIONS)
  set(family openmpi)
  launch_test(example.mpi4py 3 --report ".collectives.alltoall.offloaded == 3" ${PROJECT_SOURCE_DIR}/examples/overlap.py)
endif()
