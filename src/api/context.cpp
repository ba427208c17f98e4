#include "api/context.hpp"

#include <algorithm>

#include "engine/nic/nic_engine.hpp"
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
  if (spare > 0 || taken > ranks) found.supply = spare >= ranks ? Supply::one_each : Supply::some_spare;
  if (cores.is_oversubscribed && spare == 0) found.supply = Supply::oversubscribed;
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

// TCP is not slower where the user has asked for it.
NetworkKind network_of(const ProgressDriver& engine, const Settings& settings, bool has_rdma) {
  if (!has_rdma) return NetworkKind::tcp;
  const bool is_slower = engine.is_over_tcp() && engine.hosts().count() > 1 && settings.provider.empty();
  return is_slower ? NetworkKind::slower_than_library : NetworkKind::rdma;
}

}  // namespace

Context::Context(const Bootstrap& bootstrap, const Configuration& settings, Client client, bool has_rdma)
    : timeline_(settings.is_traced ? std::make_unique<Timeline>(bootstrap.size()) : nullptr),
      placement_(settings.engine),
      host_{.limits = {settings.warn_after, settings.timeout}},
      engine_(start_engine(bootstrap, settings)),
      routes_({settings.rules, client, settings.offload, network_of(*engine_, settings, has_rdma),
               engine_->costs(), placement_ == Placement::nic, !is_in_process(placement_)}),
      world_(make_team(Sequence(), PeerSpan::strided(0, 1, bootstrap.size()), bootstrap.rank())) {
  host_.scratch = &engine_->scratch();
  world_.rename("the world team");
}

// Blocking collectives and a local engine's transport share one file, so that it is passed round only once.
// Returns it if it has room for the transport.
std::shared_ptr<SharedFile> Context::share_host(const Bootstrap& bootstrap, const HostMap& where,
                                                const Configuration& settings, bool is_oversubscribed) try {
  const bool is_any_host_shared = where.hosts.count() < where.hosts.ranks();
  if (settings.transport != TransportChoice::automatic || (!is_any_host_shared && bootstrap.size() > 1))
    return nullptr;
  const std::size_t offset = is_in_process(placement_) ? Network::shared_bytes(settings, where) : 0;
  const auto prepare = [&](std::span<std::byte> memory) {
    HostSegment::prepare(memory.subspan(offset), where, is_oversubscribed);
  };
  auto file = std::make_shared<SharedFile>(bootstrap, where, offset + HostSegment::bytes_for(where), prepare);
  host_.segment = std::make_shared<HostSegment>(file, offset, where);
  host_.payloads = std::make_unique<PayloadPool>(host_.segment);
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
  const HostCores cores(where);
  EngineCores for_engine = engine_cores(cores, std::ssize(where.members), settings.cores);
  const std::shared_ptr<SharedFile> file = share_host(bootstrap, where, settings, cores.is_oversubscribed);
  const auto fall_back = [&](const Error& error) {  // which all ranks have
    if (settings.strict) throw Error(error);
    if (bootstrap.rank() == 0)
      say(fmt::format("falling back to SIDELANE_ENGINE=thread, as {} cannot start: {}", name(placement_),
                      error.what()));
    placement_ = Placement::thread;
  };
  if (!is_in_process(placement_)) {
    const bool is_dpu = placement_ == Placement::dpu;
    try {
      Channel channel = is_dpu ? reach_dpu(bootstrap, where, settings)
                               : reach_node_daemon(bootstrap, where, cores, settings.cores);
      auto engine =
          std::make_unique<RemoteEngine>(bootstrap, where, settings, std::move(channel), timeline());
      if (is_dpu) for_engine.supply = std::max(for_engine.supply, EngineCores::Supply::some_spare);
      return std::make_unique<ProgressDriver>(bootstrap, std::move(engine), for_engine);
    } catch (const Error& error) {
      fall_back(error);
    }
  }
  const Executor::Options options{{settings.warn_after, settings.timeout}, timeline()};
  std::unique_ptr<LocalEngine> engine;
  if (placement_ == Placement::nic) {
    auto with_card = std::make_unique<NicEngine>(bootstrap, settings, where, options, file);
    try {
      with_card->open_card(bootstrap, settings, where);
    } catch (const Error& error) {
      fall_back(error);
    }
    engine = std::move(with_card);
  } else {
    engine = std::make_unique<LocalEngine>(bootstrap, settings, where, options, file);
  }
  host_.buffers = engine->shared_buffers();
  return std::make_unique<ProgressDriver>(bootstrap, std::move(engine), for_engine);
}

void Context::post(Operation& operation, ProgressDriver::Caller caller, Operation* after) {
  operation.arm(after, caller == ProgressDriver::Caller::waits);
  engine_->post(operation, caller);
}

Sharing Context::sharing_among(PeerSpan peers) const {
  if (!host_.segment) return Sharing::none;
  const Hosts hosts = host_.segment->hosts().subset(peers);
  return sharing_of(hosts.ranks(), hosts.count());
}

Team Context::make_team(Sequence sequence, PeerSpan peers, int rank) {
  return {sequence, TeamState::of(peers, rank, engine_->hosts(), routes_, sharing_among(peers))};
}

Team::Blocking& Context::set_up(Team& team) {
  std::shared_ptr<Team::Blocking> blocking(new Team::Blocking{ExecutorBackend(*engine_)});
  const bool is_native = routes_.job().client == Client::native;
  const Sharing sharing = sharing_among(*team.state_->peers);
  const std::uint64_t series = team.sequence().series();
  if (sharing == Sharing::all)
    blocking->shared_memory.emplace(host_, *team.state_, series, is_native ? &blocking->executor : nullptr);
  if (sharing == Sharing::some && !is_native)
    blocking->hierarchical.emplace(host_, *engine_, routes_, *team.state_, series);
  team.blocking_ = std::move(blocking);
  return *team.blocking_;
}

void Context::run(Team& team, Runner runner, const WaitPolicy& policy) {
  auto& [executor, shared_memory, hierarchical, call] = *team.blocking_;
  call.take(team.sequence().next());
  if (runner != Runner::executor && host_.segment->is_closed()) throw cancelled();
  if (runner == Runner::shared_memory) return shared_memory->run(call, policy);
  if (runner == Runner::hierarchical) return hierarchical->run(call, policy);
  if (shared_memory) shared_memory->skip(call.sequence);
  call.shape.is_blocking = true;
  executor.run(call, policy);
}

SequenceNumber Context::skip(Team& team) {
  if (routes_.job().client == Client::native) blocking_call(team);  // a peer may run this call
  const SequenceNumber sequence = team.sequence().next();
  if (team.blocking_ && team.blocking_->shared_memory) team.blocking_->shared_memory->skip(sequence);
  return sequence;
}

void Context::close() {
  if (host_.segment) host_.segment->close();
  engine_->close();
}

}  // namespace sidelane::core
