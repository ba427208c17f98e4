// The MPI program behind `sidelane alltoall`, which has read the options and set the devices. Its argument is
// the size of a rank's buffer in bytes.
#include <dpa_all_to_all_core.h>

#include <cstdlib>

int main(int argc, char** argv) {
  constexpr int failure = 1;
  constexpr int usage_error = 2;
  MPI_Init(&argc, &argv);
  a2a_config config{};
  config.msgsize = argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : MESSAGE_SIZE_DEFAULT_LEN;
  const doca_error_t result = dpa_a2a(argc, argv, &config);
  // After any other result, some ranks may still wait.
  if (result != DOCA_SUCCESS && result != DOCA_ERROR_INVALID_VALUE && result != DOCA_ERROR_INITIALIZATION)
    MPI_Abort(MPI_COMM_WORLD, failure);
  MPI_Finalize();
  if (result == DOCA_SUCCESS) return 0;
  return result == DOCA_ERROR_INVALID_VALUE ? usage_error : failure;
}
