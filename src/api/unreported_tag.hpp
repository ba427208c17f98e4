#pragma once

#include <cstdint>
#include <limits>

namespace sidelane::core {

// The report leaves out messages with this tag. The PyTorch back end announces each of the program's with
// one.
inline constexpr std::int64_t unreported_tag = std::numeric_limits<std::int64_t>::min();

}  // namespace sidelane::core
