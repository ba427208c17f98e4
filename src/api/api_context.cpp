// The C API: errors, contexts, memory and teams.
#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "api/handles.hpp"
#include "api/last_error.hpp"

namespace sidelane::core {
namespace {

class Allocations {
 public:
  // Never destroyed: a program may free its buffers in its own static destructors.
  static Allocations& get() {
    static auto* const instance = new Allocations();
    return *instance;
  }

  void* allocate(const std::shared_ptr<SharedContext>& context, std::size_t bytes) {
    Mapping memory = context->engine().allocate(bytes);
    void* start = memory.data();
    const std::lock_guard lock(mutex_);
    entries_.emplace(start, Entry{context, std::move(memory)});
    return start;
  }

  void free(void* start) {
    std::unique_lock lock(mutex_);
    const auto node = entries_.extract(start);
    lock.unlock();
    if (!node) return;
    const Entry& entry = node.mapped();
    if (const auto context = entry.context.lock()) context->engine().forget(entry.memory);
    madvise(start, entry.memory.size(), MADV_REMOVE);  // shared pages outlive their mappings
  }

 private:
  struct Entry {
    std::weak_ptr<SharedContext> context;
    Mapping memory;
  };

  std::mutex mutex_;
  std::map<void*, Entry> entries_;
};

std::vector<int> checked_ranks(const int* ranks, int count, const Team& team, std::string_view name) {
  if (count < 0 || (count > 0 && ranks == nullptr)) reject("{} is null or has a negative count", name);
  for (int i = 0; i < count; ++i) {
    if (ranks[i] < 0 || ranks[i] >= team.size())
      reject("{}[{}] is {}, but the team's ranks are 0 to {}", name, i, ranks[i], team.size() - 1);
  }
  return {ranks, ranks + count};
}

// `ranks` are the parent's, and include this one.
sidelane_team* new_team(sidelane_team& parent, Sequence sequence, const std::vector<int>& ranks) {
  const Team& team = parent.team;
  std::vector<Peer> peers(ranks.size());
  std::transform(ranks.begin(), ranks.end(), peers.begin(), [&](int rank) { return team.peer(rank); });
  const auto rank = static_cast<int>(std::find(ranks.begin(), ranks.end(), team.rank()) - ranks.begin());
  return new sidelane_team{parent.context, parent.context->make_team(sequence, peers, rank)};
}

sidelane_team* create_team(sidelane_team& parent, const std::vector<int>& ranks, std::string_view name) {
  std::vector<bool> is_listed(parent.team.size());
  std::uint64_t hash = hash_pair(hash_text("team"), hash_text(name));
  for (const int rank : ranks) {
    if (is_listed[rank]) reject("ranks lists rank {} twice", rank);
    is_listed[rank] = true;
    hash = hash_pair(hash, rank);
  }
  if (!is_listed[parent.team.rank()]) reject("ranks does not list this rank, {}", parent.team.rank());
  const std::lock_guard lock(parent.context->mutex);
  Sequence& teams_alike = *parent.sequence_for(parent.team.sequence().derive(hash).series());
  sidelane_team* team = new_team(parent, teams_alike.branch(), ranks);
  team->team.rename(std::string(name));
  return team;
}

sidelane_team* split(sidelane_team& parent, int color, int key) {
  using Choice = std::array<std::int32_t, 2>;
  Team& team = parent.team;
  const Choice mine{color, key};
  std::vector<Choice> all(team.size());
  sidelane_call call{};
  call.collective = SIDELANE_ALLGATHER;
  call.send = {&mine, 2, SIDELANE_INT32, nullptr, 0};
  call.receive = {all.data(), 2 * std::ssize(all), SIDELANE_INT32, nullptr, 0};
  if (const sidelane_status status = sidelane_run(&parent, &call); status != SIDELANE_OK)
    throw Error(status, last_error.data());
  const Sequence sequence = team.sequence().branch(static_cast<std::uint64_t>(color));
  if (color < 0) return nullptr;

  std::vector<int> ranks;
  for (int rank = 0; rank < team.size(); ++rank) {
    if (all[rank][0] == color) ranks.push_back(rank);
  }
  std::stable_sort(ranks.begin(), ranks.end(), [&](int a, int b) { return all[a][1] < all[b][1]; });
  return new_team(parent, sequence, ranks);
}

}  // namespace

sidelane_status guarded(FunctionRef<sidelane_status()> body) noexcept {
  try {
    return body();
  } catch (const std::exception&) {
    const Error error = current_error();
    set_last_error(error.what());
    return error.status();
  }
}

}  // namespace sidelane::core

