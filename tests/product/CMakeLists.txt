# Tests of Sidelane as it is delivered: installation, manuals, examples, the report's advice, compatibility.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# Tests that install take turns, since each writes the build's install_manifest.txt.
function(installing_test name script)
  sidelane_test(product.${name} 180 ${here}/${script} ${PROJECT_BINARY_DIR} ${ARGN})
  set_tests_properties(product.${name} PROPERTIES RESOURCE_LOCK install)
endfunction()

function(launch_test name ranks)
  sidelane_test(product.${family}.${name} 120 ${here}/../launch $<TARGET_FILE:sidelane_cli> ${family}
                ${SIDELANE_MPIRUN_${family}} ${ranks} ${ARGN})
endfunction()

set(page ${PROJECT_SOURCE_DIR}/docs/settings.md)
add_executable(settings_page settings_page.cpp)
target_link_libraries(settings_page PRIVATE sidelane_core)
add_custom_target(settings-page COMMAND settings_page write ${page})

sidelane_test(product.settings_page 30 settings_page check ${page})
sidelane_test(product.includes 30 ${here}/check-includes ${PROJECT_SOURCE_DIR}/src)
sidelane_test(product.exports 30 ${here}/check-exports $<TARGET_FILE:sidelane> ${here}/exports/core.txt)
sidelane_test(product.guards 30 ${here}/guards $<TARGET_FILE:settings_page> $<TARGET_FILE:sidelane>)
sidelane_test(product.example.without_mpi 60 without_mpi)
installing_test(manuals manuals)

foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  list(TRANSFORM SIDELANE_MPI_INCLUDES_${family} PREPEND -I OUTPUT_VARIABLE includes)
  sidelane_test(product.${family}.exports 30 ${here}/check-exports $<TARGET_FILE:sidelane-${family}>
                ${here}/exports/layer.txt -imacros mpi.h ${includes})
  installing_test(${family}.install install ${family} ${SIDELANE_MPIRUN_${family}})
endforeach()

if("openmpi" IN_LIST SIDELANE_MPI_FAMILIES AND SIDELANE_TEST_APPLICATIONS)
  set(family openmpi)
  launch_test(example.mpi4py 3 --report ".collectives.alltoall.offloaded == 3" ${PROJECT_SOURCE_DIR}/examples/overlap.py)
endif()
