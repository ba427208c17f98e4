# Finds Open MPI and MPICH side by side, which FindMPI cannot. For each one found, SIDELANE_MPI_FAMILIES gets
# its name, and there are the targets mpi_headers_<name> and mpi_library_<name>.
# -DSIDELANE_MPICC_<name>=PATH picks an installation by its C wrapper; OFF leaves that library out.

function(sidelane_flag_values result flag)
  list(FILTER ARGN INCLUDE REGEX "^${flag}")
  list(TRANSFORM ARGN REPLACE "^${flag}" "")
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

function(sidelane_find_mpi family show_option marker)
  find_program(SIDELANE_MPICC_${family} NAMES mpicc.${family} mpicc)
  set(wrapper ${SIDELANE_MPICC_${family}})
  if(NOT wrapper)
    return()
  endif()
  execute_process(COMMAND ${wrapper} ${show_option} OUTPUT_VARIABLE command ERROR_QUIET)
  separate_arguments(words UNIX_COMMAND "${command}")
  sidelane_flag_values(includes -I ${words})
  sidelane_flag_values(directories -L ${words})
  sidelane_flag_values(names -l ${words})

  unset(header)
  set(is_family "")
  find_file(header mpi.h PATHS ${includes} NO_DEFAULT_PATH NO_CACHE)
  if(header)
    file(STRINGS ${header} is_family REGEX "define +${marker} ")
  endif()
  if(NOT is_family)
    return()
  endif()

  # By full path, so that CMake knows their directories and keeps them in an installed program's rpath.
  set(libraries "")
  foreach(name IN LISTS names)
    unset(library)
    find_library(library ${name} PATHS ${directories} NO_DEFAULT_PATH NO_CACHE)
    if(NOT library)
      set(library -l${name})
    endif()
    list(APPEND libraries ${library})
  endforeach()

  add_library(mpi_headers_${family} INTERFACE IMPORTED)
  target_include_directories(mpi_headers_${family} INTERFACE ${includes})
  target_compile_definitions(mpi_headers_${family} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  add_library(mpi_library_${family} INTERFACE IMPORTED)
  target_link_libraries(mpi_library_${family} INTERFACE mpi_headers_${family} ${libraries})

  # The same for programs that are built against the installation.
  list(REMOVE_ITEM directories ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  list(TRANSFORM directories REPLACE ".+" "-L\\0 -Wl,-rpath,\\0")
  list(TRANSFORM names PREPEND -l)
  set(SIDELANE_MPI_INCLUDES_${family} ${includes} PARENT_SCOPE)
  set(SIDELANE_MPI_LIBRARIES_${family} ${libraries} PARENT_SCOPE)
  set(SIDELANE_MPI_LINK_FLAGS_${family} ${directories} ${names} PARENT_SCOPE)

  string(REGEX REPLACE "mpicc([^/]*)$" "mpirun\\1" launcher ${wrapper})
  string(REGEX REPLACE "mpicc([^/]*)$" "mpifort\\1" fortran ${wrapper})
  set(SIDELANE_MPIRUN_${family} ${launcher} PARENT_SCOPE)
  set(SIDELANE_MPIFORT_${family} ${fortran} PARENT_SCOPE)
  set(SIDELANE_MPI_FAMILIES ${SIDELANE_MPI_FAMILIES} ${family} PARENT_SCOPE)
endfunction()

set(SIDELANE_MPI_FAMILIES "")
sidelane_find_mpi(openmpi --showme OPEN_MPI)
sidelane_find_mpi(mpich -show MPICH_VERSION)

# The layer for MPI 5's standard ABI needs no library: its header is our own.
add_library(mpi_headers_abi INTERFACE IMPORTED)
target_compile_definitions(mpi_headers_abi INTERFACE SIDELANE_STANDARD_ABI)
set(SIDELANE_LAYERS ${SIDELANE_MPI_FAMILIES} abi)
message(STATUS "Drop-in layers: ${SIDELANE_LAYERS}")
