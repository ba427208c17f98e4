#include "remote/daemon/service.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace sidelane::daemon {

void Service::log(std::string_view line) const {
  if (!is_node) std::fputs(fmt::format("sidelaned: {}\n", printable(line)).c_str(), stderr);
}

}  // namespace sidelane::daemon
