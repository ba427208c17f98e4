# The control protocol's code is generated when configuring, so that linters and cross builds have it too.
find_program(SIDELANE_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(SIDELANE_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/messages.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
execute_process(COMMAND ${SIDELANE_FLATC} --cpp --scoped-enums -o ${generated} ${schema} COMMAND_ERROR_IS_FATAL ANY)
configure_file(${generated}/messages_generated.h ${generated}/remote/protocol/messages.hpp COPYONLY)

target_include_directories(sidelane_core SYSTEM PUBLIC ${generated} ${SIDELANE_FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(sidelane_core PUBLIC PkgConfig::sodium)
file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(sidelane_core PRIVATE SIDELANE_LIB_TO_BIN="${lib_to_bin}")
