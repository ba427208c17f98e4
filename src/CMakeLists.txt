# The core is linked statically into each shared library, so that none of them exports its internals.
# The files on a small collective's path come first, and so into one unit of a unity build.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS api/*.cpp engine/*.cpp messaging/*.cpp datatype/layout.cpp transport/shm/*.cpp)
file(GLOB_RECURSE other_sources CONFIGURE_DEPENDS algorithms/*.cpp base/*.cpp bootstrap/*.cpp config/*.cpp datatype/*.cpp
     remote/client/*.cpp remote/protocol/*.cpp routing/*.cpp schedule/*.cpp transport/*.cpp)
list(APPEND core_sources ${other_sources})
list(REMOVE_DUPLICATES core_sources)
set(api_sources ${core_sources})
list(FILTER api_sources INCLUDE REGEX "/api_[a-z]+\\.cpp$")
set(runtime_sources ${CMAKE_CURRENT_SOURCE_DIR}/base/unwinder.cpp ${CMAKE_CURRENT_SOURCE_DIR}/datatype/instruction_sets.cpp)
list(REMOVE_ITEM core_sources ${CMAKE_CURRENT_SOURCE_DIR}/api/meter.cpp ${api_sources} ${runtime_sources})

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
add_library(sidelane_core STATIC ${core_sources})
target_include_directories(sidelane_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(sidelane_core SYSTEM PUBLIC ${fabric_INCLUDE_DIRS} ${hwloc_INCLUDE_DIRS})
target_compile_definitions(sidelane_core PUBLIC SIDELANE_VERSION="${PROJECT_VERSION}" SIDELANE_BIN_TO_LIB="${bin_to_lib}")
# A member of its own in the archive, which the `sidelane` command replaces.
set_source_files_properties(datatype/vector_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# A fused multiply-add would round differently on hosts that have one.
target_compile_options(sidelane_core PRIVATE -ffp-contract=off)
target_link_libraries(sidelane_core PUBLIC fmt::fmt-header-only Threads::Threads PkgConfig::hwy ${CMAKE_DL_LIBS})
add_subdirectory(remote/protocol)
add_subdirectory(remote/daemon)

# What lets a shared library do without the system's C++ libraries.
add_library(sidelane_runtime OBJECT ${runtime_sources})
target_link_libraries(sidelane_runtime PRIVATE PkgConfig::hwy)

function(sidelane_shared_library name exports)
  add_library(${name} SHARED ${ARGN} $<TARGET_OBJECTS:sidelane_runtime>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:--as-needed
                      ${SIDELANE_PRIVATE_RUNTIME})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
endfunction()

# A program that a subcommand of `sidelane` starts, since it needs one MPI library or the other.
function(sidelane_mpi_program name family)
  add_executable(${name}-${family} ${ARGN})
  set_target_properties(${name}-${family} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sidelane)
  set_property(TARGET ${name}-${family} APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)
  install(TARGETS ${name}-${family} DESTINATION ${CMAKE_INSTALL_LIBDIR}/sidelane COMPONENT ${family})
endfunction()

add_library(sidelane_api OBJECT ${api_sources})
target_link_libraries(sidelane_api PUBLIC sidelane_telemetry)
sidelane_shared_library(sidelane ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_libraries(sidelane PRIVATE sidelane_api)
target_include_directories(sidelane INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(sidelane INTERFACE cxx_std_20)
sidelane_export(sidelane core)
sidelane_pkg_config(sidelane LIBRARY sidelane COMPONENT core DESCRIPTION "${PROJECT_DESCRIPTION}")

file(GLOB telemetry_sources CONFIGURE_DEPENDS telemetry/*.cpp)
add_library(sidelane_telemetry STATIC ${telemetry_sources} api/meter.cpp)
target_compile_options(sidelane_telemetry PRIVATE -O1)  # it runs once, at the end of a job
target_link_libraries(sidelane_telemetry PUBLIC sidelane_core PRIVATE nlohmann_json::nlohmann_json)

file(GLOB_RECURSE mpi_sources CONFIGURE_DEPENDS mpi/*.cpp)
# The part that defines MPI's functions, which the compatibility library does without.
file(GLOB binding_sources CONFIGURE_DEPENDS mpi/bindings/*.cpp mpi/interpose/*.cpp)
list(REMOVE_ITEM mpi_sources ${binding_sources})
foreach(family IN LISTS SIDELANE_LAYERS)
  add_library(sidelane_layer_${family} OBJECT ${mpi_sources})
  target_link_libraries(sidelane_layer_${family} PUBLIC sidelane_telemetry mpi_headers_${family})
  add_library(sidelane_bindings_${family} OBJECT ${binding_sources})
  target_link_libraries(sidelane_bindings_${family} PUBLIC sidelane_layer_${family} INTERFACE $<TARGET_OBJECTS:sidelane_layer_${family}>)
  sidelane_shared_library(sidelane-${family} ${CMAKE_CURRENT_SOURCE_DIR}/mpi/exports.map)
  target_link_libraries(sidelane-${family} PRIVATE sidelane_bindings_${family})
  # The layer links no MPI library itself, but a program that links it needs one, and after it.
  target_include_directories(sidelane-${family} SYSTEM INTERFACE ${SIDELANE_MPI_INCLUDES_${family}})
  target_compile_definitions(sidelane-${family} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(sidelane-${family} INTERFACE ${SIDELANE_MPI_LIBRARIES_${family}})
  sidelane_export(sidelane-${family} ${family})
  sidelane_module_file(${family})
  sidelane_pkg_config(sidelane-${family} LIBRARY sidelane-${family} COMPONENT ${family}
                      DESCRIPTION "Sidelane's drop-in layer, with ${family} behind it")
endforeach()
# The linter has seen this code in the other layers.
if(SIDELANE_MPI_FAMILIES)
  set_target_properties(sidelane_layer_abi sidelane_bindings_abi PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
