#include <get_ip.h>

#include <array>
#include <map>

#include "api/handles.hpp"
#include "compat/session.hpp"

using namespace sidelane;

namespace {

std::uint32_t address_of_interface(std::string_view name) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) core::fail_system_call("getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  std::string others;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if (entry->ifa_name == name)
      return ntohl(reinterpret_cast<sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr);
    others += fmt::format(" {}", entry->ifa_name);
  }
  core::reject("{} is no interface with an IPv4 address; these are:{}", name, others);
}

// Programs keep the result and never free it.
char* lasting_text(std::uint32_t address) {
  static std::mutex mutex;
  static std::map<std::uint32_t, std::array<char, INET_ADDRSTRLEN>> texts;
  const std::lock_guard lock(mutex);
  const in_addr binary{htonl(address)};
  auto& text = texts[address];
  inet_ntop(AF_INET, &binary, text.data(), text.size());
  return text.data();
}

char* shifted(const char* name, int offset) {
  const std::int64_t address = std::int64_t{address_of_interface(&core::required(name, "ifname"))} + offset;
  if (!std::in_range<std::uint32_t>(address))
    core::reject("{}'s address plus {} is no address", name, offset);
  return lasting_text(address);
}

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter): dpulib's signatures
extern "C" char* offset_addr(char* ifname, int offset) {
  return compat::guarded<char*>(__func__, nullptr, [&] { return shifted(ifname, offset); });
}

extern "C" char* find_addr(char* ifname, int is_host) {
  return compat::guarded<char*>(__func__, nullptr, [&] {
    if (is_host < -1 || is_host > 1) core::reject("is_host is {}, but must be 1, 0 or -1", is_host);
    constexpr std::array offsets{0, -100, 100};
    return shifted(ifname, offsets[is_host + 1]);
  });
}
// NOLINTEND(readability-non-const-parameter)
