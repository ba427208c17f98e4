#include "transport/network.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <thread>
#include <unordered_map>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "transport/fabric/fabric_transport.hpp"
#include "transport/shm/shm_transport.hpp"

namespace sidelane::core {

std::uint64_t host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  utsname names{};
  uname(&names);
  struct stat network_namespace {};
  stat("/proc/self/ns/net", &network_namespace);
  return hash_text(fmt::format("{} {} {}", boot, &names.nodename[0], network_namespace.st_ino));
}

Network::Network(const Bootstrap& bootstrap, const Settings& settings, std::uint64_t host) : self_(Peer{bootstrap.rank()}) {
  const auto cards = bootstrap.gather(std::array{host, random_number()});
  const std::uint64_t job = cards[0][1];
  std::unordered_map<std::uint64_t, int> first_on_host;
  std::vector<int> members;
  for (int rank = 0; rank < bootstrap.size(); ++rank) {
    host_of_.push_back(first_on_host.try_emplace(cards[rank][0], rank).first->second);
    if (cards[rank][0] == host) members.push_back(rank);
  }

  // Both start collectively, so these conditions are the same on all ranks.
  const bool wants_shm = settings.transport == TransportChoice::automatic;
  if (wants_shm && first_on_host.size() < cards.size()) {
    shm_ = std::make_unique<ShmTransport>(bootstrap, members, job, settings.single_copy);
    local_ = add(*shm_, settings);
  }
  if (first_on_host.size() > 1 || (!wants_shm && cards.size() > 1)) {
    fabric_ = std::make_unique<FabricTransport>(bootstrap, settings, host_of_, job);
    remote_ = add(*fabric_, settings);
  }
}

Network::~Network() = default;

Route Network::add(Transport& transport, const Settings& settings) {
  transports_.push_back(&transport);
  Route route{transport.abilities(), &transport};
  route.eager_limit = settings.eager_limit.value_or(route.eager_limit);
  return route;
}

std::string Network::description() const {
  if (!fabric_) return shm_ ? "shm" : "none";
  return fmt::format("{}{} on {}", shm_ ? "shm and " : "", fabric_->chosen().provider, fabric_->chosen().interface);
}

Mapping Network::allocate(std::size_t bytes) {
  // Shared memory is not checked against overcommit, and would call the out-of-memory killer instead of failing.
  if (bytes / page_size() >= static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES))) {
    fail(SIDELANE_NO_MEMORY, "bytes is {}, more than this host's memory", bytes);
  }
  bytes = round_up(std::max<std::size_t>(bytes, 1), page_size());
  Mapping memory = shm_ ? shm_->allocate(bytes) : Mapping(bytes);
  if (fabric_) fabric_->registrar().keep(memory.span());
  return memory;
}

void Network::forget(const Mapping& memory) {
  if (shm_) shm_->forget(memory);
  if (fabric_) fabric_->registrar().forget(memory.data());
}

void Network::close(TransportEvents& events, Clock::time_point deadline) {
  if (!fabric_) return;
  fabric_->say_goodbye();
  while (!fabric_->all_answered() && Clock::now() < deadline) {
    if (!fabric_->poll(events)) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  fabric_->close_endpoints();
}

}  // namespace sidelane::core
