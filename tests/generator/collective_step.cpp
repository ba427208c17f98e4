// The circumstances of a collective: repeats, copies of the communicator, threads, late ranks and lax habits.
#include <pthread.h>

#include <cfenv>
#include <functional>
#include <optional>
#include <thread>

#include "steps.hpp"
#include "verdict.hpp"

namespace generator {
namespace {

class RoundingMode {
 public:
  explicit RoundingMode(const std::string& name) {
    if (!name.empty()) mode_ = name == "up" ? FE_UPWARD : FE_DOWNWARD;
    std::fesetround(mode_);
  }
  RoundingMode(const RoundingMode&) = delete;
  RoundingMode& operator=(const RoundingMode&) = delete;
  ~RoundingMode() {
    if (std::fegetround() != mode_) fail("the rounding mode has changed");
    std::fesetround(FE_TONEAREST);
  }

 private:
  int mode_ = FE_TONEAREST;
};

// One rank waits in MPI_Recv for a message that another sends only after its calls. The one ahead is the root
// where data leaves the root, and otherwise the rank before it, which is a leaf of the usual trees.
class Lead {
 public:
  Lead(const Step& step, const Team& team) : team_(team) {
    if (!step.has("ahead") || team.size == 1) return;
    ahead_ = team.named(step, "root");
    behind_ = (ahead_ + team.size - 1) % team.size;
    if (step.name() != "bcast" && !step.name().starts_with("scatter")) std::swap(ahead_, behind_);
    if (team.rank == behind_) MPI_Recv(nullptr, 0, MPI_INT, ahead_, tag, team.comm, MPI_STATUS_IGNORE);
  }
  Lead(const Lead&) = delete;
  Lead& operator=(const Lead&) = delete;
  ~Lead() {
    if (team_.rank == ahead_) MPI_Send(nullptr, 0, MPI_INT, behind_, tag, team_.comm);
  }

 private:
  static constexpr int tag = 1;
  Team team_;
  int ahead_ = -1;
  int behind_ = -1;
};

// Makes a step's calls, on one communicator after another.
class Series {
 public:
  Series(const Step& step, uint64_t salt)
      : step_(step),
        salt_(salt),
        is_persistent_(form_of(step) == "persistent"),
        repeats_data_(is_reduction(step.name()) && Element::named(step.word("type", "int")).is_floating) {}

  void run(const Team& team) {
    if (step_.has("absent") && team.rank == team.named(step_, "absent")) return;
    const RoundingMode mode(step_.word("round"));
    calls_.resize(step_.number("together", 1));
    requests_.assign(calls_.size(), MPI_REQUEST_NULL);
    first_results_.resize(calls_.size());
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      calls_[i] = is_reduction(step_.name()) ? make_reduction(step_, team) : make_movement(step_, team);
      if (is_persistent_) requests_[i] = issue(step_, calls_[i]->arguments(), team.comm);
    }
    {
      const Lead lead(step_, team);
      for (int round = step_.number("repeat", 1); round > 0; --round) {
        start(team);
        if (step_.has("beside")) run_ring(step_, team);
        finish();
        check();
        renew_time_limit();
      }
    }
    if (is_persistent_)
      for (MPI_Request& request : requests_) MPI_Request_free(&request);
    calls_.clear();
  }

 private:
  void start(const Team& team) {
    if (!repeats_data_) ++salt_;
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      calls_[i]->fill(mix(salt_, i));
      if (is_persistent_)
        MPI_Start(&requests_[i]);
      else
        requests_[i] = issue(step_, calls_[i]->arguments(), team.comm);
    }
  }

  void finish() {
    if (form_of(step_) == "blocking") return;
    if (!step_.has("poll")) {
      MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
      return;
    }
    for (auto request = requests_.rbegin(); request != requests_.rend(); ++request) {
      for (int is_done = 0; is_done == 0; std::this_thread::yield())
        MPI_Test(&*request, &is_done, MPI_STATUS_IGNORE);
    }
  }

  void check() {
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      const uint64_t result = calls_[i]->check();
      add_result(result);
      if (repeats_data_ && first_results_[i].value_or(result) != result)
        fail("the same operands gave other bits than the first time");
      first_results_[i] = result;
    }
  }

  const Step& step_;
  uint64_t salt_;
  bool is_persistent_;
  bool repeats_data_;  // so that the bits can be compared
  std::vector<std::unique_ptr<Call>> calls_;
  std::vector<MPI_Request> requests_;
  std::vector<std::optional<uint64_t>> first_results_;
};

// Runs it in a new thread, and once more in a destructor of that thread's data.
void run_until_thread_exit(std::function<void()> work) {
  pthread_key_t key{};
  pthread_key_create(&key, [](void* again) { (*static_cast<std::function<void()>*>(again))(); });
  std::thread([&] {
    work();
    pthread_setspecific(key, &work);
  }).join();
  pthread_key_delete(key);
}

std::vector<Team> copies_of(const Team& team, int count, Communicators& communicators) {
  std::vector<Team> copies;
  for (int copy = 0; copy < count; ++copy) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(team.comm, &comm);
    communicators.retire(comm);
    copies.emplace_back(comm);
    renew_time_limit();
  }
  return copies;
}

// Threads get a copy of the communicator each, except that they share MPI_COMM_SELF.
void run_in_threads(const Step& step, const Team& team, Communicators& communicators) {
  const int count = step.number("threads");
  const std::vector<Team> teams =
      team.comm == MPI_COMM_SELF ? std::vector(count, team) : copies_of(team, count, communicators);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i)
    threads.emplace_back([&, i] { Series(step, mix(step.position(), i)).run(teams[i]); });
}

Team with_neighbours(const Team& team, Communicators& communicators) {
  const std::vector<int> sources = neighbours(team, -1);
  const std::vector<int> targets = neighbours(team, 1);
  const int degree = static_cast<int>(sources.size());
  const std::vector<int> weights(degree, 1);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(team.comm, degree, sources.data(), weights.data(), degree, targets.data(),
                                 weights.data(), MPI_INFO_NULL, 0, &comm);
  communicators.retire(comm);
  return Team(comm);
}

}  // namespace

void run_collective(const Step& step, Communicators& communicators) {
  Team team = communicators.team_for(step);
  if (step.name().starts_with("neighbor")) team = with_neighbours(team, communicators);
  if (step.has("late") && team.rank == team.named(step, "late"))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  if (step.has("threads")) return run_in_threads(step, team, communicators);

  Series series(step, mix(step.position(), -1));
  if (step.word("again") == "at_thread_exit") return run_until_thread_exit([&] { series.run(team); });
  series.run(team);
  for (const Team& copy : copies_of(team, step.number("copies"), communicators)) series.run(copy);
}

}  // namespace generator
