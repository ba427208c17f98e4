// What the benchmark's program does while a collective is in flight.
#pragma once

#include <ctime>
#include <vector>

#include "base/function_ref.hpp"
#include "bench/common/options.hpp"

namespace sidelane::bench {

double microseconds(clockid_t clock = CLOCK_MONOTONIC);

// Arithmetic and memory work come in fixed amounts, so whatever the engine takes from the core shows as lost
// time.
class Worker {
 public:
  explicit Worker(Work kind);

  // Calls `between` after each `slice_us` of it, if that is not 0.
  void run(double us, double slice_us, core::FunctionRef<void()> between);
  // What `us` of work takes with nothing beside it. Measured anew each time, as machines drift.
  double time_alone(double us);

 private:
  void run_units(std::uint64_t units);

  Work kind_;
  double units_per_us_ = 0;
  double state_ = 1;
  std::vector<double> memory_;
  std::size_t position_ = 0;
};

}  // namespace sidelane::bench
