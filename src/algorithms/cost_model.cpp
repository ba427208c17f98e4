#include "algorithms/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace sidelane::core {
namespace {

int rounds_at(int radix, int members) {
  int rounds = 0;
  for (std::int64_t reached = 1; reached < members; reached *= radix) ++rounds;
  return rounds;
}

}  // namespace

CostModel::Rounds CostModel::fastest(int members, FunctionRef<double(int)> message_bytes) const {
  constexpr int largest_radix = 64;
  Rounds best{2, std::numeric_limits<double>::infinity()};
  for (int radix = 2; radix <= std::clamp(members, 2, largest_radix); ++radix) {
    const double bytes = message_bytes(radix);
    const double round = (bytes > static_cast<double>(eager_limit) ? 3 : 1) * latency +
                         (radix - 1) * (overhead + bytes * per_byte);
    if (const double seconds = rounds_at(radix, members) * round; seconds < best.seconds)
      best = {radix, seconds};
  }
  return best;
}

CostModel::Rounds CostModel::rounds(int members, std::uint64_t bytes) const {
  return fastest(members, [&](int /*radix*/) { return static_cast<double>(bytes); });
}

int CostModel::alltoall_radix(int members, std::uint64_t block_bytes) const {
  if (is_within_machine) return 2;
  return fastest(members, [&](int radix) { return static_cast<double>(block_bytes) * members / radix; })
      .radix;
}

// The last member starts to receive once a segment has passed all before it. Short segments cut that wait,
// and long ones the number of messages.
CostModel::Pipeline CostModel::pipeline(int members, std::uint64_t bytes) const {
  const auto total = static_cast<double>(bytes);
  const auto cost = [&](bool is_chain, int hops, int segments_ahead) {
    const auto best =
        static_cast<std::uint64_t>(std::sqrt(total * overhead / (segments_ahead * fastest_per_byte)));
    const std::uint64_t segment =
        bytes <= eager_limit ? eager_limit : std::max(std::bit_floor(best), (eager_limit + 1) / 2);
    const auto carried = static_cast<double>(std::min(segment, bytes));
    const double messages = std::ceil(total / static_cast<double>(segment));
    return Pipeline{is_chain, segment,
                    hops * latency + (messages + segments_ahead) * overhead +
                        (total + segments_ahead * carried) * per_byte * (is_chain ? 1 : contention)};
  };
  const Pipeline chain = cost(true, members - 1, std::max(members - 2, 1));
  if (members < 4) return chain;
  const int levels = std::bit_width(static_cast<unsigned>(members - 1));
  const Pipeline trees = cost(false, levels, 2 * (levels - 1));
  return trees.seconds < chain.seconds ? trees : chain;
}

double CostModel::in_parts(int members, std::uint64_t bytes) const {
  const double sent = static_cast<double>(bytes) * (members - 1) / members;
  return 2 * (rounds_at(2, members) * (latency + overhead) + sent * per_byte);
}

bool CostModel::prefers_ring(int members, std::uint64_t bytes) const {
  const double further_rounds = (members - 1 - rounds_at(2, members)) * (latency + overhead);
  return 4 * bytes / members >= eager_limit &&
         further_rounds <= static_cast<double>(bytes) * per_byte * (contention - 1);
}

}  // namespace sidelane::core
