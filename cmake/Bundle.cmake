# For wheels, which hold the libraries that they need.

# A host's own libfabric knows its network, so a wheel's is only for a host that has none. It is reached through an
# empty library, whose RPATH, unlike a RUNPATH, also holds for what libfabric itself needs. The same goes for hwloc.
# They go into `directory`, and what they need into `bundled` below that.
function(sidelane_bundle_loaded_libraries directory bundled component)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(loaded REQUIRED libfabric hwloc)
  file(CONFIGURE OUTPUT empty.c CONTENT "typedef int empty;\n")
  foreach(name IN ITEMS fabric hwloc)
    add_library(sidelane-${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    target_link_directories(sidelane-${name} PRIVATE ${loaded_LIBRARY_DIRS})
    target_link_options(sidelane-${name} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
    target_link_libraries(sidelane-${name} PRIVATE ${name})
    set_target_properties(sidelane-${name} PROPERTIES INSTALL_RPATH $ORIGIN/${bundled})
    install(TARGETS sidelane-${name} DESTINATION ${directory} COMPONENT ${component})
  endforeach()
  sidelane_bundle(${directory}/${bundled} ${component} LIBRARIES sidelane-fabric sidelane-hwloc)
endfunction()

# Installs what the targets need, except for the C library, and for the C++ library unless asked.
function(sidelane_bundle directory component)
  cmake_parse_arguments(PARSE_ARGV 2 of "WITH_CXX_LIBRARY" "" "LIBRARIES;EXECUTABLES")
  foreach(kind LIBRARIES EXECUTABLES)
    list(TRANSFORM of_${kind} REPLACE ".+" "\"$<TARGET_FILE:\\0>\"")
    list(JOIN of_${kind} " " of_${kind})
  endforeach()
  set(left_out "c|m|dl|rt|pthread|util|resolv")
  if(NOT of_WITH_CXX_LIBRARY)
    string(APPEND left_out "|gcc_s|stdc[+][+]")
  endif()
  install(CODE "
    file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${of_LIBRARIES} EXECUTABLES ${of_EXECUTABLES} RESOLVED_DEPENDENCIES_VAR needed
         PRE_EXCLUDE_REGEXES ^ld-linux \"^lib(${left_out})[.]so\")
    file(MAKE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}/${directory}\")
    foreach(library IN LISTS needed)
      cmake_path(GET library FILENAME name)
      file(COPY_FILE \"\${library}\" \"\${CMAKE_INSTALL_PREFIX}/${directory}/\${name}\")
    endforeach()" COMPONENT ${component})
endfunction()
