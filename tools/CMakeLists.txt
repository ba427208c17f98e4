# The `sidelane` command, and the measuring program behind `sidelane bench`, `tune` and `check`.
file(GLOB bench_common_sources CONFIGURE_DEPENDS bench/common/*.cpp)
add_library(sidelane_bench_common STATIC ${bench_common_sources})
# Optimising CLI11 takes most of a minute in each place, and gains nothing.
target_compile_options(sidelane_bench_common PRIVATE -O0)
set_source_files_properties(bench/common/work.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(sidelane_bench_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sidelane_bench_common PUBLIC sidelane_core PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
foreach(family IN LISTS SIDELANE_MPI_FAMILIES)
  sidelane_mpi_program(bench ${family} ${bench_sources})
  target_link_libraries(bench-${family} PRIVATE sidelane_bindings_${family} sidelane_bench_common mpi_library_${family})
endforeach()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(sidelane_cli ${cli_sources})
set_target_properties(sidelane_cli PROPERTIES OUTPUT_NAME sidelane)
target_compile_options(sidelane_cli PRIVATE -O0)
target_link_libraries(sidelane_cli PRIVATE sidelane_core sidelane_bench_common CLI11::CLI11)
target_link_options(sidelane_cli PRIVATE LINKER:--as-needed)
install(TARGETS sidelane_cli)
