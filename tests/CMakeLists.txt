find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(test_model STATIC support/model.cpp)
target_include_directories(test_model PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_model PUBLIC sidelane_core)

file(GLOB core_test_sources CONFIGURE_DEPENDS unit/*.cpp native/*.cpp)
add_executable(core_tests ${core_test_sources} support/ranks.cpp support/scenarios.cpp)
target_link_libraries(core_tests PRIVATE test_model sidelane_api GTest::gmock_main rapidcheck)
target_compile_definitions(core_tests PRIVATE SIDELANE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(core_tests PRIVATE -O1)  # quicker to build

function(sidelane_test name seconds)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${seconds} SKIP_RETURN_CODE 77 ENVIRONMENT "RC_PARAMS=seed=1 max_success=100")
endfunction()

# Runs the tests that a filter selects, and fails if it selects none.
function(core_test name seconds filter)
  sidelane_test(${name} ${seconds} core_tests --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "PASSED  \\] 0 tests")
endfunction()

set(groups "")
macro(core_group name seconds filter)
  core_test(${name} ${seconds} ${filter})
  string(APPEND groups ":${filter}")
endmacro()
core_group(checker.small 300 "All/Algorithms.AreRight*")
core_group(checker.1000_ranks 300 "All/AtScale.Of1000/*")
core_group(checker.4096_ranks 900 "All/AtScale.Of4096/*")
foreach(wiring shm fabric mixed)
  core_group(native.${wiring} 600 "On/Collectives.*/${wiring}_*")
endforeach()
core_group(native.requests 300 "Hosts/Requests.*")
core_group(native.failures 300 "On/Failures.*")
core_test(core.rest 300 "-${groups}")

add_subdirectory(mpi)
if(SIDELANE_MPI_FAMILIES STREQUAL "openmpi;mpich")
  sidelane_test(command 120 ${CMAKE_CURRENT_SOURCE_DIR}/command ${PROJECT_BINARY_DIR})
endif()
