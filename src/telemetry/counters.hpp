// What SIDELANE_REPORT counts on each rank.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <span>

#include "schedule/collective.hpp"

namespace sidelane::mpi {

// Why a call went to the MPI library. Each is the same on all ranks of the call.
enum class Reason {
  offload_off,
  no_engine,
  blocking,
  tuned,
  small,
  intercommunicator,
  unseen_communicator,
  other_job,
  user_operation,
  unusual_reduction,
  gpu_aware_library,
  measured,
  slower_network
};
inline constexpr std::size_t reason_count = 13;

class Counters {
 public:
  enum class Measure { calls, bytes, hidden_ns, exposed_ns, blocking_ns, waited_at_once_ns, differences };
  enum class JobMeasure { run_ns, ranks_sharing_a_core };

  void add(core::Collective collective, Measure measure, std::uint64_t amount) {
    add(index(collective, measure), amount);
  }
  void add(core::Collective collective, Measure measure, std::chrono::nanoseconds time) {
    add(collective, measure, static_cast<std::uint64_t>(std::max<std::int64_t>(time.count(), 0)));
  }
  void add(core::Collective collective, Reason reason) { add(index(collective, reason), 1); }
  void add(JobMeasure measure, std::uint64_t amount) { add(index(measure), amount); }

  [[nodiscard]] std::uint64_t get(core::Collective collective, auto what) const {
    return values_[index(collective, what)];
  }
  [[nodiscard]] std::uint64_t get(JobMeasure measure) const { return values_[index(measure)]; }
  [[nodiscard]] double seconds(core::Collective collective, Measure time) const {
    return static_cast<double>(get(collective, time)) * 1e-9;
  }
  [[nodiscard]] double run_seconds() const { return static_cast<double>(get(JobMeasure::run_ns)) * 1e-9; }
  // For summing over ranks.
  std::span<std::uint64_t> counters() { return values_; }

 private:
  static constexpr std::size_t measure_count = 7;
  static constexpr std::size_t job_measure_count = 2;
  static constexpr std::size_t row = measure_count + reason_count;

  static std::size_t index(core::Collective collective, Measure measure) {
    return static_cast<std::size_t>(collective) * row + static_cast<std::size_t>(measure);
  }
  static std::size_t index(core::Collective collective, Reason reason) {
    return static_cast<std::size_t>(collective) * row + measure_count + static_cast<std::size_t>(reason);
  }
  static std::size_t index(JobMeasure measure) {
    return core::call_count * row + static_cast<std::size_t>(measure);
  }
  void add(std::size_t at, std::uint64_t amount) {
    std::atomic_ref(values_[at]).fetch_add(amount, std::memory_order_relaxed);
  }

  std::array<std::uint64_t, core::call_count * row + job_measure_count> values_{};
};

}  // namespace sidelane::mpi
