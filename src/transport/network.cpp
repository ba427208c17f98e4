#include "transport/network.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "base/error.hpp"
#include "base/host.hpp"
#include "transport/fabric/discovery.hpp"
#include "transport/fabric/fabric_transport.hpp"
#include "transport/shm/shm_transport.hpp"

namespace sidelane::core {
namespace {

SharedMemory in_a_file_of_its_own(std::size_t bytes) {
  FileDescriptor file = Segment::create_file(bytes);
  Mapping mapping(file, 0, bytes);
  return {std::move(mapping), std::move(file)};
}

}  // namespace

Network::Network(const Bootstrap& bootstrap, const Settings& settings, std::uint64_t job)
    : self_(Peer{bootstrap.rank()}) {
  const Whereabouts where(bootstrap);
  host_of_ = where.host_of;
  int hosts = 0;
  for (int rank = 0; rank < bootstrap.size(); ++rank) hosts += host_of_[rank] == rank ? 1 : 0;

  // Both start collectively, so these conditions are the same on all ranks.
  const bool wants_shm = settings.transport == TransportChoice::automatic;
  if (wants_shm && hosts < bootstrap.size()) {
    shm_ = std::make_unique<ShmTransport>(bootstrap, where.members, job, settings.single_copy);
    local_ = add(*shm_, settings.eager_limit);
  }
  if (hosts > 1 || (!wants_shm && bootstrap.size() > 1)) {
    fabric_ = std::make_unique<FabricTransport>(bootstrap, with_one_interface(settings, where.member),
                                                where.stack_of, job);
    remote_ = add(*fabric_, settings.eager_limit);
  }
}

Network::Network(Peer self, int ranks, Transport& transport) : self_(self), host_of_(ranks) {
  std::iota(host_of_.begin(), host_of_.end(), 0);
  remote_ = add(transport, std::nullopt);
}

Network::~Network() = default;

Route Network::add(Transport& transport, std::optional<std::uint64_t> eager_limit) {
  transports_.push_back(&transport);
  Route route{transport.abilities(), &transport};
  route.eager_limit = eager_limit.value_or(route.eager_limit);
  return route;
}

std::string Network::description() const {
  if (!fabric_) return shm_ ? "shm" : "none";
  return fmt::format("{}{} on {}", shm_ ? "shm and " : "", fabric_->chosen().provider,
                     fabric_->chosen().interface);
}

// Shared memory is not checked against overcommit, and would call the out-of-memory killer instead of
// failing.
std::size_t allocation_size(std::size_t bytes) {
  if (bytes / page_size() >= static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES))) {
    fail(SIDELANE_NO_MEMORY, "bytes is {}, more than this host's memory", bytes);
  }
  return round_up(std::max<std::size_t>(bytes, 1), page_size());
}

SharedMemory Network::allocate(std::size_t bytes) {
  bytes = allocation_size(bytes);
  SharedMemory memory = shm_ ? shm_->allocate(bytes) : in_a_file_of_its_own(bytes);
  if (fabric_) fabric_->registrar().keep(memory.mapping.span());
  return memory;
}

void Network::forget(const Mapping& memory) {
  if (shm_) shm_->forget(memory);
  if (fabric_) fabric_->registrar().forget(memory.data());
}

void Network::sever() {
  for (Transport* transport : std::exchange(transports_, {})) transport->sever();
}

}  // namespace sidelane::core
