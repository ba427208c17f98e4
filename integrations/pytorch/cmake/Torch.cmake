# The target torch_with_gloo, for the PyTorch that the package will run with, and its version in torch_version.

# Not find_package(Torch), which wants a CUDA toolkit if PyTorch was built with one. pip hides the installed
# packages from a build through these two variables, and an extension suits only the PyTorch that it was built for.
set(ask ${Python_EXECUTABLE} -c "
import torch, torch.utils.cpp_extension as build
print(torch.__version__, torch.__path__[0] + '/lib', *build.include_paths(), sep=chr(59), end='')")
if("$ENV{PYTHONPATH}" MATCHES "pip-build-env")
  list(PREPEND ask ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE)
endif()
execute_process(COMMAND ${CMAKE_COMMAND} -E env TORCH_DEVICE_BACKEND_AUTOLOAD=0 ${ask}
                OUTPUT_VARIABLE torch_includes RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import PyTorch. Install PyTorch first. With another installer "
                      "than pip, also turn off its build isolation.")
endif()
list(POP_FRONT torch_includes torch_version torch_libraries)
if(torch_version VERSION_LESS 2.9)
  message(FATAL_ERROR "Sidelane needs PyTorch 2.9 or later, and this is ${torch_version}.")
endif()

add_library(torch_with_gloo INTERFACE)
list(TRANSFORM torch_libraries APPEND /lib OUTPUT_VARIABLE prefix)
target_link_libraries(torch_with_gloo INTERFACE ${prefix}c10.so ${prefix}torch_cpu.so ${prefix}torch_python.so)
target_include_directories(torch_with_gloo SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include ${torch_includes})
target_compile_definitions(torch_with_gloo INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)

find_path(c10d ProcessGroupGloo.hpp PATHS ${torch_includes} PATH_SUFFIXES torch/csrc/distributed/c10d
          NO_DEFAULT_PATH NO_CACHE REQUIRED)
file(READ ${c10d}/ProcessGroupGloo.hpp gloo_header)
string(REGEX MATCHALL "<gloo/[^>]+" headers "${gloo_header}")
foreach(header IN LISTS headers)
  string(SUBSTRING ${header} 1 -1 header)
  file(CONFIGURE OUTPUT include/${header} CONTENT "#include \"${PROJECT_SOURCE_DIR}/src/gloo_declarations.hpp\"\n")
endforeach()

# Five methods have had two names. The source has the newer one in capitals.
set(newer all_gather_single all_gather_single_coalesced reduce_scatter_single reduce_scatter_single_coalesced all_to_all_single)
set(older _allgather_base allgather_into_tensor_coalesced _reduce_scatter_base reduce_scatter_tensor_coalesced alltoall_base)
foreach(name old_name IN ZIP_LISTS newer older)
  string(TOUPPER ${name} macro)
  if(NOT gloo_header MATCHES " ${name}\\(")
    set(name ${old_name})
  endif()
  target_compile_definitions(torch_with_gloo INTERFACE ${macro}=${name})
endforeach()
file(STRINGS ${c10d}/Backend.hpp gather_single REGEX " gather_single\\($")
if(gather_single)
  target_compile_definitions(torch_with_gloo INTERFACE HAS_GATHER_SINGLE)
endif()
