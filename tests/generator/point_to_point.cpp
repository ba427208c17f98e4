// Messages of the program's own, between and during its collectives.
#include <optional>

#include "message.hpp"
#include "steps.hpp"

namespace generator {
namespace {

// A nonblocking send, in the step's mode.
class Send {
 public:
  Send(const Step& step, const Team& team, int target) : values_(message_of(step, team.rank)) {
    const std::string how = step.word("how", "issend");
    const int count = static_cast<int>(values_.size());
    if (how == "bsend") {
      attached_.resize(count * sizeof(int) + MPI_BSEND_OVERHEAD);
      MPI_Buffer_attach(attached_.data(), static_cast<int>(attached_.size()));
      MPI_Bsend(values_.data(), count, MPI_INT, target, 0, team.comm);
    } else {
      (how == "isend" ? MPI_Isend : MPI_Issend)(values_.data(), count, MPI_INT, target, 0, team.comm,
                                                &request_);
    }
  }
  Send(const Send&) = delete;
  Send& operator=(const Send&) = delete;
  ~Send() {
    MPI_Wait(&request_, MPI_STATUS_IGNORE);
    void* address = nullptr;
    int size = 0;
    if (!attached_.empty()) MPI_Buffer_detach(&address, &size);
  }
  MPI_Request& request() { return request_; }

 private:
  std::vector<int> values_;
  std::vector<char> attached_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace

void run_ring(const Step& step, const Team& team) {
  std::vector<int> values = message_of(step, -1);
  const Send send(step, team, team.ahead(1));
  const int source = step.has("wildcard") ? MPI_ANY_SOURCE : team.ahead(-1);
  MPI_Recv(values.data(), static_cast<int>(values.size()), MPI_INT, source, 0, team.comm, MPI_STATUS_IGNORE);
  require_message(values, step, team.ahead(-1));
}

// Rank 0 sends to the last. A buffered send has no request to test, so there the sender is the busy one.
void run_busy_message(const Step& step, const Team& team) {
  const int last = team.size - 1;
  std::vector<int> values = message_of(step, -1);
  MPI_Request receive = MPI_REQUEST_NULL;
  if (team.rank == last)
    MPI_Irecv(values.data(), static_cast<int>(values.size()), MPI_INT, 0, 0, team.comm, &receive);
  std::optional<Send> send;
  sum_until_done(team, step.word("how") == "bsend" ? 0 : last, [&] {
    if (team.rank != 0) return &receive;
    return &send.emplace(step, team, last).request();
  });
  MPI_Wait(&receive, MPI_STATUS_IGNORE);
  if (team.rank == last) require_message(values, step, 0);
}

}  // namespace generator
