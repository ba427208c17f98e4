# The fabric transport on a stand-in libfabric. A program of its own, which loads that before the real one.
function(stand_in_library name source directory)
  add_library(${name} SHARED ${source})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME fabric SOVERSION 1 CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${directory})
  target_include_directories(${name} SYSTEM PRIVATE ${fabric_INCLUDE_DIRS})
  target_compile_definitions(${name} PRIVATE REAL_LIBFABRIC="${fabric_LIBDIR}/libfabric.so.1")
  target_compile_options(${name} PRIVATE -O0)
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()
set(stand_in_directory ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
stand_in_library(stand_in_libfabric providers/stand_in.cpp ${stand_in_directory})
stand_in_library(limited_card providers/limited_card.cpp ${CMAKE_CURRENT_BINARY_DIR}/limited-card)

add_executable(provider_tests providers/providers_test.cpp providers/fabric_parts_test.cpp support/ranks.cpp)
target_link_libraries(provider_tests PRIVATE test_model sidelane_api GTest::gmock_main)
target_compile_definitions(provider_tests PRIVATE STAND_IN="$<TARGET_FILE:stand_in_libfabric>")
target_compile_options(provider_tests PRIVATE -O0)
add_dependencies(provider_tests stand_in_libfabric)
sidelane_test(providers 300 $<TARGET_FILE:provider_tests> --gtest_brief=1)

# A provider without IP addresses, which says nothing of a dead peer.
foreach(victim rank idle-rank)
  sidelane_test(providers.casualties.${victim} 120 env LD_LIBRARY_PATH=${stand_in_directory} STAND_IN_PROVIDER=cxi
                STAND_IN_FAULTS=hides_errors SIDELANE_PROVIDER=cxi SIDELANE_TRANSPORT=fabric
                $<TARGET_FILE:casualties> ${victim} KILL)
endforeach()
