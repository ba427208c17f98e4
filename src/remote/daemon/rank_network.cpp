#include "remote/daemon/rank_network.hpp"

#include "transport/fabric/start_up.hpp"

namespace sidelane::daemon {
namespace {

struct Place {
  std::uint64_t stack;
  std::uint64_t process;
  std::uint64_t endpoint;
};

// Runs `work` on the first rank of each group, with a bootstrap among those. Only exchanges among all ranks
// exist, so the others take part in each, after learning its size. If `work` throws, it must do so on all.
void among_leaders(const Bootstrap& all, const Hosts& groups, FunctionRef<void(const Bootstrap&)> work) {
  constexpr std::int64_t is_over = -1;
  const auto ranks = static_cast<std::size_t>(all.size());
  const int group = groups.of(all.rank());
  if (groups.members(group).front() != all.rank()) {
    for (std::int64_t bytes = 0; (bytes = all.gather(is_over)[0]) != is_over;) {
      if (bytes < 0 || static_cast<std::uint64_t>(bytes) > MiB) reject("a control message is malformed");
      std::vector<std::byte> room((ranks + 1) * bytes);
      all.allgather(room.data(), room.data() + bytes, bytes);
    }
    return all.run_or_fail_all([] {});
  }
  const Bootstrap leaders(group, groups.count(), [&](const void* mine, void* theirs, std::size_t bytes) {
    std::ignore = all.gather(static_cast<std::int64_t>(bytes));
    std::vector<std::byte> gathered(ranks * bytes);
    all.allgather(mine, gathered.data(), bytes);
    for (int other = 0; other < groups.count(); ++other) {
      std::copy_n(gathered.data() + groups.members(other).front() * bytes, bytes,
                  static_cast<std::byte*>(theirs) + other * bytes);
    }
  });
  std::exception_ptr failure;
  try {
    work(leaders);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  std::ignore = all.gather(is_over);
  all.run_or_fail_all([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace

RankNetwork::RankNetwork(const Bootstrap& engines, const Settings& settings, std::uint64_t job,
                         int peer_workers)
    : network_(std::in_place, engines, settings, HostMap(engines), job, peer_workers),
      description_(network_->description()),
      is_over_tcp_(network_->is_over_tcp()),
      has_peers_nearby_(network_->has_shared_memory()) {}

RankNetwork::RankNetwork(const Bootstrap& engines, const Settings& settings, std::uint64_t job,
                         Worker& worker) {
  static const std::uint64_t process = random_number();  // first drawn after the fork
  const Peer self{engines.rank()};
  SharedEndpoint* endpoint = nullptr;
  worker.call([&] { endpoint = &worker.endpoint_on(settings.interface); });
  local_ = std::make_unique<InProcessTransport>(self, worker.mailboxes(), worker.alarm(), worker.pool(),
                                                settings.eager_limit);
  const bool prefers_network = settings.transport == TransportChoice::fabric;
  const std::vector<Place> places =
      engines.gather(Place{network_stack_id(), prefers_network ? endpoint->id() : process, endpoint->id()});
  const Hosts hosts(engines.size(), [&](int rank) { return places[rank].process; });
  has_peers_nearby_ = hosts.members(hosts.of(engines.rank())).size() > 1;
  const bool is_any_host_shared = hosts.count() < hosts.ranks();
  description_ = is_any_host_shared ? "in-process" : "none";
  if (hosts.count() == 1) {
    network_.emplace(self, hosts, *local_);
    return;
  }

  const Hosts endpoints(engines.size(), [&](int rank) { return places[rank].endpoint; });
  among_leaders(engines, endpoints, [&](const Bootstrap& leaders) {
    const Hosts stacks(leaders.size(),
                       [&](int leader) { return places[endpoints.members(leader).front()].stack; });
    std::unique_ptr<FabricTransport> fabric = std::move(start_fabric(leaders, settings, stacks, job, 1)[0]);
    SharedEndpoint::Opened opened{nullptr, endpoints, fabric->description(), !fabric->chosen().is_rdma()};
    opened.transport = std::move(fabric);
    worker.call([&] { endpoint->open(std::move(opened)); });
  });
  // No rank sends before all have their mailboxes.
  engines.run_or_fail_all(
      [&] { worker.call([&] { remote_ = endpoint->attach(self, settings.eager_limit); }); });
  description_ = (is_any_host_shared ? "in-process and " : "") + endpoint->opened().description;
  is_over_tcp_ = endpoint->opened().is_over_tcp;
  network_.emplace(self, hosts, *remote_, local_.get());
}

}  // namespace sidelane::daemon
