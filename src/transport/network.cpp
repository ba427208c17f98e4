#include "transport/network.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.hpp"
#include "transport/fabric/discovery.hpp"
#include "transport/fabric/start_up.hpp"
#include "transport/shm/shm_transport.hpp"
#include "transport/threaded_transport.hpp"

namespace sidelane::core {
namespace {

SharedMemory in_a_file_of_its_own(std::size_t bytes) {
  FileDescriptor file = create_memory_file(bytes);
  Mapping mapping(file, 0, bytes);
  return {std::move(mapping), std::move(file)};
}

}  // namespace

std::size_t Network::shared_bytes(const Settings& settings, const HostMap& where) {
  const bool is_any_host_shared = where.hosts.count() < where.hosts.ranks();
  return settings.transport == TransportChoice::automatic && is_any_host_shared
             ? ShmTransport::bytes_for(where)
             : 0;
}

Network::Network(const Bootstrap& bootstrap, const Settings& settings, const HostMap& where,
                 std::uint64_t job, int workers, std::shared_ptr<SharedFile> file)
    : self_(Peer{bootstrap.rank()}), hosts_(where.hosts) {
  // Both start collectively, so these conditions are the same on all ranks.
  if (const std::size_t bytes = shared_bytes(settings, where); bytes > 0) {
    file_ = file ? std::move(file) : std::make_shared<SharedFile>(bootstrap, where, bytes);
    shm_ = std::make_unique<ShmTransport>(file_, where, job, settings.single_copy);
    local_ = add(*shm_, settings.eager_limit);
  }
  if (hosts_.count() == 1 && (shm_ || size() == 1)) return;

  fabrics_ = start_fabric(bootstrap, with_one_interface(settings, where.member), where.stacks, job, workers);
  workers = static_cast<int>(fabrics_.size());
  for (const auto& fabric : fabrics_) {
    try {
      fabric->addresses().share([&](auto table) { return keep_once(table); });
    } catch (const Error&) {
      // This rank keeps a copy of its own.
    }
    if (workers > 1) threaded_.push_back(std::make_unique<ThreadedTransport>(*fabric, size()));
    remote_.push_back(add(workers > 1 ? *threaded_.back() : *fabric, settings.eager_limit));
  }
}

Network::Network(Peer self, Hosts hosts, Transport& remote, Transport* local)
    : self_(self), hosts_(std::move(hosts)) {
  if (local != nullptr) local_ = add(*local, std::nullopt);
  remote_.push_back(add(remote, std::nullopt));
}

Network::~Network() = default;

Mapping Network::keep_once(std::span<const std::byte> table) {
  if (file_) return file_->keep_once(table);
  Mapping copy(table.size());
  std::copy(table.begin(), table.end(), copy.data());
  return copy;
}

PeerRoute Network::add(Transport& transport, std::optional<std::uint64_t> eager_limit) {
  transports_.push_back(&transport);
  PeerRoute route{transport.abilities(), &transport};
  route.eager_limit = eager_limit.value_or(route.eager_limit);
  return route;
}

const fi_info* Network::device() const { return fabrics_.empty() ? nullptr : &fabrics_[0]->domain().info(); }

bool Network::is_over_tcp() const { return !fabrics_.empty() && !fabrics_[0]->chosen().is_rdma(); }

bool Network::is_within_machine() const { return !fabrics_.empty() && fabrics_[0]->is_within_machine(); }

std::string Network::description() const {
  if (fabrics_.empty()) return shm_ ? "shm" : "none";
  std::string text = (shm_ ? "shm and " : "") + fabrics_[0]->description();
  if (threaded_.empty()) return text;
  return fmt::format(
      "{} by {} workers, {}", text, threaded_.size(),
      fabrics_[0]->domain().is_scalable() ? "on a scalable endpoint" : "with an endpoint each");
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
  for (const auto& fabric : fabrics_) fabric->registrar().keep(memory.mapping.span());
  return memory;
}

std::shared_ptr<SharedBuffers> Network::shared_buffers() const { return shm_ ? shm_->buffers() : nullptr; }

void Network::forget(const Mapping& memory) {
  if (shm_) shm_->forget(memory);
  for (const auto& fabric : fabrics_) fabric->registrar().forget(memory.data());
}

void Network::disconnect() {
  for (Transport* transport : std::exchange(transports_, {})) transport->disconnect();
}

}  // namespace sidelane::core
