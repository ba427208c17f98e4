// Dissemination barrier. In round k a rank signals the rank 2^k above it and hears from the one 2^k below, so
// that after ceil(log2 P) rounds it has heard, directly or not, from all.
// Steps: ceil(log2 P). Bytes: none.
#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {

void dissemination_barrier(Builder& build, const Problem& problem) {
  const Group ring(problem);
  Builder::Handle heard;
  for (int distance = 1; distance < ring.size(); distance *= 2) {
    build.order(heard, build.signal(ring[ring.me() + distance]));
    const Builder::Handle next = build.await_signal(ring[ring.me() - distance]);
    build.order(heard, next);
    heard = next;
  }
}

}  // namespace sidelane::core
