// Random collectives, datatypes, communicators and completion calls, against computed answers.
#include <array>
#include <deque>
#include <functional>

#include "mpi/mpi_case.hpp"
#include "schedule/analysis/scenario.hpp"

namespace sidelane::test {
namespace {

using Mode = MpiCase::Mode;

struct Communicator {
  MPI_Comm handle = MPI_COMM_NULL;
  std::vector<core::Neighbors> neighbors;
};

Communicator grid_communicator(const World& world, std::mt19937_64& shared) {
  const int rows = world.size % 2 == 0 ? 2 : 1;
  const std::array extents{rows, world.size / rows};
  const int periodic = static_cast<int>(shared() % 2);
  Communicator made;
  MPI_Cart_create(MPI_COMM_WORLD, 2, extents.data(), std::array{periodic, periodic}.data(), 0, &made.handle);
  for (int rank = 0; rank < world.size; ++rank)
    made.neighbors.push_back(core::grid_neighbors(rank, extents, periodic != 0));
  return made;
}

Communicator graph_communicator(const World& world, std::mt19937_64& shared) {
  Communicator made{MPI_COMM_NULL, random_graph(world.size, shared())};
  core::Neighbors own = made.neighbors[world.rank];
  const auto in = static_cast<int>(own.sources.size());
  const auto out = static_cast<int>(own.destinations.size());
  own.sources.push_back(0);  // never a null array
  own.destinations.push_back(0);
  const std::vector<int> weights(in + out + 1, 1);
  MPI_Comm graph{};
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, in, own.sources.data(), weights.data(), out,
                                 own.destinations.data(), weights.data(), MPI_INFO_NULL, 0, &graph);
  MPI_Comm_dup(graph, &made.handle);
  MPI_Comm_free(&graph);
  return made;
}

Communicator random_communicator(const World& world, std::mt19937_64& shared) {
  Communicator made;
  MPI_Request request{};
  switch (shared() % 4) {
    case 0: return grid_communicator(world, shared);
    case 1: return graph_communicator(world, shared);
    case 2:
      MPI_Comm_idup(MPI_COMM_WORLD, &made.handle, &request);
      finish(request);
      break;
    default:
      MPI_Comm_split(MPI_COMM_WORLD, world.rank % static_cast<int>(1 + shared() % 2), -world.rank,
                     &made.handle);
  }
  return made;
}

// MPI's ways to complete an array of requests, by waiting or by testing. Each reports a request as soon as
// MPI does.
using Requests = std::vector<MPI_Request>;
using OnDone = std::function<void(int)>;

int size_of(const Requests& requests) { return static_cast<int>(requests.size()); }

void complete_singly(Requests& requests, bool waits, const OnDone& on_done) {
  for (int i = size_of(requests) - 1; i >= 0; --i) {
    if (waits) finish(requests[i]);
    for (int flag = 0; !waits && flag == 0;) MPI_Test(&requests[i], &flag, MPI_STATUS_IGNORE);
    on_done(i);
  }
}

void complete_after_looking(Requests& requests, bool waits, const OnDone& on_done) {
  for (int i = 0; i < size_of(requests); ++i) {
    for (int flag = 0; flag == 0;) MPI_Request_get_status(requests[i], &flag, MPI_STATUS_IGNORE);
    on_done(i);
  }
  complete_singly(requests, waits, on_done);
}

void complete_all(Requests& requests, bool waits, const OnDone& on_done) {
  std::vector<MPI_Status> statuses(requests.size());
  if (waits) MPI_Waitall(size_of(requests), requests.data(), statuses.data());
  for (int flag = 0; !waits && flag == 0;)
    MPI_Testall(size_of(requests), requests.data(), &flag, statuses.data());
  for (int i = 0; i < size_of(requests); ++i) on_done(i);
}

void complete_any(Requests& requests, bool waits, const OnDone& on_done) {
  for (int index = 0, flag = 1; flag == 0 || index != MPI_UNDEFINED;) {
    MPI_Status status{};
    waits ? MPI_Waitany(size_of(requests), requests.data(), &index, &status)
          : MPI_Testany(size_of(requests), requests.data(), &index, &flag, &status);
    if (index != MPI_UNDEFINED) on_done(index);
  }
}

void complete_some(Requests& requests, bool waits, const OnDone& on_done) {
  std::vector<int> indices(requests.size());
  std::vector<MPI_Status> statuses(requests.size());
  for (int found = 0; found != MPI_UNDEFINED;) {
    (waits ? MPI_Waitsome : MPI_Testsome)(size_of(requests), requests.data(), &found, indices.data(),
                                          statuses.data());
    for (int i = 0; i < found; ++i) on_done(indices[i]);
  }
}

constexpr std::array ways{complete_singly, complete_after_looking, complete_all, complete_any, complete_some};

// Some calls in flight at once, among null requests and the library's own.
class Round {
 public:
  Round(const World& world, std::mt19937_64& own) : world_(world), own_(own) {}

