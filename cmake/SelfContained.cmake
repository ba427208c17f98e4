# A preloaded library's dependencies are loaded ahead of the program's, and take the place of newer ones that it
# ships. So the shared libraries have their own hidden copies. SIDELANE_PRIVATE_RUNTIME is the link options for that.
include(CheckCXXSourceCompiles)
include(CMakePushCheckState)

# Whether `code` can be linked into a shared library that exports nothing of it. The rest are libraries and options.
function(sidelane_can_hide result code)
  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_INCLUDES ${sodium_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LINK_OPTIONS -shared LINKER:--no-undefined LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/api/exports.map)
  set(CMAKE_REQUIRED_LIBRARIES ${ARGN})
  check_cxx_source_compiles("${code}" ${result})
  cmake_pop_check_state()
endfunction()

# A sanitizer's run time needs the shared C++ library.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

sidelane_can_hide(SIDELANE_HAS_STATIC_RUNTIME "int main() { throw new int; }" -static-libstdc++ -static-libgcc)
if(SIDELANE_HAS_STATIC_RUNTIME)
  set(SIDELANE_PRIVATE_RUNTIME -static-libstdc++ -static-libgcc)
else()
  message(WARNING "There is no static C++ library (libstdc++-static), so the layers will load the system's.")
endif()

find_library(SIDELANE_STATIC_SODIUM libsodium.a HINTS ${sodium_LIBRARY_DIRS})
if(SIDELANE_STATIC_SODIUM)
  sidelane_can_hide(SIDELANE_HAS_STATIC_SODIUM "#include <sodium.h>\nint main() { return sodium_init(); }"
                    ${SIDELANE_STATIC_SODIUM} Threads::Threads)
endif()
if(SIDELANE_HAS_STATIC_SODIUM)
  set_property(TARGET PkgConfig::sodium PROPERTY INTERFACE_LINK_LIBRARIES ${SIDELANE_STATIC_SODIUM})
else()
  message(WARNING "There is no libsodium.a for shared libraries, so the layers will load the system's libsodium.")
endif()
