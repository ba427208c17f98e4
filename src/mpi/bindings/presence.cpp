// Each rank publishes a name, and looks for those of its neighbours in a tree. The verdict goes up and down
// the tree between the ranks that have found each other.
#include "mpi/bindings/presence.hpp"

#include <bit>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/backoff.hpp"
#include "base/launcher.hpp"
#include "mpi/abi/errors_returned.hpp"

namespace sidelane::mpi {
namespace {

using namespace std::chrono_literals;

constexpr int children_per_rank = 8;
constexpr int most_ranks_for_name_service = 4096;  // one process of the launcher answers them all
constexpr auto time_to_publish = 10s;              // ranks leave the library's MPI_Init together
constexpr auto time_before_alarm = 25s;
// What is left to do takes a healthy job milliseconds, and a large one seconds to make its connections.
constexpr auto time_before_end = 40s;
constexpr auto more_time_per_rank = 50ms;
constexpr int nobody_absent = -1;

constexpr const char* no_port = "present";

// Jobs may share a name server.
std::string service_name(int rank) {
  const char* job = std::getenv("PMIX_NAMESPACE");
  return fmt::format("sidelane-{:x}-{}", std::hash<std::string_view>()(job != nullptr ? job : ""), rank);
}

bool is_published(int rank) {
  std::array<char, MPI_MAX_PORT_NAME> port{};
  return LIBRARY(MPI_Lookup_name)(service_name(rank).c_str(), MPI_INFO_NULL, port.data()) == MPI_SUCCESS;
}

bool is_published_by(int rank, core::Clock::time_point deadline) {
  for (core::Backoff backoff; !is_published(rank); backoff.pause(core::backoff::asking_a_server)) {
    if (core::Clock::now() > deadline) return false;
  }
  return true;
}

// It is the first message between the two ranks, so it cannot be confused with the program's.
void send_verdict(int absent, int rank) { LIBRARY(MPI_Send)(&absent, 1, MPI_INT, rank, 0, MPI_COMM_WORLD); }

int receive_verdict(int rank) {
  int absent = nobody_absent;
  LIBRARY(MPI_Recv)(&absent, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return absent;
}

int agree_on_absence(int rank, int size) {
  const core::Clock::time_point deadline = core::Clock::now() + time_to_publish;
  const int parent = (rank - 1) / children_per_rank;
  const bool has_parent = rank > 0 && is_published_by(parent, deadline);
  int absent = rank == 0 || has_parent ? nobody_absent : parent;
  std::vector<int> children;
  for (int child = rank * children_per_rank + 1; child < size && child <= (rank + 1) * children_per_rank;
       ++child) {
    if (is_published_by(child, deadline)) {
      children.push_back(child);
    } else {
      absent = child;
    }
  }
  for (const int child : children) absent = std::max(absent, receive_verdict(child));
  if (has_parent) {
    send_verdict(absent, parent);
    absent = receive_verdict(parent);
  }
  for (const int child : children) send_verdict(absent, child);
  return absent;
}

std::pair<int, int> world_rank_and_size() {
  std::pair place(0, 0);
  LIBRARY(MPI_Comm_rank)(MPI_COMM_WORLD, &place.first);
  LIBRARY(MPI_Comm_size)(MPI_COMM_WORLD, &place.second);
  return place;
}

}  // namespace

Presence check_presence() {
  const auto [rank, size] = world_rank_and_size();
  MPI_Comm parent{};
  LIBRARY(MPI_Comm_get_parent)(&parent);
  // Spawned jobs share their parent's name server, and not every library tells them apart.
  if (size == 1 || size > most_ranks_for_name_service || parent != MPI_COMM_NULL) return {};
  // Under Slurm's srun, MPICH finds no absent rank, and Open MPI prints a notice on every rank that asks.
  if (!core::is_started_by_open_mpi() && !core::is_started_by_hydra()) return {};

  const ErrorsReturned errors_returned;
  const std::string name = service_name(rank);
  if (LIBRARY(MPI_Publish_name)(name.c_str(), MPI_INFO_NULL, no_port) != MPI_SUCCESS || !is_published(rank))
    return {};
  const int absent = agree_on_absence(rank, size);
  if (absent == nobody_absent) {
    LIBRARY(MPI_Unpublish_name)(name.c_str(), MPI_INFO_NULL, no_port);
    return {.is_known = true};
  }
  // The names stay, so that the lowest rank that has Sidelane can tell that it is.
  bool is_lowest = rank == 0 || !is_published((rank - 1) / children_per_rank);
  for (int lower = rank - 1; is_lowest && lower >= 0; --lower) is_lowest = !is_published(lower);
  return {true, absent, is_lowest};
}

StartUpAlarm::StartUpAlarm(bool ends_job) {
  const auto [rank, size] = world_rank_and_size();
  if (size == 1) return;
  // Any rank may be the absent one, but a large job must not print a line for each.
  const bool speaks = std::has_single_bit(static_cast<unsigned>(rank) + 1) || rank == size - 1;
  const auto limit = time_before_end + size * more_time_per_rank + (speaks ? 0s : 10s);
  thread_ = std::jthread([=, rank = rank](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    // Second by second, so that the time for which a job is suspended does not count.
    for (auto waited = 1s; !never.wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); }); ++waited) {
      const bool ends = ends_job && waited >= limit;
      if (!ends && (!speaks || waited != time_before_alarm)) continue;
      core::say(fmt::format(
          "{}rank {} has waited in MPI_Init for {} s; some rank probably runs without Sidelane. {}",
          ends ? "ending the job, as " : "", rank, waited.count(), advice_on_absence));
      if (ends) LIBRARY(MPI_Abort)(MPI_COMM_WORLD, EXIT_FAILURE);
    }
  });
}

}  // namespace sidelane::mpi
