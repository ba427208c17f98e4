#include "base/socket.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

FileDescriptor open_socket(const SocketAddress& address) {
  return {socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"};
}

void set_option(const FileDescriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

SocketAddress SocketAddress::local(std::string_view name) {
  sockaddr_un un{AF_UNIX, {}};
  const std::size_t letters = name.copy(&un.sun_path[1], sizeof un.sun_path - 1);
  SocketAddress address{.length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + letters)};
  std::memcpy(&address.storage, &un, sizeof un);
  return address;
}

SocketAddress SocketAddress::of(const FileDescriptor& socket) {
  SocketAddress address{.length = sizeof(sockaddr_storage)};
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address.storage), &address.length) != 0)
    fail_system_call("getsockname");
  return address;
}

std::string SocketAddress::text() const {
  if (storage.ss_family == AF_UNIX) return "this host";
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(get(), length, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return storage.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                       : fmt::format("{}:{}", host.data(), port.data());
}

HostAndPort HostAndPort::parse(std::string_view text, std::uint16_t default_port) {
  text = trim(text);
  std::string_view host = text;
  std::uint16_t port = default_port;
  const std::size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    host = trim(text.substr(0, colon));
    const std::string_view digits = trim(text.substr(colon + 1));
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
    if (error != std::errc() || end != digits.end())
      reject("the port of '{}' is not a number from 0 to 65535", text);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) reject("'{}' names no host", text);
  return {std::string(host), port};
}

std::vector<SocketAddress> HostAndPort::resolve() const {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list); error != 0)
    fail(SIDELANE_UNAVAILABLE, "cannot find the host '{}': {}", host, gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back({.length = entry->ai_addrlen});
    std::memcpy(&addresses.back().storage, entry->ai_addr, entry->ai_addrlen);
  }
  // "localhost" then means the same to a listener and to its clients.
  std::stable_partition(addresses.begin(), addresses.end(),
                        [](const SocketAddress& address) { return address.storage.ss_family == AF_INET; });
  return addresses;
}

FileDescriptor listen_on(const SocketAddress& address) {
  FileDescriptor socket = open_socket(address);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  const std::string what = "cannot listen on " + address.text();
  if (bind(socket.get(), address.get(), address.length) != 0 || listen(socket.get(), SOMAXCONN) != 0)
    fail_system_call(what);
  return socket;
}

std::optional<FileDescriptor> claim_name(std::string_view name) {
  const int number = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (number < 0) return FileDescriptor();
  FileDescriptor claim(number, "socket");
  const SocketAddress address = SocketAddress::local(name);
  if (bind(number, address.get(), address.length) != 0 && errno == EADDRINUSE) return std::nullopt;
  return claim;
}

FileDescriptor accept_from(const FileDescriptor& listener, SocketAddress* peer) {
  SocketAddress address{.length = sizeof(sockaddr_storage)};
  const int socket = accept4(listener.get(), reinterpret_cast<sockaddr*>(&address.storage), &address.length,
                             SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (socket < 0) return {};
  if (peer != nullptr) *peer = address;
  return {socket, "accept"};
}

void push_packets(const FileDescriptor& socket) { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

Connecting::Connecting(const SocketAddress& address)
    : socket_(open_socket(address)),
      result_(connect(socket_.get(), address.get(), address.length) == 0 ? 0 : errno) {}

int Connecting::result(Clock::duration wait) {
  pollfd watched{socket_.get(), POLLOUT, 0};
  if (result_ == EINPROGRESS &&
      poll(&watched, 1, static_cast<int>(std::max<Clock::duration>(wait, 0s) / 1ms)) > 0)
    result_ = pending_error(socket_);
  return result_;
}

Enclosure::Enclosure(msghdr& message) : message_(message) {
  message.msg_control = control_.data();
  message.msg_controllen = CMSG_LEN(sizeof(int));
}

Enclosure::Enclosure(msghdr& message, int file) : Enclosure(message) {
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof file);
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  if (file < 0) message.msg_controllen = 0;
}

FileDescriptor Enclosure::take() const {
  const cmsghdr* rights = CMSG_FIRSTHDR(&message_);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS || rights->cmsg_len < CMSG_LEN(sizeof(int)))
    return {};
  int number = -1;
  std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  return {number, "recvmsg"};
}

void keep_alive(const FileDescriptor& socket, Clock::duration limit) {
  const int interval = static_cast<int>(std::clamp<Clock::duration>(limit / 4, 1s, 10s) / 1s);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
             static_cast<int>(std::min<Clock::duration>(limit, 500h) / 1ms));
}

void take_all_descriptors_allowed() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int pending_error(const FileDescriptor& socket) {
  int error = 0;
  socklen_t length = sizeof error;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length) == 0 ? error : errno;
}

}  // namespace sidelane::core
