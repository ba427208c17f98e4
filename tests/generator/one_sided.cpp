// One-sided calls. Under a lock, the target may already be in a collective.
#include <thread>

#include "message.hpp"
#include "steps.hpp"

namespace generator {
namespace {

class Window {
 public:
  Window(const Team& team, const std::vector<int>& values) : rank_(team.rank), count_(values.size()) {
    // MPICH 4.0 misplaces windows whose sizes are not multiples of 16.
    MPI_Win_allocate(static_cast<MPI_Aint>((count_ + 3) / 4 * 16), sizeof(int), MPI_INFO_NULL, team.comm,
                     &memory_, &handle_);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank_, 0, handle_);
    std::copy(values.begin(), values.end(), memory_);
    MPI_Win_unlock(rank_, handle_);
    MPI_Barrier(team.comm);
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() { MPI_Win_free(&handle_); }

  MPI_Win handle() const { return handle_; }
  std::vector<int> contents() const {
    MPI_Win_lock(MPI_LOCK_SHARED, rank_, 0, handle_);
    std::vector<int> values(memory_, memory_ + count_);
    MPI_Win_unlock(rank_, handle_);
    return values;
  }

 private:
  int rank_;
  std::size_t count_;
  int* memory_ = nullptr;
  MPI_Win handle_ = MPI_WIN_NULL;
};

void transfer(const std::string& how, std::vector<int>& values, int target, MPI_Win window) {
  const int count = static_cast<int>(values.size());
  if (how == "put")
    MPI_Put(values.data(), count, MPI_INT, target, 0, count, MPI_INT, window);
  else if (how == "get")
    MPI_Get(values.data(), count, MPI_INT, target, 0, count, MPI_INT, window);
  else if (how == "accumulate")
    MPI_Accumulate(values.data(), count, MPI_INT, target, 0, count, MPI_INT, MPI_BXOR, window);
  else
    fail("there is no way " + how);
}

}  // namespace

void run_window(const Step& step, const Team& team) {
  const std::string how = step.word("how", "put");
  const int target = team.ahead(1);
  std::vector<int> values = message_of(step, team.rank);
  const Window window(team, how == "get" ? values : std::vector<int>(values.size()));
  if (step.word("sync") == "lock") {
    if (team.rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.handle());
    transfer(how, values, target, window.handle());
    MPI_Win_unlock(target, window.handle());
  } else {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window.handle());
    transfer(how, values, target, window.handle());
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle());
  }
  MPI_Barrier(team.comm);
  if (how == "get")
    require_message(values, step, target);
  else
    require_message(window.contents(), step, team.ahead(-1));
}

// Rank 0 reads from the last, which is the busy one.
void run_busy_get(const Step& step, const Team& team) {
  const int last = team.size - 1;
  std::vector<int> values = message_of(step, team.rank);
  const int count = static_cast<int>(values.size());
  const Window window(team, values);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window.handle());
  sum_until_done(team, last, [&] {
    if (team.rank == 0)
      MPI_Rget(values.data(), count, MPI_INT, last, 0, count, MPI_INT, window.handle(), &request);
    return &request;
  });
  MPI_Win_unlock_all(window.handle());
  if (team.rank == 0) require_message(values, step, last);
}

}  // namespace generator
