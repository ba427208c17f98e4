// What SIDELANE_REPORT counts on each rank.
#pragma once

#include "routing/route_table.hpp"
#include "telemetry/tallies.hpp"

namespace sidelane::mpi {

using core::Reason;

inline constexpr std::size_t measure_count = 8;
inline constexpr std::size_t counters_of_a_call = measure_count + core::reason_names.size();

class Counters : public Tallies<core::call_count * counters_of_a_call + 2> {
 public:
  enum class Measure {
    calls,
    bytes,
    hidden_ns,
    exposed_ns,
    blocking_ns,
    waited_at_once_ns,
    differences,
    triggered
  };
  enum class JobMeasure { run_ns, ranks_sharing_a_core };

  void add(core::Collective collective, auto what, auto amount) { add_at(index(collective, what), amount); }
  void add(JobMeasure measure, auto amount) { add_at(index(measure), amount); }

  [[nodiscard]] std::uint64_t get(auto... where) const { return get_at(index(where...)); }
  [[nodiscard]] double seconds(auto... where) const { return static_cast<double>(get(where...)) * 1e-9; }
  [[nodiscard]] double run_seconds() const { return seconds(JobMeasure::run_ns); }

 private:
  static std::size_t index(core::Collective collective, Measure measure) {
    return static_cast<std::size_t>(collective) * counters_of_a_call + static_cast<std::size_t>(measure);
  }
  static std::size_t index(core::Collective collective, Reason reason) {
    return index(collective, Measure()) + measure_count + static_cast<std::size_t>(reason);
  }
  static std::size_t index(JobMeasure measure) {
    return core::call_count * counters_of_a_call + static_cast<std::size_t>(measure);
  }
};

}  // namespace sidelane::mpi
