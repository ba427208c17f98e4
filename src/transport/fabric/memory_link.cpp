#include "transport/fabric/memory_link.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <cstring>

#include "base/error.hpp"
#include "bootstrap/host_map.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t bounce_bytes = 256 * KiB;

enum End { engine_end, rank_end };

std::size_t choose(End end, const Discovery& own, const LinkOffer& other) {
  std::array<std::vector<Candidate>, 2> both;
  both[end] = own.candidates;
  both[1 - end] = parse_candidates(other.candidates);
  const std::array hosts{0, other.stack == network_stack_id() ? 0 : 1};
  return choose_candidate(both, hosts, end);
}

}  // namespace

LinkOffer LinkOffer::of(const Discovery& found) { return {serialize(found.candidates), network_stack_id()}; }

LinkEnd::LinkEnd(Discovery& found, std::size_t choice)
    : chosen_(found.candidates.at(choice)),
      domain_(std::move(found.infos[choice])),
      registrar_(domain_.get(), *domain_.info().domain_attr) {
  // These signal their descriptor only inside fi_wait.
  if (chosen_.provider.starts_with("psm")) domain_.ignore_wait_descriptor();
}

RankEnd::RankEnd(Discovery& found, const LinkOffer& engine)
    : LinkEnd(found, choose(rank_end, found, engine)), endpoint_(domain_.open_endpoint()) {}

bool RankEnd::expose(std::span<const std::byte> memory, std::uint64_t access, Registration& result) {
  return registrar_.add(memory, access, endpoint_.get(), result) == 0;
}

void RankEnd::serve() {
  fi_cq_data_entry none{};
  if (fi_cq_read(domain_.completions(), &none, 1) == -FI_EAVAIL) std::ignore = domain_.take_failure();
}

EngineEnd::EngineEnd(Discovery& found, const LinkOffer& rank)
    : LinkEnd(found, choose(engine_end, found, rank)),
      bounce_(bounce_bytes),
      counter_(domain_.open_counter()) {
  registrar_.keep(bounce_.span());
  try {
    endpoint_ = domain_.open_endpoint(counter_.get());
  } catch (const Error&) {
    counter_.reset();
    endpoint_ = domain_.open_endpoint();
  }
}

// Providers accept counters that then miss transfers, so ours must first count a read and a write.
std::uint64_t EngineEnd::connect(const std::string& address, const RemoteMemory& probe, Pause pause) {
  std::string padded = address;  // the provider reads as many bytes as its addresses have
  padded.resize(domain_.address_of(endpoint_.get()).size() + 1);
  rank_ = domain_.resolve(padded);
  if (rank_ == FI_ADDR_NOTAVAIL)
    fail(SIDELANE_UNAVAILABLE, "{} refuses the rank's address", chosen_.provider);
  std::uint64_t value = 0;
  read(probe, std::as_writable_bytes(std::span(&value, 1)), pause);
  write(probe, std::as_bytes(std::span(&value, 1)), pause);
  counter_works_ = counter_ && fi_cntr_read(counter_.get()) == transfers_;
  return value;
}

void EngineEnd::read(const RemoteMemory& from, std::span<std::byte> into, Pause pause) {
  const bool bounces = !registrar_.is_ready(into);
  const std::size_t most = bounces ? bounce_bytes : domain_.info().ep_attr->max_msg_size;
  for (std::size_t at = 0; at < into.size();) {
    const std::span part = into.subspan(at, std::min(most, into.size() - at));
    transfer(Direction::read, from.advanced(at), bounces ? bounce_.span().first(part.size()) : part, pause);
    if (bounces) std::memcpy(part.data(), bounce_.data(), part.size());
    at += part.size();
  }
}

void EngineEnd::write(const RemoteMemory& to, std::span<const std::byte> from, Pause pause) {
  const bool bounces = !registrar_.is_ready(from);
  const std::size_t most = bounces ? bounce_bytes : domain_.info().ep_attr->max_msg_size;
  for (std::size_t at = 0; at < from.size();) {
    const std::span part(const_cast<std::byte*>(from.data()) + at, std::min(most, from.size() - at));
    if (bounces) std::memcpy(bounce_.data(), part.data(), part.size());
    transfer(Direction::write, to.advanced(at), bounces ? bounce_.span().first(part.size()) : part, pause);
    at += part.size();
  }
}

void EngineEnd::transfer(Direction direction, const RemoteMemory& remote, std::span<std::byte> local,
                         Pause pause) {
  Registration registration;
  check_fabric(registrar_.add(local, FI_READ | FI_WRITE, endpoint_.get(), registration),
               "registering the engine's memory (see its ulimit -l)");
  const std::optional<std::uint64_t> key = registrar_.open_key(remote);
  if (!key) reject("the key to the rank's memory was refused");
  const iovec here{local.data(), local.size()};
  const fi_rma_iov there{remote.address, local.size(), *key};
  const fi_msg_rma message{&here, &registration.descriptor, 1, rank_, &there, 1, &context_, 0};
  const std::uint64_t flags = counter_works_ ? 0 : FI_COMPLETION;
  const auto issue = [&] {
    return direction == Direction::read
               ? fi_readmsg(endpoint_.get(), &message, flags)
               : fi_writemsg(endpoint_.get(), &message, flags | FI_DELIVERY_COMPLETE);
  };

  ssize_t result = 0;
  while ((result = issue()) == -FI_EAGAIN) {  // as while it connects
    has_completed();
    pause({.limit = 200us});
  }
  check_fabric(result, "cannot reach the rank's memory");
  ++transfers_;
  // An RDMA device answers sooner than a sleep would end.
  const Clock::time_point spin_until = Clock::now() + (chosen_.is_rdma() ? 100us : 0us);
  while (!has_completed()) {
    if (Clock::now() < spin_until) continue;
    const Watch watch = prepare_to_sleep(true);
    if (counter_works_ && has_completed()) break;  // preparing makes progress, and sees only the queue
    pause(watch);
  }
  registrar_.close_key(*key);
}

bool EngineEnd::has_completed() {
  if (counter_works_ && fi_cntr_read(counter_.get()) == transfers_) return true;
  fi_cq_data_entry entry{};
  const ssize_t count = fi_cq_read(domain_.completions(), &entry, 1);
  if (count == -FI_EAVAIL) {
    fail(SIDELANE_PEER_FAILED, "cannot reach the rank's memory: {}",
         FabricLibrary::get().strerror(domain_.take_failure().err));
  }
  return counter_works_ ? fi_cntr_read(counter_.get()) == transfers_ : count == 1;
}

}  // namespace sidelane::core
