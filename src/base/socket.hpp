// Stream sockets. All are nonblocking, and closed on exec.
#pragma once

#include <sys/socket.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/system.hpp"

namespace sidelane::core {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = 0;

  // In the abstract namespace, which leaves no file behind.
  static SocketAddress local(std::string_view name);
  static SocketAddress of(const FileDescriptor& socket);

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  [[nodiscard]] std::string text() const;
};

struct HostAndPort {
  std::string host;
  std::uint16_t port = 0;

  // "HOST", "HOST:PORT", "[IPV6]:PORT" or a bare IPv6 address.
  static HostAndPort parse(std::string_view text, std::uint16_t default_port);
  [[nodiscard]] std::vector<SocketAddress> resolve() const;
};

FileDescriptor listen_on(const SocketAddress& address);
// Takes a name in the abstract namespace, for as long as the result lives. Nothing if another has it.
std::optional<FileDescriptor> claim_name(std::string_view name);
// Empty if nobody is waiting, or if the process has no descriptor to spare; errno says which.
FileDescriptor accept_from(const FileDescriptor& listener, SocketAddress* peer = nullptr);

// Sends what TCP has kept back for MSG_MORE.
void push_packets(const FileDescriptor& socket);

class Connecting {
 public:
  explicit Connecting(const SocketAddress& address);
  // 0 once connected, EINPROGRESS before, or else why it failed.
  int result(Clock::duration wait = {});
  FileDescriptor& socket() { return socket_; }

 private:
  FileDescriptor socket_;
  int result_;
};

// The part of a local socket's message that carries one file descriptor.
class Enclosure {
 public:
  // For receiving.
  explicit Enclosure(msghdr& message);
  // For sending `file`, or nothing if that is negative.
  Enclosure(msghdr& message, int file);
  Enclosure(const Enclosure&) = delete;

  // Once, after recvmsg. Empty if none came.
  [[nodiscard]] FileDescriptor take() const;

 private:
  msghdr& message_;
  alignas(cmsghdr) mutable std::array<char, CMSG_SPACE(sizeof(int))> control_{};
};

// Makes a TCP connection fail once the other kernel has been silent for `limit`. A stopped process is not
// silent.
void keep_alive(const FileDescriptor& socket, Clock::duration limit);
int pending_error(const FileDescriptor& socket);

// Raises the process's limit on open files as far as it may.
void take_all_descriptors_allowed();

}  // namespace sidelane::core
