# A few generated programs on the default settings. scripts/soak runs many.
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/../generator)
file(GLOB generator_sources CONFIGURE_DEPENDS ${generator}/*.cpp)
set(few_calls_on_mpich --short)

function(generated name seed)
  sidelane_test(${family}.generator.${name} 300 ${generator}/trial.py $<TARGET_FILE:sidelane_cli> ${family} ${SIDELANE_MPIRUN_${family}}
                $<TARGET_FILE:generator-${family}> --seed ${seed} --ran ".offloaded > 0" --shrink-seconds 60 ${ARGN})
endfunction()

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  add_executable(generator-${family} ${generator_sources})
  target_link_libraries(generator-${family} PRIVATE mpi_library_${family} Threads::Threads)
  target_compile_options(generator-${family} PRIVATE -O1)

  # Between them, these seeds have every lax habit. MPICH spins, so beside other tests many calls take it long.
  generated(2 21 ${few_calls_on_${family}})
  generated(3 34 --ranks 3 --short)
  generated(4 42 --ranks 4 --short)
  generated(hosts 22 --ranks 4 --hosts 2 --short)

  if(family STREQUAL "openmpi")
    generated(a_host_each 23 --ranks 5 --hosts 5 --short)
  endif()

  # One library will do, and MPICH's jobs start sooner.
  if(family STREQUAL "mpich")
    preloadable(faulty_layer faulty_layer.cpp libfaulty_layer.so)
    sidelane_test(generator.shrinks 180 ${generator}/check ${family} ${SIDELANE_MPIRUN_${family}} $<TARGET_FILE:generator-${family}>
                  $<TARGET_FILE:faulty_layer-${family}>)
  endif()
endforeach()
