# find_package(Sidelane [COMPONENTS openmpi mpich abi]) defines Sidelane::sidelane, and Sidelane::sidelane-<component>
# for each drop-in layer that is installed.
include("${CMAKE_CURRENT_LIST_DIR}/core-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/openmpi-targets.cmake" OPTIONAL)
include("${CMAKE_CURRENT_LIST_DIR}/mpich-targets.cmake" OPTIONAL)
include("${CMAKE_CURRENT_LIST_DIR}/abi-targets.cmake" OPTIONAL)

foreach(_sidelane_layer IN LISTS Sidelane_FIND_COMPONENTS)
  if(TARGET Sidelane::sidelane-${_sidelane_layer})
    set(Sidelane_${_sidelane_layer}_FOUND TRUE)
  elseif(Sidelane_FIND_REQUIRED_${_sidelane_layer})
    set(Sidelane_FOUND FALSE)
    set(Sidelane_NOT_FOUND_MESSAGE "This installation has no drop-in layer for ${_sidelane_layer}.")
  endif()
endforeach()
unset(_sidelane_layer)
