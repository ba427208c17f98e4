# What was released must keep working. See README.md.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# Links a library of today's by its file, so that today's headers stay out of sight.
function(released_program name source library)
  add_executable(released_${name} ${source})
  target_include_directories(released_${name} SYSTEM PRIVATE include include/compat)
  target_link_libraries(released_${name} PRIVATE $<TARGET_LINKER_FILE:${library}> mpi_library_${family})
  set_target_properties(released_${name} PROPERTIES BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(released_${name} ${library})
endfunction()

function(released_test name)
  sidelane_test(released.${name} 180 ${with_dpu} ${here}/check ${PROJECT_BINARY_DIR} ${family} ${SIDELANE_MPIRUN_${family}} ${ARGN})
endfunction()

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  released_program(dpulib-${family} ../product/dpulib.c sidelane-compat-${family})
  released_program(dpa-${family} ../product/dpa.c sidelane-compat-${family})
  released_test(${family}.libraries libraries $<TARGET_FILE_DIR:sidelane> ${SIDELANE_MPI_INCLUDES_${family}})
endforeach()

if(SIDELANE_MPI_FAMILIES)
  list(GET SIDELANE_MPI_FAMILIES 0 family)
  released_program(c_api c_api.c sidelane)
  released_program(cpp_api cpp_api.cpp sidelane)
  add_executable(released_plain plain.c)
  target_link_libraries(released_plain PRIVATE mpi_library_${family})
  foreach(part programs files flags settings fields)
    released_test(${part} ${part})
  endforeach()
endif()
