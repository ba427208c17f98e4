#include "mpi/profile/profiler.hpp"

namespace sidelane::mpi {

// Libraries send smaller messages as they are posted, over TCP at least. Within a host the copying takes a
// core. And where GPU memory may be in play, Sidelane keeps its threads away on purpose.
bool Profiler::can_hide(const Transfer& transfer) const {
  if (transfer.bytes < 64 * core::KiB || transfer.kind >= CallKind::one_sided ||
      transfer.has_user_operation || surroundings_.may_use_gpus)
    return false;
  if (surroundings_.has_spare_core) return true;
  const Communicators::Entry* entry =
      surroundings_.communicators != nullptr ? surroundings_.communicators->find(transfer.comm) : nullptr;
  if (entry == nullptr || !(*entry)->team) return surroundings_.has_several_hosts;
  const core::Topology& team = (*entry)->team->topology();
  return transfer.peer < 0 ? team.hosts->count() > 1
                           : team.hosts->of(transfer.peer) != team.hosts->of(team.rank);
}

// Threads that lose one another's update only make this clock run a little more while they are in MPI.
Profiler::Duration Profiler::end_call(Duration time) {
  time_in_mpi_.store(time_in_mpi_.load(std::memory_order_relaxed) + time.count(), std::memory_order_relaxed);
  return time;
}

Profile::Row Profiler::count(const Transfer& transfer, bool is_nonblocking, Duration time) {
  const Profile::Row row{transfer.kind, is_nonblocking, Profile::size_class_of(transfer.bytes)};
  profile_.add(row, Profile::Column::calls, 1U);
  profile_.add(row, Profile::Column::bytes, transfer.bytes);
  profile_.add(row, Profile::Column::mpi_ns, time);
  return row;
}

void Profiler::count_blocking(const Transfer& transfer, Duration time) {
  count(transfer, false, time);
  if (is_collective(transfer.kind) && can_hide(transfer)) profile_.add(Profile::Total::blocking_ns, time);
}

void Profiler::count_completed(std::span<const Flight> flights) {
  using Total = Profile::Total;
  double weights = 0;
  for (const Flight& flight : flights) weights += flight.weight();
  const Duration now = time_outside();
  for (const Flight& flight : flights) {
    const Duration between = std::max(now - flight.posted_at, Duration());
    profile_.add(count(flight.transfer, true, flight.in_mpi), Profile::Column::between_ns, between);
    if (!flight.can_hide || flight.is_polled) continue;
    const auto computed = std::chrono::duration_cast<Duration>(between * (flight.weight() / weights));
    if (flight.transfer.is_offloaded) {
      if (10 * computed < flight.in_mpi) profile_.add(Total::at_once_ns, flight.in_mpi);
    } else if (!flight.is_progressed) {
      const Duration avoidable = std::min(flight.in_mpi, computed);
      profile_.add(Total::unprogressed_ns, avoidable);
      if (is_collective(flight.transfer.kind)) profile_.add(Total::not_offloaded_ns, avoidable);
    }
  }
}

}  // namespace sidelane::mpi
