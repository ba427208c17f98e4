#include "api/context.hpp"

#include <algorithm>

#include "engine/local_engine.hpp"
#include "engine/shm_collectives/hierarchical_backend.hpp"
#include "remote/client/node_daemon.hpp"
#include "remote/client/remote_engine.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::core {
namespace {

constexpr Clock::duration time_for_a_dpu_to_start = std::chrono::seconds(10);

EngineCores engine_cores(const HostCores& cores, std::ptrdiff_t ranks, CoreChoice choice) {
  using Supply = EngineCores::Supply;
  EngineCores found;
  if (choice == CoreChoice::automatic) found.for_thread = cores.for_thread();
  const int spare = found.for_thread ? CPU_COUNT(&cores.spare) : 0;
  const int taken = CPU_COUNT(&cores.taken);
  if (taken < ranks) found.supply = Supply::oversubscribed;
  if (spare > 0 || taken > ranks) found.supply = spare >= ranks ? Supply::one_each : Supply::some_spare;
  return found;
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

Context::Context(const Bootstrap& bootstrap, const Configuration& settings, Matching matching)
    : timeline_(settings.is_traced ? std::make_unique<Timeline>(bootstrap.size()) : nullptr),
      placement_(settings.engine),
      selection_(settings.selection),
      matching_(matching),
      host_{.limits = {settings.warn_after, settings.timeout}},
      engine_(start_engine(bootstrap, settings)),
      world_(Sequence(), PeerSpan::strided(0, 1, bootstrap.size()), bootstrap.rank(), engine_->hosts()) {
  world_.rename("the world team");
}

// Blocking collectives and a local engine's transport share one file, so that it is passed round only once.
// Returns it if it has room for the transport.
std::shared_ptr<SharedFile> Context::share_host(const Bootstrap& bootstrap, const HostMap& where,
                                                const Configuration& settings) try {
  const bool is_any_host_shared = where.hosts.count() < where.hosts.ranks();
  if (settings.transport != TransportChoice::automatic || (!is_any_host_shared && bootstrap.size() > 1))
    return nullptr;
  const std::size_t offset = placement_ == Placement::thread ? Network::shared_bytes(settings, where) : 0;
  const auto prepare = [&](std::span<std::byte> memory) {
    HostSegment::prepare(memory.subspan(offset), where);
  };
  auto file = std::make_shared<SharedFile>(bootstrap, where, offset + HostSegment::bytes_for(where), prepare);
  host_.segment = std::make_shared<HostSegment>(file, offset, where);
  return offset > 0 ? file : nullptr;
} catch (const Error& error) {  // which all ranks have
  if (settings.strict) throw;
  if (bootstrap.rank() == 0)
    say(fmt::format("blocking collectives do without shared memory: {}", error.what()));
  return nullptr;
}

std::unique_ptr<ProgressDriver> Context::start_engine(const Bootstrap& bootstrap,
                                                      const Configuration& settings) {
  const HostMap where(bootstrap);
  const std::shared_ptr<SharedFile> file = share_host(bootstrap, where, settings);
  const HostCores cores(where);
  EngineCores for_engine = engine_cores(cores, std::ssize(where.members), settings.cores);

  if (placement_ != Placement::thread) {
    const bool is_dpu = placement_ == Placement::dpu;
    try {
      Channel channel = is_dpu ? reach_dpu(bootstrap, where, settings)
                               : reach_node_daemon(bootstrap, where, cores, settings.cores);
      auto engine =
          std::make_unique<RemoteEngine>(bootstrap, where, settings, std::move(channel), timeline());
      if (is_dpu) for_engine.supply = std::max(for_engine.supply, EngineCores::Supply::some_spare);
      return std::make_unique<ProgressDriver>(bootstrap, std::move(engine), for_engine);
    } catch (const Error& error) {  // which all ranks have
      if (settings.strict) throw;
      if (bootstrap.rank() == 0)
        say(fmt::format("falling back to SIDELANE_ENGINE=thread, as {} cannot start: {}", name(placement_),
                        error.what()));
      placement_ = Placement::thread;
    }
  }
  const Executor::Options options{settings.selection, {settings.warn_after, settings.timeout}, timeline()};
  auto engine = std::make_unique<LocalEngine>(bootstrap, settings, where, options, file);
  host_.buffers = engine->shared_buffers();
  return std::make_unique<ProgressDriver>(bootstrap, std::move(engine), for_engine);
}

void Context::post(Operation& operation, ProgressDriver::Caller caller, Operation* after) {
  operation.arm(after, caller == ProgressDriver::Caller::waits);
  engine_->post(operation, caller);
}

Team::Blocking& Context::set_up(Team& team) {
  auto blocking = std::make_shared<Team::Blocking>();
  auto executor = std::make_unique<ExecutorBackend>(*engine_);
  if (host_.segment) {
    Hosts hosts = host_.segment->hosts().subset(*team.state_->peers);
    if (hosts.count() == 1) {
      if (auto collectives = HostCollectives::attach(host_, *team.state_, team.sequence().series())) {
        const bool takes_any_size = collectives->has_large_chunks();
        auto backend = std::make_unique<ShmBackend>(std::move(collectives), selection_, matching_, *executor);
        if (takes_any_size) blocking->shared_memory = backend.get();
        blocking->backends.push_back(std::move(backend));
      }
    } else if (hosts.count() < hosts.ranks() && matching_ == Matching::by_form) {
      // Otherwise a host could not tell that ranks of another have posted the call.
      blocking->backends.push_back(
          std::make_unique<HierarchicalBackend>(host_, selection_, *engine_, std::move(hosts)));
    }
  }
  blocking->backends.push_back(std::move(executor));
  team.blocking_ = std::move(blocking);
  return *team.blocking_;
}

void Context::run(Team& team, const WaitPolicy& policy, CollectiveBackend& backend) {
  Team::Blocking& blocking = *team.blocking_;
  blocking.call.take(team.sequence().next());
  if (&backend != blocking.backends[0].get()) blocking.backends[0]->skip(blocking.call.sequence);
  backend.run(blocking.call, policy);
}

SequenceNumber Context::skip(Team& team) {
  if (matching_ == Matching::any_form) blocking_call(team);  // a peer may run this call
  const SequenceNumber sequence = team.sequence().next();
  if (team.blocking_) team.blocking_->backends[0]->skip(sequence);
  return sequence;
}

void Context::close() {
  if (host_.segment) host_.segment->close();
  engine_->close();
}

}  // namespace sidelane::core
