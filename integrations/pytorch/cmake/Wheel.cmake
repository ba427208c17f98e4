# What goes into the wheel. It has no symbolic links, so each library goes in once, by the name that is asked for.
set(package sidelane_torch)
set_property(TARGET sidelane PROPERTY VERSION)
set_property(TARGET sidelane APPEND PROPERTY INSTALL_RPATH $ORIGIN)
set_property(TARGET sidelaned APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS _C DESTINATION ${package} COMPONENT wheel)
install(TARGETS sidelane LIBRARY DESTINATION ${package}/lib COMPONENT wheel NAMELINK_SKIP)
install(TARGETS sidelaned DESTINATION ${package}/bin COMPONENT wheel)
file(WRITE ${PROJECT_BINARY_DIR}/torch_version.txt ${torch_version})
install(FILES ${PROJECT_BINARY_DIR}/torch_version.txt ../../LICENSE DESTINATION ${package} COMPONENT wheel)

# A host's own libfabric knows its network, so ours is only for a host that has none. It is reached through an empty
# library, whose RPATH, unlike a RUNPATH, also holds for what libfabric itself needs. The same goes for hwloc.
find_package(PkgConfig REQUIRED)
pkg_check_modules(bundled REQUIRED libfabric hwloc)
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int empty;\n")
foreach(name IN ITEMS fabric hwloc)
  add_library(sidelane-${name} SHARED ${PROJECT_BINARY_DIR}/empty.c)
  target_link_directories(sidelane-${name} PRIVATE ${bundled_LIBRARY_DIRS})
  target_link_options(sidelane-${name} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
  target_link_libraries(sidelane-${name} PRIVATE ${name})
  set_target_properties(sidelane-${name} PROPERTIES INSTALL_RPATH $ORIGIN/bundled)
  add_dependencies(_C sidelane-${name})
  install(TARGETS sidelane-${name} DESTINATION ${package}/lib COMPONENT wheel)
endforeach()

install(CODE "set(lib \"\${CMAKE_INSTALL_PREFIX}/${package}/lib\")" COMPONENT wheel)
install(CODE [[
  function(bundle directory)
    file(GET_RUNTIME_DEPENDENCIES ${ARGN} RESOLVED_DEPENDENCIES_VAR needed
         PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so")
    file(MAKE_DIRECTORY "${directory}")
    foreach(library IN LISTS needed)
      cmake_path(GET library FILENAME name)
      file(COPY_FILE "${library}" "${directory}/${name}")
    endforeach()
  endfunction()
  bundle("${lib}" LIBRARIES "$<TARGET_FILE:sidelane>" EXECUTABLES "$<TARGET_FILE:sidelaned>")
  bundle("${lib}/bundled" LIBRARIES "$<TARGET_FILE:sidelane-fabric>" "$<TARGET_FILE:sidelane-hwloc>")]] COMPONENT wheel)
