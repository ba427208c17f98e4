// The data of the steps that are not collectives.
#pragma once

#include <algorithm>
#include <span>

#include "verdict.hpp"

namespace generator {

inline std::vector<int> message_of(const Step& step, int rank) {
  std::vector<int> values(std::max(1, step.number("count", 1)));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<int>(mix(mix(step.position(), rank), i));
  return values;
}

inline void require_message(std::span<const int> found, const Step& step, int source) {
  const std::vector<int> sent = message_of(step, source);
  if (!std::equal(sent.begin(), sent.end(), found.begin()))
    fail("wrong data from rank " + std::to_string(source));
}

}  // namespace generator
