#include "mpi/objects/communicators.hpp"

#include <numeric>

#include "base/hash.hpp"

namespace sidelane::mpi {
namespace {

using core::Neighbors;
using Entry = Communicators::Entry;

// The library calls this within the duplicating call, the nonblocking one too, so it is in order with the
// parent's collectives on every rank and needs no message.
int on_duplicate(MPI_Comm comm, int /*key*/, void* /*extra*/, void* value, void* copy, int* copied) try {
  *copied = 0;
  if (!Constructing::take(comm)) return MPI_SUCCESS;
  std::optional<core::Team>& parent = (*static_cast<Entry*>(value))->team;
  std::optional<core::Team> team;
  if (parent) team.emplace(parent->sequence().branch(), *parent, parent->topology().neighbors);
  *static_cast<void**>(copy) = new Entry(std::make_shared<Communicator>(std::move(team)));
  *copied = 1;
  return MPI_SUCCESS;
} catch (const std::bad_alloc&) {
  return MPI_ERR_NO_MEM;
}

Neighbors cartesian_neighbors(MPI_Comm comm) {
  int dimensions = 0;
  LIBRARY(MPI_Cartdim_get)(comm, &dimensions);
  Neighbors neighbors{.cartesian = true};
  for (int dimension = 0; dimension < dimensions; ++dimension) {
    int down = 0;
    int up = 0;
    LIBRARY(MPI_Cart_shift)(comm, dimension, 1, &down, &up);
    for (const int rank : {down, up})
      neighbors.sources.push_back(rank == MPI_PROC_NULL ? Neighbors::nobody : rank);
  }
  neighbors.destinations = neighbors.sources;
  return neighbors;
}

}  // namespace

std::optional<Neighbors> neighbors_of(MPI_Comm comm, int rank) {
  int kind = MPI_UNDEFINED;
  LIBRARY(MPI_Topo_test)(comm, &kind);
  if (kind == MPI_CART) return cartesian_neighbors(comm);
  int in = 0;
  int out = 0;
  if (kind == MPI_GRAPH) {
    LIBRARY(MPI_Graph_neighbors_count)(comm, rank, &in);
    std::vector<int> ranks(in);
    if (in > 0) LIBRARY(MPI_Graph_neighbors)(comm, rank, in, ranks.data());
    return Neighbors{ranks, ranks};
  }
  if (kind != MPI_DIST_GRAPH) return std::nullopt;
  int weighted = 0;
  LIBRARY(MPI_Dist_graph_neighbors_count)(comm, &in, &out, &weighted);
  // One entry more, since libraries refuse a null array even for no neighbours.
  Neighbors neighbors{std::vector<int>(in + 1), std::vector<int>(out + 1)};
  std::vector<int> weights(in + out + 1);
  LIBRARY(MPI_Dist_graph_neighbors)
  (comm, in, neighbors.sources.data(), weights.data(), out, neighbors.destinations.data(), &weights[in]);
  for (std::vector<int>* ranks : {&neighbors.sources, &neighbors.destinations}) {
    ranks->pop_back();
    std::replace(ranks->begin(), ranks->end(), int{MPI_PROC_NULL}, Neighbors::nobody);
  }
  return neighbors;
}

Communicator::~Communicator() {
  if (kept_handler_) LIBRARY(MPI_Errhandler_free)(&*kept_handler_);
}

void Communicator::keep_error_handler(MPI_Comm handle) {
  LIBRARY(MPI_Comm_get_errhandler)(handle, &kept_handler_.emplace());
}

void Communicator::raise(MPI_Comm handle, int error_class) const {
  if (kept_handler_) {
    LIBRARY(MPI_Comm_split)(MPI_COMM_SELF, 0, 0, &handle);
    LIBRARY(MPI_Comm_set_errhandler)(handle, *kept_handler_);
  }
  LIBRARY(MPI_Comm_call_errhandler)(handle, error_class);
  if (kept_handler_) LIBRARY(MPI_Comm_free)(&handle);
}

bool is_intercommunicator(MPI_Comm comm) {
  int is_inter = 0;
  LIBRARY(MPI_Comm_test_inter)(comm, &is_inter);
  return is_inter != 0;
}

int Communicators::on_free(MPI_Comm comm, int /*key*/, void* value, void* /*extra*/) {
  cache.erase(comm);
  const std::unique_ptr<Entry> entry(static_cast<Entry*>(value));
  if (entry->use_count() > 1) (*entry)->keep_error_handler(comm);
  return MPI_SUCCESS;
}

Communicators::Communicators(core::Context& context) : context_(context) {
  check(LIBRARY(MPI_Comm_create_keyval)(on_duplicate, on_free, &key_, nullptr), "create an attribute key");
  LIBRARY(MPI_Comm_group)(MPI_COMM_WORLD, &world_group_);
}

void Communicators::add_predefined() const {
  cache.clear();  // of an earlier runtime
  core::Team& world = context_.world();
  attach(MPI_COMM_SELF,
         context_.make_team(world.sequence().branch(), core::PeerSpan::strided(world.rank(), 1, 1), 0));
  add_whole(MPI_COMM_WORLD);
  rename(MPI_COMM_WORLD, "MPI_COMM_WORLD");
}

void Communicators::add_whole(MPI_Comm comm) const {
  core::Team& world = context_.world();
  attach(comm, core::Team(world.sequence().branch(), world, std::nullopt));
}

void Communicators::rename(MPI_Comm comm, const char* name) const {
  const Entry* entry = find(comm);
  if (entry != nullptr && (*entry)->team) (*entry)->team->rename(name);
}

Communicators::~Communicators() {
  LIBRARY(MPI_Group_free)(&world_group_);
  LIBRARY(MPI_Comm_free_keyval)(&key_);
}

void Communicators::attach(MPI_Comm comm, std::optional<core::Team> team) const {
  auto entry = std::make_unique<Entry>(std::make_shared<Communicator>(std::move(team)));
  check(LIBRARY(MPI_Comm_set_attr)(comm, key_, entry.get()), "mark a communicator");
  cache.insert(comm, entry.release());
}

const Entry* Communicators::look_up(MPI_Comm comm) const {
  if (comm == MPI_COMM_NULL || comm == MPI_Comm{}) return nullptr;
  void* value = nullptr;
  int found = 0;
  LIBRARY(MPI_Comm_get_attr)(comm, key_, &value, &found);
  if (found == 0) return nullptr;
  cache.insert(comm, static_cast<const Entry*>(value));
  return static_cast<const Entry*>(value);
}

std::vector<int> Communicators::world_ranks(MPI_Comm comm, int count) const {
  MPI_Group group{};
  LIBRARY(MPI_Comm_group)(comm, &group);
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<int> translated(count);
  LIBRARY(MPI_Group_translate_ranks)(group, count, ranks.data(), world_group_, translated.data());
  LIBRARY(MPI_Group_free)(&group);
  return translated;
}

void Communicators::add_created(MPI_Comm parent, MPI_Comm created) {
  if (created == MPI_COMM_NULL) return;
  // An unseen parent may be older than MPI_Init, or have been made behind our back on some ranks.
  if (const Entry* known = find(parent); known != nullptr && (*known)->team) {
    add_within_job(created);
  } else if (known != nullptr || is_intercommunicator(parent)) {
    add_created(created);
  }
}

void Communicators::add_created(MPI_Comm created) {
  if (created == MPI_COMM_NULL || is_intercommunicator(created)) return;
  int size = 0;
  LIBRARY(MPI_Comm_size)(created, &size);
  const std::vector<int> ranks = world_ranks(created, size);
  if (std::find(ranks.begin(), ranks.end(), int{MPI_UNDEFINED}) == ranks.end())
    return add_within_job(created);
  attach(created, std::nullopt);  // without a message, since the other job may run without Sidelane
}

// The first two ranks suggest a stride, and each rank checks only itself against it. A regular communicator
// thus takes no list of its ranks. The constructor was collective, so the reduction waits for nobody new.
void Communicators::add_within_job(MPI_Comm created) {
  int rank = 0;
  int size = 0;
  LIBRARY(MPI_Comm_rank)(created, &rank);
  LIBRARY(MPI_Comm_size)(created, &size);
  const int own = context_.world().rank();
  const std::vector<int> first = world_ranks(created, std::min(size, 2));
  const int stride = size > 1 ? first[1] - first[0] : 1;
  const bool is_in_stride = stride > 0 && first[0] + std::int64_t{stride} * rank == own;
  // Rank 0 names the team.
  std::array<std::uint64_t, 2> words{
      rank == 0 ? core::hash_pair(~static_cast<std::uint64_t>(own), teams_named_++) : 0,
      is_in_stride ? 0U : 1U};
  check(LIBRARY(MPI_Allreduce)(MPI_IN_PLACE, words.data(), 2, MPI_UINT64_T, MPI_BOR, created),
        "name a communicator");
  const auto [name, is_irregular] = words;

  std::vector<core::Peer> listed;
  if (is_irregular != 0) {
    for (const int world_rank : world_ranks(created, size)) listed.push_back(core::Peer{world_rank});
  }
  const core::PeerSpan peers = listed.empty() ? core::PeerSpan::strided(first[0], stride, size) : listed;
  const core::Team members = context_.make_team(core::Sequence(), peers, rank);
  attach(created, core::Team(core::Sequence(name), members, neighbors_of(created, rank)));
}

}  // namespace sidelane::mpi
