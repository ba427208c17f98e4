# tests/launch looks for it in the build of the command that it is given, so the command brings it along.
add_library(witness MODULE witness/witness.cpp)
set_target_properties(witness PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# The loader gives it a copy of each library that it needs, so it needs only the C library.
target_compile_options(witness PRIVATE -O1 -fno-exceptions -fno-sanitize=all)
target_link_options(witness PRIVATE -fno-sanitize=all LINKER:--as-needed)
add_dependencies(sidelane_cli witness)

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  add_executable(witnessed-${family} witness/witnessed.c)
  target_link_libraries(witnessed-${family} PRIVATE mpi_library_${family})
  sidelane_test(${family}.witness 120 ${CMAKE_CURRENT_SOURCE_DIR}/witness/check $<TARGET_FILE:sidelane_cli> ${family}
                ${SIDELANE_MPIRUN_${family}} $<TARGET_FILE:witnessed-${family}>)
endforeach()
