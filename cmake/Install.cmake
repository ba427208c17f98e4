# What lets other builds use an installation, wherever it has been moved: CMake's package and pkg-config's files.
# The install components are `core` and one for each drop-in layer.

include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)
set(SIDELANE_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/Sidelane)

# Libraries outside the system's directories must be found after installation too. CMake cannot know of
# libfabric and hwloc, which are loaded at run time.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
foreach(directory IN LISTS fabric_LIBRARY_DIRS hwloc_LIBRARY_DIRS)
  if(NOT directory IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES AND NOT CMAKE_CROSSCOMPILING)
    list(APPEND CMAKE_BUILD_RPATH ${directory})
    list(APPEND CMAKE_INSTALL_RPATH ${directory})
  endif()
endforeach()

# Installs a library, and offers it as Sidelane::<target>. A component has one such.
function(sidelane_export target component)
  add_library(Sidelane::${target} ALIAS ${target})
  install(TARGETS ${target} EXPORT ${target} LIBRARY COMPONENT ${component})
  install(EXPORT ${target} NAMESPACE Sidelane:: FILE ${component}-targets.cmake DESTINATION ${SIDELANE_PACKAGE_DIR}
          COMPONENT ${component})
endfunction()

# Installs <name>.pc. That of an MPI library's component has the library's flags too. HEADERS is a subdirectory.
function(sidelane_pkg_config name)
  cmake_parse_arguments(PARSE_ARGV 1 pc "" "LIBRARY;COMPONENT;DESCRIPTION;HEADERS" "")
  file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(cflags "\${includedir}${pc_HEADERS}" ${SIDELANE_MPI_INCLUDES_${pc_COMPONENT}})
  list(TRANSFORM cflags PREPEND -I)
  list(JOIN cflags " " cflags)
  list(JOIN SIDELANE_MPI_LINK_FLAGS_${pc_COMPONENT} " " mpi_flags)
  configure_file(${PROJECT_SOURCE_DIR}/packaging/sidelane.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${pc_COMPONENT})
endfunction()

# Installs the environment module sidelane/<family>, which switches that layer on for every program.
function(sidelane_module_file family)
  set(directory ${CMAKE_INSTALL_DATAROOTDIR}/modulefiles/sidelane)
  foreach(part BINDIR LIBDIR MANDIR)
    file(RELATIVE_PATH to_${part} ${CMAKE_INSTALL_FULL_DATAROOTDIR}/modulefiles/sidelane ${CMAKE_INSTALL_FULL_${part}})
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/packaging/modulefile.in modulefiles/${family} @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modulefiles/${family} DESTINATION ${directory} COMPONENT ${family})
endfunction()

write_basic_package_version_file(SidelaneConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES packaging/SidelaneConfig.cmake ${PROJECT_BINARY_DIR}/SidelaneConfigVersion.cmake
        DESTINATION ${SIDELANE_PACKAGE_DIR})
install(DIRECTORY include/sidelane TYPE INCLUDE)
install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/sidelane)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/sidelane)
