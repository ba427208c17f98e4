// The algorithms by name.
#pragma once

#include <string_view>
#include <vector>

#include "algorithms/problem.hpp"

namespace sidelane::core {

struct Algorithm {
  Pattern pattern;
  std::string_view name;
  void (*state_steps)(Builder&, const Problem&);
  bool needs_equal_blocks = false;

  [[nodiscard]] bool runs(Collective collective) const {
    return traits(collective).pattern == pattern &&
           (!needs_equal_blocks || traits(collective).form == Form::regular);
  }
  [[nodiscard]] Schedule plan(const Problem& problem) const;
};

std::vector<const Algorithm*> algorithms_for(Collective collective);
// Throws if the collective has none of that name.
const Algorithm& find_algorithm(Collective collective, std::string_view name);

}  // namespace sidelane::core
