# A toolchain file: the compiler and the libraries are conda-forge's, and the MPI library is the site's.
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/conda-forge OUTPUT_VARIABLE SIDELANE_CONDA_PREFIX
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_C_COMPILER ${SIDELANE_CONDA_PREFIX}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${SIDELANE_CONDA_PREFIX}/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${SIDELANE_CONDA_PREFIX})
set(PKG_CONFIG_EXECUTABLE ${SIDELANE_CONDA_PREFIX}/bin/pkg-config CACHE FILEPATH "")
# The site's MPI may need a newer C library than the one that is linked against here.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,--allow-shlib-undefined -Wl,-rpath,${SIDELANE_CONDA_PREFIX}/lib")
