// Chooses an algorithm from what is equal on all ranks: the collective, the team and the agreed size.
#pragma once

#include <string_view>
#include <vector>

#include "algorithms/catalogue.hpp"

namespace sidelane::core {

class Selection {
 public:
  // `overrides` is "COLLECTIVE[:MIN-MAX]=ALGORITHM,...". The first entry that fits a call wins.
  explicit Selection(std::string_view overrides = {});

  [[nodiscard]] const Algorithm& choose(const Shape& shape, const Hosts& hosts) const;

 private:
  struct Override {
    Collective collective;
    std::uint64_t min_bytes;
    std::uint64_t max_bytes;
    const Algorithm* algorithm;
  };
  static Override parse(std::string_view entry);

  std::vector<Override> overrides_;
};

}  // namespace sidelane::core
