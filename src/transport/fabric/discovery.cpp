#include "transport/fabric/discovery.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.hpp"
#include "base/host_resources.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

FabricPtr<fi_info> query() {
  const FabricLibrary& library = FabricLibrary::get();
  const FabricPtr<fi_info> hints(library.dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = FI_ORDER_SAS;
  hints->rx_attr->msg_order = FI_ORDER_SAS;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.threading = FI_THREAD_DOMAIN;
  domain.data_progress = FI_PROGRESS_MANUAL;  // the engine is the progress thread
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.cq_data_size = sizeof(std::uint32_t);
  // The last two ask nothing of us: we never remap registered memory, nor bind it to counters.
  domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT |
                   FI_MR_RAW | FI_MR_MMU_NOTIFY | FI_MR_RMA_EVENT;
  fi_info* list = nullptr;
  const int result = library.getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &list);
  if (result != -FI_ENODATA) check_fabric(result, "fi_getinfo");
  return FabricPtr<fi_info>(list);
}

// False for a link-local address, which means nothing without its interface.
bool read_address(const sockaddr& ip, Candidate& candidate) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (ip.sa_family == AF_INET) {
    const in_addr& address = reinterpret_cast<const sockaddr_in&>(ip).sin_addr;
    candidate.loopback = ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    inet_ntop(AF_INET, &address, text.data(), text.size());
  } else if (ip.sa_family == AF_INET6) {
    const in6_addr& address = reinterpret_cast<const sockaddr_in6&>(ip).sin6_addr;
    if (IN6_IS_ADDR_LINKLOCAL(&address)) return false;
    candidate.loopback = IN6_IS_ADDR_LOOPBACK(&address);
    inet_ntop(AF_INET6, &address, text.data(), text.size());
  }
  candidate.address = text.data();
  return true;
}

bool read_address(const fi_info& info, Candidate& candidate) {
  const bool is_ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                     info.addr_format == FI_SOCKADDR_IN6;
  return !is_ip || info.src_addr == nullptr ||
         read_address(*static_cast<const sockaddr*>(info.src_addr), candidate);
}

std::string subnet_of(const ifaddrs& interface) {
  const auto masked = [&]<class Address>(Address address) {
    const auto* mask = reinterpret_cast<const std::byte*>(interface.ifa_netmask);
    auto* bytes = reinterpret_cast<std::byte*>(&address);
    for (std::size_t i = sizeof(sa_family_t); i < sizeof address; ++i) bytes[i] &= mask[i];
    Candidate subnet;
    read_address(reinterpret_cast<const sockaddr&>(address), subnet);
    return subnet.address;
  };
  return interface.ifa_addr->sa_family == AF_INET
             ? masked(*reinterpret_cast<const sockaddr_in*>(interface.ifa_addr))
             : masked(*reinterpret_cast<const sockaddr_in6*>(interface.ifa_addr));
}

// psm3 also lists plain Ethernet interfaces, and is far slower on those than the TCP providers are.
bool is_taken_unasked(const Candidate& candidate) {
  return preference(candidate.provider) >= 0 &&
         (candidate.provider != "psm3" || has_file(("/sys/class/infiniband/" + candidate.interface).c_str()));
}

std::string or_empty(const char* text) { return text == nullptr ? "" : text; }

}  // namespace

Settings with_one_interface(const Settings& settings, std::size_t turn) {
  const auto names = split(settings.interface, ",");
  Settings narrowed = settings;
  if (!names.empty()) narrowed.interface = std::string(names[turn % names.size()]);
  return narrowed;
}

Discovery discover(const Settings& settings) {
  Discovery found;
  std::set<std::string> others;
  const FabricPtr<fi_info> list = query();
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    Candidate candidate{or_empty(info->fabric_attr->prov_name), or_empty(info->fabric_attr->name),
                        or_empty(info->domain_attr->name), ""};
    if (!read_address(*info, candidate)) continue;
    const bool is_known = preference(candidate.provider) >= 0;
    if (is_known) others.insert(fmt::format("{} on {}", candidate.provider, candidate.interface));
    const bool provider_fits = settings.provider.empty() ? is_taken_unasked(candidate)
                               : is_known ? provider_matches(candidate.provider, settings.provider)
                                          : candidate.provider == settings.provider;
    if (!provider_fits || (!settings.interface.empty() && settings.interface != candidate.interface))
      continue;
    fi_info* own = found.infos.emplace_back(FabricLibrary::get().dupinfo(info)).get();
    // With shared memory of its own, efa has no descriptor to sleep on. Its card reaches local peers too.
    if (own != nullptr && candidate.provider == "efa")
      own->caps = (own->caps | FI_REMOTE_COMM) & ~FI_LOCAL_COMM;
    found.candidates.push_back(std::move(candidate));
  }
  if (found.candidates.empty()) {
    const auto shown = [](const std::string& value) { return value.empty() ? "auto" : value; };
    const std::vector<std::string_view> names(others.begin(), others.end());
    fail(SIDELANE_UNAVAILABLE,
         "libfabric has nothing for SIDELANE_PROVIDER={} and SIDELANE_INTERFACE={}; it has: {}",
         shown(settings.provider), shown(settings.interface),
         names.empty() ? "no usable provider" : join(names));
  }
  return found;
}

std::set<std::string> device_names() {
  const ProviderStartUp start_up;
  Settings settings = Settings::from_environment();
  settings.interface.clear();
  std::set<std::string> names;
  for (const Candidate& candidate : discover(settings).candidates) names.insert(candidate.interface);
  return names;
}

void require_devices(std::string_view what, std::span<const std::string> names) {
  if (names.empty()) return;
  const std::set<std::string> known = device_names();
  for (const std::string& name : names) {
    if (known.contains(name)) continue;
    reject("{}: '{}' is unknown; this host's devices are: {}", what, printable(name),
           join(std::vector<std::string_view>(known.begin(), known.end())));
  }
}

std::vector<Candidate> ip_interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  std::vector<Candidate> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    Candidate candidate{std::string(kernel_ip), "", entry->ifa_name, ""};
    if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr ||
        (entry->ifa_flags & IFF_RUNNING) == 0 || !read_address(*entry->ifa_addr, candidate) ||
        candidate.address.empty())
      continue;
    candidate.network = subnet_of(*entry);
    found.push_back(std::move(candidate));
  }
  return found;
}

}  // namespace sidelane::core
