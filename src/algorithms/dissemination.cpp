// Dissemination barrier. In round r a rank signals the k - 1 ranks at multiples of k^r above it and hears
// from those below, so that in the end it has heard, directly or not, from all.
// Steps: ceil(log_k P). Bytes: none.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {

Signals disseminate(Builder& build, const Group& group, int radix, Signals heard) {
  for (std::int64_t stride = 1; stride < group.size(); stride *= radix) {
    Signals round;
    for (std::int64_t far = stride; far < std::min<std::int64_t>(stride * radix, group.size()); far += stride) {
      const auto distance = static_cast<int>(far);
      build.order(heard, build.signal(group[group.me() + distance]));
      round.push_back(build.await_signal(group[group.me() - distance]));
      build.order(heard, round.back());
    }
    heard = std::move(round);
  }
  return heard;
}

void dissemination_barrier(Builder& build, const Problem& problem) {
  disseminate(build, Group(problem), 2, {});
}

}  // namespace sidelane::core
