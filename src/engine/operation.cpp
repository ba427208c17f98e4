#include "engine/operation.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {

namespace {

// Made in advance, and never destroyed: a program may make calls while it exits. A copy allocates nothing.
const Error& engine_out_of_memory = *new Error(SIDELANE_NO_MEMORY, "the engine has stopped: out of memory");

}  // namespace

Error engine_failure() noexcept try {
  const Error cause = current_error();
  return {cause.status(), fmt::format("the engine has stopped: {}", cause.what())};
} catch (const std::bad_alloc&) {
  return engine_out_of_memory;
}

std::shared_ptr<TeamState> TeamState::of(PeerSpan peers, int rank, const Hosts& job, RouteTables& tables,
                                         Sharing sharing) {
  struct Members {
    PeerSpan peers;
    std::vector<Peer> table;
  };
  const auto members = std::make_shared<Members>(Members{peers.compacted()});
  if (!members->peers.stride()) {
    members->table.reserve(peers.size());
    members->table.assign(peers.begin(), peers.end());
    members->peers = members->table;
  }
  auto team = std::make_shared<TeamState>();
  team->topology = {rank, std::make_shared<const Hosts>(job.subset(members->peers)), std::nullopt};
  team->peers = {members, &members->peers};
  team->routes = tables.of({team->topology.size(), team->topology.hosts->count(), sharing});
  return team;
}

void TeamState::rename(std::string name) {
  const std::lock_guard lock(mutex_);
  name_ = std::move(name);
}

std::string TeamState::name() const {
  if (const std::lock_guard lock(mutex_); !name_.empty()) return printable(name_);
  std::vector<int> ranks;
  for (const Peer peer : *peers) ranks.push_back(static_cast<int>(peer));
  return fmt::format("the communicator of the job's {}", format_ranks(ranks));
}

std::string Descriptor::place() const {
  if (traits(shape.collective).is_message()) {
    return fmt::format("{} rank {} with tag {} on {}, message number {}",
                       shape.collective == message_send ? "to" : "from", shape.root, tag, team->name(),
                       sequence.number + 1);
  }
  return fmt::format("on {}, {} number {}", team->name(), persistent ? "start" : "sequence",
                     sequence.number + 1);
}

void Listener::on_note(const Operation* about, const std::string& text) {
  if (about == nullptr || !about->team) return say(text);
  const std::string_view function =
      about->function != nullptr ? about->function : traits(about->shape.collective).name;
  say(fmt::format("{} {}: {}", function, about->place(), text));
}

}  // namespace sidelane::core
