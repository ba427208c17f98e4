# The wheel: PyTorch's extension, libsidelane, sidelaned, and the libraries that those need. pip runs this file.
cmake_minimum_required(VERSION 3.21)
project(SidelaneTorch LANGUAGES C CXX)

set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 44)
set(CMAKE_INSTALL_LIBDIR lib)
set(SIDELANE_MPICC_openmpi OFF CACHE STRING "")
set(SIDELANE_MPICC_mpich OFF CACHE STRING "")
add_subdirectory(../.. sidelane EXCLUDE_FROM_ALL)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/Torch.cmake)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${sources})
# It only describes calls, and PyTorch's headers take long to optimise.
target_compile_options(_C PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${SIDELANE_WERROR}>:-Werror>)
target_include_directories(_C PRIVATE ../../src)
target_link_libraries(_C PRIVATE sidelane torch_with_gloo)
# PyTorch's libraries are loaded before it.
set_target_properties(_C PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/lib)

include(cmake/Wheel.cmake)
