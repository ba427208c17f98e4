#include "mpi/job_survey.hpp"

#include <cstdlib>

#include "base/host_resources.hpp"
#include "bootstrap/host_map.hpp"
#include "mpi/abi/extra_reductions.hpp"
#include "mpi/abi/predefined.hpp"
#include "mpi/objects/device.hpp"
#include "mpi/progress/start_observer.hpp"

namespace sidelane::mpi {
namespace {

struct RankFacts {
  std::size_t host;
  bool has_obstacle;
  bool has_rdma;
  bool asks_ucx_for_tcp;
  bool may_use_gpu;
  bool has_progress;
  ExtraReductions::Matches reductions;
};

// UCX_TLS lists transports, or after a ^ those to leave out.
bool asks_ucx_for_tcp() {
  const char* given = std::getenv("UCX_TLS");
  const std::string_view list = given != nullptr ? given : "";
  return list.starts_with('^') ? list.find("tcp") == std::string_view::npos
                               : list.find("tcp") != std::string_view::npos;
}

}  // namespace

JobSurvey::JobSurvey(const core::Bootstrap& bootstrap, const core::Settings& settings, bool is_whole_job,
                     core::FunctionRef<void()> precondition) {
  PredefinedOps::load();
  const bool offloads = settings.offload != core::Offload::off;
  try {
    if (offloads) precondition();
  } catch (const std::exception&) {
    obstacle = core::current_error();
  }
  const std::string gpu = offloads ? Devices::survey() : "";
  const bool learns = offloads && is_whole_job;
  const std::vector<RankFacts> all = bootstrap.gather(RankFacts{
      std::hash<std::string>()(core::host_name()), obstacle.has_value(), core::has_rdma_link(),
      asks_ucx_for_tcp(),
      !gpu.empty() && settings.offload != core::Offload::all && settings.buffers != core::Buffers::host,
      is_whole_job && wants_progress(settings),
      learns ? ExtraReductions::try_library() : ExtraReductions::Matches()});

  const auto first = [&](bool RankFacts::*fact, bool value = true) -> std::optional<int> {
    const auto found =
        std::find_if(all.begin(), all.end(), [&](const RankFacts& of) { return of.*fact == value; });
    return found == all.end() ? std::nullopt : std::optional<int>(found - all.begin());
  };
  has_rdma = first(&RankFacts::has_rdma).has_value();
  const bool spans_hosts =
      std::any_of(all.begin(), all.end(), [&](const RankFacts& of) { return of.host != all[0].host; });
  ucx_may_use_tcp =
      first(&RankFacts::asks_ucx_for_tcp) || (spans_hosts && first(&RankFacts::has_rdma, false));
  any_has_progress = first(&RankFacts::has_progress).has_value();
  first_without_progress = first(&RankFacts::has_progress, false);
  if (learns) {
    for (const RankFacts& other : all) ExtraReductions::keep_common(other.reductions);
  }
  if (const std::optional<int> rank = first(&RankFacts::may_use_gpu))
    gpu_user = fmt::format("rank {} may use {}", *rank, bootstrap.broadcast_text(gpu, *rank));
  if (!first(&RankFacts::has_obstacle)) return;
  try {
    bootstrap.run_or_fail_all([&] {
      if (obstacle) throw Error(*obstacle);
    });
  } catch (const Error& error) {
    obstacle = error;
  }
}

}  // namespace sidelane::mpi
