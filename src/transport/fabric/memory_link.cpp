#include "transport/fabric/memory_link.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <cstring>

#include "base/error.hpp"
#include "bootstrap/host_map.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

// So that a stopped rank cannot fill the provider's queue.
constexpr int most_issued_for_a_rank = 16;

Error unreachable(int error) {
  return {SIDELANE_PEER_FAILED,
          fmt::format("cannot reach the rank's memory: {}", FabricLibrary::get().strerror(error))};
}

enum End { engine_end, rank_end };

std::size_t choose_for(End end, const Discovery& own, const LinkOffer& other) {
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
    : LinkEnd(found, choose_for(rank_end, found, engine)), endpoint_(domain_.open_endpoint()) {}

bool RankEnd::expose(std::span<const std::byte> memory, std::uint64_t access, Registration& result) {
  return registrar_.add(memory, access, endpoint_.get(), result) == 0;
}

void RankEnd::serve() {
  fi_cq_data_entry none{};
  if (fi_cq_read(domain_.completions(), &none, 1) == -FI_EAVAIL) std::ignore = domain_.take_failure();
}

std::size_t EngineEnd::choose(const Discovery& found, const LinkOffer& rank) {
  return choose_for(engine_end, found, rank);
}

EngineEnd::EngineEnd(Discovery& found, std::size_t choice)
    : LinkEnd(found, choice), endpoint_(domain_.open_endpoint()) {}

std::shared_ptr<EngineEnd::Rank> EngineEnd::add_rank(const std::string& address) {
  std::string padded = address;  // the provider reads as many bytes as its addresses have
  padded.resize(domain_.address_of(endpoint_.get()).size() + 1);
  auto rank = std::make_shared<Rank>();
  rank->address = domain_.resolve(padded);
  if (rank->address == FI_ADDR_NOTAVAIL)
    fail(SIDELANE_UNAVAILABLE, "{} refuses the rank's address", chosen_.provider);
  return rank;
}

void EngineEnd::start(const std::shared_ptr<Rank>& rank, const Transfer& transfer) {
  rank->waiting.push(transfer);
  if (rank->waiting.size() > 1) return;
  retry_.reset();
  if (!issue_waiting(rank)) backlogged_.push_back(rank);
}

// True once none waits.
bool EngineEnd::issue_waiting(const std::shared_ptr<Rank>& rank) {
  for (; !rank->waiting.empty() && !rank->failure; rank->waiting.pop()) {
    if (rank->issued == most_issued_for_a_rank) return false;
    const ssize_t result = issue(rank, rank->waiting.front());
    if (result == -FI_EAGAIN) {  // as while it connects
      if (!retry_) retry_.emplace();
      return false;
    }
    if (result != 0 && !rank->failure) rank->failure = unreachable(static_cast<int>(-result));
  }
  return true;
}

ssize_t EngineEnd::issue(const std::shared_ptr<Rank>& rank, const Transfer& transfer) {
  Registration registration;
  if (const int error = registrar_.add(transfer.local, FI_READ | FI_WRITE, endpoint_.get(), registration)) {
    rank->failure = {SIDELANE_NO_MEMORY, "cannot register the engine's memory; raise its ulimit -l"};
    return error;
  }
  // The registrar could not keep it, and this one would end before the transfer does.
  if (registration.owned) return -FI_ENOMEM;
  const std::optional<std::uint64_t> key = registrar_.open_key(transfer.remote);
  if (!key) return -FI_EKEYREJECTED;
  if (free_.empty()) free_.push_back(&works_.emplace_back());
  Work& work = *free_.back();
  work = {{}, rank, transfer.token, *key};

  const iovec here{transfer.local.data(), transfer.local.size()};
  const fi_rma_iov there{transfer.remote.address, transfer.local.size(), *key};
  const fi_msg_rma message{&here, &registration.descriptor, 1, rank->address, &there, 1, &work, 0};
  const ssize_t result = transfer.direction == Direction::read
                             ? fi_readmsg(endpoint_.get(), &message, FI_COMPLETION)
                             : fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
  if (result != 0) {
    registrar_.close_key(*key);
    return result;
  }
  free_.pop_back();
  ++rank->issued;
  return 0;
}

void EngineEnd::release(Work& work, int error) {
  registrar_.close_key(work.key);
  free_.push_back(&work);
  const std::shared_ptr<Rank> rank = work.rank.lock();
  if (!rank) return;
  --rank->issued;
  if (error == 0) rank->completed.push_back(work.token);
  if (error != 0 && !rank->failure) rank->failure = unreachable(error);
}

bool EngineEnd::poll() {
  std::array<fi_cq_data_entry, 32> entries;  // NOLINT(*-member-init): filled by the read
  const ssize_t count = fi_cq_read(domain_.completions(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) {
    const fi_cq_err_entry failure = domain_.take_failure();
    if (failure.op_context != nullptr)
      release(*static_cast<Work*>(failure.op_context), failure.err != 0 ? failure.err : FI_EIO);
  }
  for (const fi_cq_data_entry& entry : std::span(entries).first(std::max<ssize_t>(count, 0))) {
    if (entry.op_context != nullptr) release(*static_cast<Work*>(entry.op_context), 0);
  }
  // A call may bring completions that nothing signals, so it counts as an event.
  const std::size_t issued_before = works_.size() - free_.size();
  std::erase_if(backlogged_, [&](const std::weak_ptr<Rank>& entry) {
    const std::shared_ptr<Rank> rank = entry.lock();
    return !rank || issue_waiting(rank);
  });
  if (backlogged_.empty()) retry_.reset();
  return count > 0 || count == -FI_EAVAIL || works_.size() - free_.size() > issued_before;
}

// Nothing signals that a refused call would now be taken.
Waitable::Watch EngineEnd::prepare_to_sleep(bool expecting) {
  Watch watch = domain_.prepare_to_sleep(expecting);
  if (retry_) watch.limit = std::min(watch.limit, retry_->nap(backoff::refused));
  return watch;
}

}  // namespace sidelane::core
