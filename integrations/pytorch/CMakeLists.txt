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
# Not find_package(Torch), which wants a CUDA toolkit if PyTorch was built with one.
execute_process(COMMAND ${Python_EXECUTABLE} -c "
import torch, torch.utils.cpp_extension as build
print(torch.__version__, torch.__path__[0] + '/lib', *build.include_paths(), sep=';', end='')"
                OUTPUT_VARIABLE torch_includes COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT torch_includes torch_version torch_libraries)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${sources})
target_include_directories(_C SYSTEM PRIVATE ${torch_includes})
# It only describes calls, and PyTorch's headers take long to optimise.
target_compile_options(_C PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${SIDELANE_WERROR}>:-Werror>)
list(TRANSFORM torch_libraries APPEND /lib OUTPUT_VARIABLE prefix)
target_link_libraries(_C PRIVATE sidelane ${prefix}c10.so ${prefix}torch_cpu.so ${prefix}torch_python.so)
# PyTorch's libraries are loaded before it.
set_target_properties(_C PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/lib)
set_property(TARGET sidelane APPEND PROPERTY INSTALL_RPATH $ORIGIN)
set_property(TARGET sidelaned APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)

# A wheel has no symbolic links, so each library goes in once, by the name that is asked for. libfabric is left
# to the host, whose build knows its network.
set(package sidelane_torch)
set_property(TARGET sidelane PROPERTY VERSION)
install(TARGETS _C DESTINATION ${package} COMPONENT wheel)
install(TARGETS sidelane LIBRARY DESTINATION ${package}/lib COMPONENT wheel NAMELINK_SKIP)
install(TARGETS sidelaned DESTINATION ${package}/bin COMPONENT wheel)
install(CODE "set(lib \"\${CMAKE_INSTALL_PREFIX}/${package}/lib\")" COMPONENT wheel)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "$<TARGET_FILE:sidelane>" RESOLVED_DEPENDENCIES_VAR needed
       PRE_INCLUDE_REGEXES "^lib(fmt|hwloc|hwy|sodium)[.]" PRE_EXCLUDE_REGEXES ".*")
  foreach(library IN LISTS needed)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${lib}/${name}")
  endforeach()]] COMPONENT wheel)
file(WRITE ${PROJECT_BINARY_DIR}/torch_version.txt ${torch_version})
install(FILES ${PROJECT_BINARY_DIR}/torch_version.txt ../../LICENSE DESTINATION ${package} COMPONENT wheel)
