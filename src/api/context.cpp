#include "api/context.hpp"

#include <algorithm>

#include "engine/local_engine.hpp"
#include "remote/client/node_daemon.hpp"
#include "remote/client/remote_engine.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::core {
namespace {

constexpr Clock::duration time_for_a_dpu_to_start = std::chrono::seconds(10);

std::vector<Peer> everyone(int size) {
  std::vector<Peer> peers(size);
  for (int rank = 0; rank < size; ++rank) peers[rank] = Peer{rank};
  return peers;
}

Channel reach_dpu(const Bootstrap& bootstrap, const HostMap& where, const Settings& settings) {
  std::optional<Channel> channel;
  bootstrap.run_or_fail_all([&] {
    const auto addresses = dpu_addresses(settings.dpu, with_one_interface(settings, where.member).interface);
    channel.emplace(
        reach_engine(addresses, Key::load(Key::path_for(settings.key_file)), time_for_a_dpu_to_start));
    keep_alive(channel->socket(), settings.link_timeout);
  });
  return std::move(*channel);
}

}  // namespace

Context::Context(const Bootstrap& bootstrap, const Configuration& settings)
    : timeline_(settings.is_traced ? std::make_unique<Timeline>(bootstrap.size()) : nullptr),
      placement_(settings.engine),
      engine_(start_engine(bootstrap, settings)),
      world_(Sequence(), everyone(bootstrap.size()), bootstrap.rank(), engine_->host_of()) {
  world_.rename("the world team");
}

std::unique_ptr<ProgressDriver> Context::start_engine(const Bootstrap& bootstrap,
                                                      const Configuration& settings) {
  const HostMap where(bootstrap);
  const HostCores cores(bootstrap, where);
  const bool finds_cores = settings.cores == CoreChoice::automatic;
  const std::optional<cpu_set_t> for_thread = finds_cores ? std::optional(cores.for_thread()) : std::nullopt;
  const bool has_own_core =
      (finds_cores && CPU_COUNT(&cores.spare) > 0) || CPU_COUNT(&cores.taken) > std::ssize(where.members);

  if (placement_ != Placement::thread) {
    const bool is_dpu = placement_ == Placement::dpu;
    try {
      Channel channel = is_dpu ? reach_dpu(bootstrap, where, settings)
                               : reach_node_daemon(bootstrap, where, cores, settings.cores);
      auto engine =
          std::make_unique<RemoteEngine>(bootstrap, where, settings, std::move(channel), timeline());
      return std::make_unique<ProgressDriver>(bootstrap, std::move(engine), for_thread,
                                              is_dpu || has_own_core);
    } catch (const Error& error) {  // which all ranks have
      if (settings.strict) throw;
      if (bootstrap.rank() == 0)
        say(fmt::format("falling back to SIDELANE_ENGINE=thread, as {} cannot start: {}", name(placement_),
                        error.what()));
      placement_ = Placement::thread;
    }
  }
  const Executor::Options options{settings.selection, {settings.warn_after, settings.timeout}, timeline()};
  return std::make_unique<ProgressDriver>(
      bootstrap, std::make_unique<LocalEngine>(bootstrap, settings, options), for_thread, has_own_core);
}

void Context::post(Operation& operation, ProgressDriver::Caller caller, Operation* after) {
  operation.arm(after, caller == ProgressDriver::Caller::waits);
  engine_->post(operation, caller);
}

Team::Blocking& Context::set_up(Team& team) {
  auto blocking = std::make_shared<Team::Blocking>();
  blocking->backends.push_back(std::make_unique<ExecutorBackend>(*engine_));
  team.blocking_ = std::move(blocking);
  return *team.blocking_;
}

CollectiveBackend& Context::backend_for(Team& team, const WaitPolicy& policy) {
  auto backend = team.blocking_->backends.begin();
  while (!(*backend)->takes(team.blocking_->call, policy)) ++backend;
  return **backend;
}

}  // namespace sidelane::core
