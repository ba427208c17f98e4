#pragma once

#include "compat/session.hpp"

#include <dpa_all_to_all_core.h>

namespace sidelane::compat {

// For one of a session's results.
inline doca_error_t to_doca(int result) {
  switch (result) {
    case MPI_SUCCESS: return DOCA_SUCCESS;
    case timed_out: return DOCA_ERROR_TIME_OUT;
    case MPI_ERR_NO_MEM: return DOCA_ERROR_NO_MEMORY;
    case MPI_ERR_OTHER: return DOCA_ERROR_IO_FAILED;
    default: return DOCA_ERROR_INVALID_VALUE;
  }
}

}  // namespace sidelane::compat
