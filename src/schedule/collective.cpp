#include "schedule/collective.hpp"

#include <sidelane/sidelane.h>

#include <vector>

#include "base/text.hpp"

namespace sidelane::core {

static_assert(static_cast<int>(Collective::neighbor_alltoallw) == SIDELANE_NEIGHBOR_ALLTOALLW &&
              collective_count == SIDELANE_NEIGHBOR_ALLTOALLW + 1);

Collective parse_collective(std::string_view name) {
  std::vector<std::string_view> names;
  names.reserve(collective_count);
  for (std::size_t i = 0; i < collective_count; ++i) names.push_back(collective_traits[i].name);
  return static_cast<Collective>(parse_choice(name, names));
}

}  // namespace sidelane::core
