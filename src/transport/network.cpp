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
namespace {

struct Card {
  std::uint64_t stack;  // a kernel's network namespace
  std::uint64_t host;   // that, and a host name
  std::uint64_t random;
};

Card own_card() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  utsname names{};
  uname(&names);
  const std::uint64_t name = hash_text(&names.nodename[0]);
  struct stat network_namespace {};
  stat("/proc/self/ns/net", &network_namespace);
  const std::uint64_t stack = hash_pair(boot.empty() ? name : hash_text(boot), network_namespace.st_ino);
  return {stack, hash_pair(stack, name), random_number()};
}

// For each rank, the lowest rank with the same value.
std::vector<int> first_alike(std::span<const Card> cards, std::uint64_t Card::*field) {
  std::unordered_map<std::uint64_t, int> first;
  std::vector<int> result;
  for (const Card& card : cards)
    result.push_back(first.try_emplace(card.*field, std::ssize(result)).first->second);
  return result;
}

}  // namespace

Network::Network(const Bootstrap& bootstrap, const Settings& settings) : self_(Peer{bootstrap.rank()}) {
  const std::vector<Card> cards = bootstrap.gather(own_card());
  const std::uint64_t job = cards[0].random;
  host_of_ = first_alike(cards, &Card::host);
  std::size_t hosts = 0;
  std::vector<int> members;
  for (int rank = 0; rank < bootstrap.size(); ++rank) {
    if (host_of_[rank] == rank) ++hosts;
    if (host_of_[rank] == host_of_[bootstrap.rank()]) members.push_back(rank);
  }

  // Both start collectively, so these conditions are the same on all ranks.
  const bool wants_shm = settings.transport == TransportChoice::automatic;
  if (wants_shm && hosts < cards.size()) {
    shm_ = std::make_unique<ShmTransport>(bootstrap, members, job, settings.single_copy);
    local_ = add(*shm_, settings);
  }
  if (hosts > 1 || (!wants_shm && cards.size() > 1)) {
    fabric_ = std::make_unique<FabricTransport>(bootstrap, settings, first_alike(cards, &Card::stack), job);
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
  return fmt::format("{}{} on {}", shm_ ? "shm and " : "", fabric_->chosen().provider,
                     fabric_->chosen().interface);
}

Mapping Network::allocate(std::size_t bytes) {
  // Shared memory is not checked against overcommit, and would call the out-of-memory killer instead of
  // failing.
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
