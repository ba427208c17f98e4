# sidelaned, which links no MPI. The tests link its parts.
file(GLOB daemon_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER daemon_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(sidelane_daemon STATIC ${daemon_sources})
target_link_libraries(sidelane_daemon PUBLIC sidelane_core)

add_executable(sidelaned main.cpp)
target_link_libraries(sidelaned PRIVATE sidelane_daemon CLI11::CLI11)
target_compile_options(sidelaned PRIVATE -O0)  # it only reads the command line
install(TARGETS sidelaned)

# The prefix may be given only when installing.
install(CODE "
  set(bindir \"${CMAKE_INSTALL_BINDIR}\")
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/sidelaned.service.in\" \"${CMAKE_CURRENT_BINARY_DIR}/sidelaned.service\" @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sidelaned.service DESTINATION lib/systemd/system)