using namespace sidelane::core;

const char* sidelane_last_error() { return last_error.data(); }

sidelane_status sidelane_context_create(int rank, int size, sidelane_allgather allgather, void* user,
                                        sidelane_context** context) {
  return sidelane_context_create_with(rank, size, allgather, user, nullptr, 0, context);
}

sidelane_status sidelane_context_create_with(int rank, int size, sidelane_allgather allgather, void* user,
                                             const char* const* settings, size_t setting_count,
                                             sidelane_context** context) {
  return guarded([&] {
    required(context, "context") = nullptr;
    constexpr int most_ranks = 1 << 23;  // what an Envelope can name
    if (size < 1 || size > most_ranks) reject("size is {}, but must be 1 to {}", size, most_ranks);
    if (rank < 0 || rank >= size) reject("rank is {}, but size is {}", rank, size);
    if (allgather == nullptr) reject("allgather is null");
    if (settings == nullptr && setting_count > 0)
      reject("settings is null, but setting_count is {}", setting_count);
    const Bootstrap bootstrap(rank, size, [&](const void* mine, void* all, std::size_t bytes) {
      if (const int result = allgather(mine, all, bytes, user); result != 0)
        fail(SIDELANE_UNAVAILABLE, "allgather returned {}", result);
    });
    const auto shared =
        std::make_shared<SharedContext>(bootstrap, agree_on_settings(bootstrap, {settings, setting_count}));
    *context = new sidelane_context{{shared, shared->world()}};
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_context_set_interrupt(sidelane_context* context, sidelane_interrupt interrupt,
                                               void* user) {
  return guarded([&] {
    required(context, "context").world.context->interrupt = {interrupt, user};
    return SIDELANE_OK;
  });
}

void sidelane_context_free(sidelane_context* context) {
  if (context == nullptr) return;
  context->world.context->close();
  context->world.context->callbacks.close();
  delete context;
}

sidelane_team* sidelane_context_world(sidelane_context* context) {
  return context == nullptr ? nullptr : &context->world;
}

sidelane_status sidelane_memory_allocate(sidelane_context* context, size_t bytes, void** memory) {
  return guarded([&] {
    required(memory, "memory") = nullptr;
    *memory = Allocations::get().allocate(required(context, "context").world.context, bytes);
    return SIDELANE_OK;
  });
}

void sidelane_memory_free(void* memory) { Allocations::get().free(memory); }

int sidelane_team_rank(const sidelane_team* team) { return team == nullptr ? -1 : team->team.rank(); }
int sidelane_team_size(const sidelane_team* team) { return team == nullptr ? 0 : team->team.size(); }

sidelane_status sidelane_team_split(sidelane_team* team, int color, int key, sidelane_team** part) {
  return guarded([&] {
    required(part, "part") = nullptr;
    *part = split(required(team, "team"), color, key);
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_team_create(sidelane_team* parent, const int* ranks, int count, const char* name,
                                     sidelane_team** team) {
  return guarded([&] {
    required(team, "team") = nullptr;
    const std::vector<int> members = checked_ranks(ranks, count, required(parent, "parent").team, "ranks");
    *team = create_team(*parent, members, name == nullptr ? "" : name);
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_team_set_timeout(sidelane_team* team, int64_t timeout_ns) {
  return guarded([&] {
    check_timeout(timeout_ns);
    required(team, "team").timeout_ns = timeout_ns;
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_team_with_neighbors(sidelane_team* team, const int* sources, int source_count,
                                             const int* destinations, int destination_count,
                                             sidelane_team** graph) {
  return guarded([&] {
    required(graph, "graph") = nullptr;
    Team& parent = required(team, "team").team;
    Neighbors neighbors{checked_ranks(sources, source_count, parent, "sources"),
                        checked_ranks(destinations, destination_count, parent, "destinations")};
    *graph = new sidelane_team{team->context, Team(parent.sequence().branch(), parent, std::move(neighbors))};
    return SIDELANE_OK;
  });
}

void sidelane_team_free(sidelane_team* team) { delete team; }
