// What the layer must know of all ranks before it starts, gathered in one exchange.
#pragma once

#include <optional>

#include "config/configuration.hpp"

namespace sidelane::mpi {

struct JobSurvey {
  // Collective. For the drop-in layer, which `is_whole_job`, it also settles the ExtraReductions.
  JobSurvey(const core::Bootstrap& bootstrap, const core::Settings& settings, bool is_whole_job,
            core::FunctionRef<void()> precondition);

  // What `precondition` has thrown on any rank.
  std::optional<Error> obstacle;
  // Some host has an RDMA device.
  bool has_rdma = false;
  // For the library's own messages.
  bool ucx_may_use_tcp = false;
  // "rank 3 may use CUDA", or empty.
  std::string gpu_user;
  // Of background progress.
  bool any_has_progress = false;
  std::optional<int> first_without_progress;
};

}  // namespace sidelane::mpi
