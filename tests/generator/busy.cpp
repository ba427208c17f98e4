// A rank that is always the last to enter a collective gives the library no other chance to make progress.
#include <thread>

#include "steps.hpp"
#include "verdict.hpp"

namespace generator {

void run_busy(const Step& step, const Team& team) {
  if (team.size > 1) (step.word("how") == "get" ? run_busy_get : run_busy_message)(step, team);
}

void sum_until_done(const Team& team, int busy, const std::function<MPI_Request*()>& start) {
  // The first calls on a communicator may set it up through the library.
  constexpr int first_round = 3;
  MPI_Request* request = nullptr;
  for (int round = 0, open = 1; open != 0; ++round) {
    if (round == 100) fail("the transfer is still open after 100 collectives");
    if (round == first_round) request = start();
    int is_done = round < first_round ? 0 : 1;
    if (team.rank == busy)
      std::this_thread::sleep_for(std::chrono::milliseconds(15));
    else if (request != nullptr)
      MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
    open = 1 - is_done;
    MPI_Allreduce(MPI_IN_PLACE, &open, 1, MPI_INT, MPI_SUM, team.comm);
    renew_time_limit();
  }
}

}  // namespace generator
