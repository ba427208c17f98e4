# With Clang and -fsanitize=fuzzer-no-link these become fuzzers. Otherwise they are only compiled, and so linted.
foreach(target control frames settings)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzz_${target} ${target}.cpp)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${target} OBJECT EXCLUDE_FROM_ALL ${target}.cpp)
  endif()
  target_link_libraries(fuzz_${target} PRIVATE test_model sidelane_daemon)
endforeach()

# No fuzzer links these, and coverage would slow their build and their tests.
foreach(target core_tests sidelane_api sidelane_telemetry sidelane_layer_openmpi sidelane_bindings_openmpi)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link" AND TARGET ${target})
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
endforeach()
