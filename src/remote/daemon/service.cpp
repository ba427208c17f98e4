#include "remote/daemon/service.hpp"

#include <fmt/core.h>
#include <poll.h>

#include "base/text.hpp"

namespace sidelane::daemon {

void Service::log(std::string_view line) const {
  if (!is_node) std::fputs(fmt::format("sidelaned: {}\n", printable(line)).c_str(), stderr);
}

bool is_readable(const FileDescriptor& file) {
  pollfd watched{file.get(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace sidelane::daemon