  void add(const Communicator& comm, std::mt19937_64& shared) {
    Case model;
    int rank = 0;
    MPI_Comm_rank(comm.handle, &rank);
    MPI_Comm_size(comm.handle, &model.ranks);
    const std::size_t choices = comm.neighbors.empty()
                                    ? static_cast<std::size_t>(core::Collective::exscan) + 1
                                    : core::collective_count;
    model.collective = static_cast<core::Collective>(shared() % choices);
    model.root = static_cast<int>(shared() % model.ranks);
    model.in_place = shared() % 3 == 0;
    model.count = std::array{0, 1, 1, 2, 5, 40, 40, 700, 700, 6000}.at(shared() % 10);
    model.unit = MpiCase::unit;
    model.seed = shared();
    model.neighbors = comm.neighbors;
    const bool tame = world_.arguments[4] != nullptr;
    if (tame && (model.kind().form == core::Form::w || model.kind().on_neighbors())) return;
    const auto mode = static_cast<Mode>(shared() % (tame || !has_persistent_collectives ? 2 : 3));
    MpiCase& made = cases_.emplace_back(model, rank, own_, tame);
    push(made.call(comm.handle, mode), &made);
    if (mode == Mode::persistent) persistent_.push_back(requests_.size() - 1);
    if (mode == Mode::blocking) made.check();
  }

  void run() {
    for (int start = 0; start < 2; ++start) {
      std::shuffle(persistent_.begin(), persistent_.end(), own_);
      std::vector<MPI_Request> to_start;
      for (const std::size_t index : persistent_) {
        owners_[index]->reset();
        to_start.push_back(requests_[index]);
      }
      if (!to_start.empty()) MPI_Startall(static_cast<int>(to_start.size()), to_start.data());
      complete_with_a_message();
    }
    for (const std::size_t index : persistent_) MPI_Request_free(&requests_[index]);
    CHECK(all_equal(requests_, MPI_REQUEST_NULL));
  }

 private:
  void push(MPI_Request request, MpiCase* owner) {
    requests_.push_back(request);
    owners_.push_back(owner);
  }

  void complete_with_a_message() {
    int received = -1;
    const int below = (world_.rank + world_.size - 1) % world_.size;
    for (int i = 0; i < 3; ++i) push(MPI_REQUEST_NULL, nullptr);
    MPI_Irecv(&received, 1, MPI_INT, below, 0, MPI_COMM_WORLD, &requests_[requests_.size() - 3]);
    MPI_Isend(&world_.rank, 1, MPI_INT, (world_.rank + 1) % world_.size, 0, MPI_COMM_WORLD,
              &requests_.back());
    const bool waits = own_() % 2 == 0;
    ways.at(own_() % ways.size())(requests_, waits, [&](int index) {
      if (owners_[index] != nullptr) owners_[index]->check();
    });
    CHECK(received == below);
    for (const MpiCase& done : cases_) done.check();
  }

  const World& world_;
  std::mt19937_64& own_;
  std::deque<MpiCase> cases_;
  std::vector<MPI_Request> requests_;
  std::vector<MpiCase*> owners_;
  std::vector<std::size_t> persistent_;
};

// Arguments: seed, rounds, and "tame" for only the common calls, where some are to pass through.
MPI_TEST(differential) {
  const std::uint64_t seed = std::stoull(world.arguments[2]);
  std::mt19937_64 shared(seed);
  std::mt19937_64 own(seed * 1000 + world.rank + 1);
  std::array<Communicator, 3> comms{Communicator{MPI_COMM_WORLD}, grid_communicator(world, shared),
                                    graph_communicator(world, shared)};
  for (int round = 0; round < std::stoi(world.arguments[3]); ++round) {
    Round calls(world, own);
    for (std::uint64_t left = 1 + shared() % 6; left > 0; --left) calls.add(comms.at(shared() % 3), shared);
    if (round % 10 == 9) {  // while it is in use
      Communicator& replaced = comms.at(1 + shared() % 2);
      if (world.arguments[4] == nullptr) MPI_Comm_free(&replaced.handle);
      replaced = random_communicator(world, shared);
    }
    calls.run();
  }
}

}  // namespace
}  // namespace sidelane::test
