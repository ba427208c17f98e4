# What lets one build serve many libraries. scripts/test-libraries runs the tests on those.
foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  add_executable(later_calls-${family} ${programs}/later_calls.c)
  target_link_libraries(later_calls-${family} PRIVATE mpi_library_${family})
  # The witness does not follow weak references.
  launch(later_calls 2 --report ".offloaded > 0 and .passed_through == 0" --as-plain found: $<TARGET_FILE:later_calls-${family}>)
endforeach()

if(SIDELANE_MPI_FAMILIES STREQUAL "openmpi;mpich")
  sidelane_test(library_names 60 ${CMAKE_CURRENT_SOURCE_DIR}/library-names $<TARGET_FILE:sidelane_cli>)
endif()
