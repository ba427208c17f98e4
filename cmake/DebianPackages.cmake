# `cpack -G DEB`: sidelane, which needs no MPI and so suits a DPU, and a package for each drop-in layer.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME sidelane)
set(CPACK_PACKAGE_CONTACT "Sidelane's developers" CACHE STRING "The packages' maintainer")
# Staged through DESTDIR, so that the systemd unit gets the final path of sidelaned.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_CORE_PACKAGE_NAME sidelane)
set(CPACK_DEBIAN_CORE_DESCRIPTION "The library, its headers, the sidelane command and the sidelaned engine.")
set(CPACK_DEBIAN_CORE_PACKAGE_DEPENDS "libfabric1 (>= 1.17), libhwloc15")  # loaded at run time, so dpkg-shlibdeps misses them
set(CPACK_DEBIAN_CORE_PACKAGE_SUGGESTS "sidelane-openmpi | sidelane-mpich | sidelane-abi")

set(CPACK_DEBIAN_OPENMPI_PACKAGE_RECOMMENDS "openmpi-bin, libopenmpi-dev")
set(CPACK_DEBIAN_MPICH_PACKAGE_RECOMMENDS "mpich, libmpich-dev")
foreach(family IN LISTS SIDELANE_LAYERS)
  string(TOUPPER ${family} component)
  set(CPACK_DEBIAN_${component}_DESCRIPTION "The drop-in layer, the benchmark and the compatibility library for ${family}.")
  set(CPACK_DEBIAN_${component}_PACKAGE_DEPENDS "sidelane (= ${PROJECT_VERSION})")
endforeach()
set(CPACK_DEBIAN_ABI_DESCRIPTION "The drop-in layer for libraries with the standard ABI of MPI 5.")

include(CPack)
