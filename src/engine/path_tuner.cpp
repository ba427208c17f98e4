#include "engine/path_tuner.hpp"

#include <algorithm>
#include <vector>

namespace sidelane::core {

PathTuner::Times* PathTuner::Kind::count_trial_call(Clock::duration time, std::uint64_t bytes) {
  times_[calls_ - next_trial_] = static_cast<float>(seconds(time) * 1e9 / static_cast<double>(bytes + 1));
  return ++calls_ - next_trial_ == trial_calls ? &times_ : nullptr;
}

// Each path is judged by its better half, as the others may have faulted pages in or been preempted. Trials
// grow rare while they confirm the choice.
void PathTuner::Kind::conclude() {
  constexpr std::uint64_t longest_interval = 4096;
  const auto cost_of = [&](Path path) {
    std::vector<float> times;
    for (std::size_t call = 0; call < trial_calls; ++call) {
      if (path_in_trial(call) == path) times.push_back(times_[call]);
    }
    std::sort(times.begin(), times.end());
    return times[0] + times[1];
  };
  const Path winner = cost_of(Path::library) < cost_of(Path::sidelane) ? Path::library : Path::sidelane;
  interval_ = std::exchange(best_, winner) == winner ? std::min(4 * interval_, longest_interval) : 64;
  next_trial_ = calls_ + interval_;
}

}  // namespace sidelane::core
