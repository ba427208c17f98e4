# A user's project. It takes Sidelane from the git repository at URL if that is given, else from an installation.
# With EXAMPLES, the directory of Sidelane's examples, it builds one; with LAYER as well, a plain MPI program in C.
cmake_minimum_required(VERSION 3.21)
if(LAYER)
  project(Consumer C)
else()
  project(Consumer CXX)
endif()

if(URL)
  include(FetchContent)
  FetchContent_Declare(Sidelane GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(Sidelane)
  get_directory_property(options COMPILE_OPTIONS)
  if(CMAKE_BUILD_TYPE OR DEFINED BUILD_TESTING OR CMAKE_CXX_STANDARD OR CMAKE_RUNTIME_OUTPUT_DIRECTORY OR options
     OR TARGET core_tests OR TARGET without_mpi OR EXISTS ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
    message(FATAL_ERROR "Sidelane changed this project's settings, or added its tests, examples or packages")
  endif()
else()
  find_package(Sidelane 0.1 REQUIRED ${LAYER})
endif()

if(LAYER)
  add_executable(program ${EXAMPLES}/overlap.c)
  target_link_libraries(program PRIVATE Sidelane::sidelane-${LAYER} Sidelane::sidelane)
else()
  add_executable(program ${EXAMPLES}/without_mpi.cpp)
  target_link_libraries(program PRIVATE Sidelane::sidelane)
endif()
