# Finds Open MPI and MPICH side by side, which FindMPI cannot. For each one found, SIDELANE_MPI_FAMILIES gets
# its name, and there are the targets mpi_headers_<name> and mpi_library_<name>.
# -DSIDELANE_MPICC_<name>=PATH picks an installation by its C wrapper; OFF leaves that library out.

function(sidelane_find_mpi family show_option marker)
  find_program(SIDELANE_MPICC_${family} NAMES mpicc.${family} mpicc)
  set(wrapper ${SIDELANE_MPICC_${family}})
  if(NOT wrapper)
    return()
  endif()
  execute_process(COMMAND ${wrapper} ${show_option} OUTPUT_VARIABLE command ERROR_QUIET)
  separate_arguments(words UNIX_COMMAND "${command}")
  set(includes ${words})
  list(FILTER includes INCLUDE REGEX "^-I")
  list(TRANSFORM includes REPLACE "^-I" "")
  list(FILTER words INCLUDE REGEX "^-[lL]")
  list(TRANSFORM words REPLACE "^-L(.*)" "-L\\1 -Wl,-rpath,\\1")

  find_file(header mpi.h PATHS ${includes} NO_DEFAULT_PATH NO_CACHE)
  if(header)
    file(STRINGS ${header} is_family REGEX "define +${marker} ")
  endif()
  if(NOT is_family)
    return()
  endif()

  add_library(mpi_headers_${family} INTERFACE IMPORTED)
  target_include_directories(mpi_headers_${family} INTERFACE ${includes})
  target_compile_definitions(mpi_headers_${family} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  add_library(mpi_library_${family} INTERFACE IMPORTED)
  target_link_libraries(mpi_library_${family} INTERFACE mpi_headers_${family} ${words})

  string(REGEX REPLACE "mpicc([^/]*)$" "mpirun\\1" launcher ${wrapper})
  string(REGEX REPLACE "mpicc([^/]*)$" "mpifort\\1" fortran ${wrapper})
  set(SIDELANE_MPIRUN_${family} ${launcher} PARENT_SCOPE)
  set(SIDELANE_MPIFORT_${family} ${fortran} PARENT_SCOPE)
  set(SIDELANE_MPI_FAMILIES ${SIDELANE_MPI_FAMILIES} ${family} PARENT_SCOPE)
endfunction()

set(SIDELANE_MPI_FAMILIES "")
sidelane_find_mpi(openmpi --showme OPEN_MPI)
sidelane_find_mpi(mpich -show MPICH_VERSION)
message(STATUS "Drop-in layers: ${SIDELANE_MPI_FAMILIES}")
