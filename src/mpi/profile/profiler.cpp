#include "mpi/profile/profiler.hpp"

#include <bit>

namespace sidelane::mpi {
namespace {

using Duration = Profiler::Duration;
using Column = Profile::Column;
using Total = Profile::Total;

// Libraries send smaller messages as they are posted, over TCP at least, so those need no help.
constexpr std::uint64_t least_bytes_that_gain = 64 * core::KiB;
constexpr Duration cost_of_wake_ups = std::chrono::microseconds(100);  // for a request, on a shared core

Duration scaled(Duration time, double factor) { return std::chrono::duration_cast<Duration>(time * factor); }

// The part of the larger buffer that crosses a rank's link, with the best algorithm.
double share_on_link(const core::CollectiveTraits& kind, int ranks) {
  const double others = (ranks - 1.0) / ranks;
  if (kind.pattern == core::Pattern::allreduce) return 2 * others;
  const bool has_own_block =
      std::max(kind.send, kind.receive) >= core::Parts::per_rank && !kind.on_neighbors();
  return has_own_block ? others : 1;
}

bool is_send(const Profiler::Flight& flight) { return flight.transfer.kind == kind_of(core::message_send); }

}  // namespace

Profiler::Cost Profiler::cost_of(const Transfer& transfer) const {
  bool is_far = speeds_.has_several_hosts;
  const Communicators::Entry* entry = is_far && surroundings_.communicators != nullptr
                                          ? surroundings_.communicators->find(transfer.comm)
                                          : nullptr;
  if (entry != nullptr && (*entry)->team) {
    const core::Topology& team = (*entry)->team->topology();
    is_far = transfer.peer < 0 ? team.hosts->count() > 1
                               : team.hosts->of(transfer.peer) != team.hosts->of(team.rank);
  }
  LinkSpeed speed = is_far ? speeds_.between_hosts : speeds_.within_host;
  if (is_collective(transfer.kind)) {
    const int ranks = transfer.ranks;
    speed.latency *= std::bit_width(static_cast<unsigned>(ranks - 1));
    speed.seconds_per_byte *= share_on_link(traits(static_cast<core::Collective>(transfer.kind)), ranks);
  }
  return {scaled(std::chrono::seconds(1), speed.latency), speed.seconds_per_byte, is_far};
}

// Threads that lose one another's update only make this clock run a little more while they are in MPI.
Duration Profiler::end_call(Duration time) {
  time_in_mpi_.store(time_in_mpi_.load(std::memory_order_relaxed) + time.count(), std::memory_order_relaxed);
  return time;
}

void Profiler::count(const Profile::Row& row, const Flight& flight, Duration moving) {
  profile_.add(row, Column::calls, 1U);
  profile_.add(row, Column::bytes, flight.transfer.bytes);
  profile_.add(row, Column::mpi_ns, flight.in_mpi);
  if (row.kind >= CallKind::one_sided) return;  // what these move, and how fast, is not known
  profile_.add(row, Column::moving_ns, moving);
  profile_.add(row, Column::late_ns, flight.in_mpi - moving);
  if (flight.cost.is_between_hosts) profile_.add(Total::between_hosts_ns, moving);
}

void Profiler::count_blocking(const Transfer& transfer, Duration time) {
  const Flight call{.transfer = transfer, .cost = cost_of(transfer), .in_mpi = time};
  count({transfer.kind, false, Profile::size_class_of(transfer.bytes)}, call, std::min(time, call.alone()));
  // Between hosts, a call may return early only because the kernel has buffered its data.
  if (transfer.is_offloaded && !call.cost.is_between_hosts)
    profile_.add(Total::saved_ns, call.alone() - time);
}

void Profiler::count_completed(std::span<const Flight> flights) {
  Duration sending{};
  Duration receiving{};
  for (const Flight& flight : flights) (is_send(flight) ? sending : receiving) += flight.alone();
  const Duration now = time_outside();
  const double all = std::max(core::seconds(sending + receiving), 1e-9);
  for (const Flight& flight : flights) {
    const double share = core::seconds(flight.alone()) / all;
    const Duration alone = scaled(std::max(sending, receiving), share);  // links carry both ways at once
    const Duration between = std::max(now - flight.posted_at, Duration());
    const Duration moving = std::min(flight.in_mpi, alone);
    const Profile::Row row{flight.transfer.kind, true, Profile::size_class_of(flight.transfer.bytes)};
    count(row, flight, moving);
    profile_.add(row, Column::between_ns, between);
    if (10 * scaled(between, share) < moving) profile_.add(row, Column::at_once_ns, moving);
    const Transfer& transfer = flight.transfer;
    if (row.kind >= CallKind::one_sided || flight.is_polled || transfer.has_user_operation ||
        transfer.bytes < least_bytes_that_gain)
      continue;
    // No more can be hidden than the transfer takes, nor than the program gave it.
    if (!transfer.is_offloaded && !flight.is_progressed) {
      count_possible_gain(flight, std::min(moving, scaled(between, share)));
    } else if (receiving > Duration()) {  // a send that is waited for by itself is counted at its receiver
      count_gain(flight, std::min(alone - flight.in_mpi, scaled(between, share)));
    }
  }
}

void Profiler::count_gain(const Flight& flight, Duration hidden) {
  profile_.add(Total::saved_ns, hidden);
  // The progress thread's time is measured, and charged at the end.
  if (flight.transfer.is_offloaded && !flight.cost.is_between_hosts && !surroundings_.engine_has_own_core)
    profile_.add(Total::shared_core_ns, hidden);
}

void Profiler::count_possible_gain(const Flight& flight, Duration could_hide) {
  if (!surroundings_.has_spare_core) {
    if (!flight.cost.is_between_hosts) return;  // the copying would only move to another thread
    could_hide -= cost_of_wake_ups;
  }
  profile_.add(Total::progress_would_ns, could_hide);
  if (is_collective(flight.transfer.kind)) profile_.add(Total::offload_would_ns, could_hide);
}

}  // namespace sidelane::mpi
