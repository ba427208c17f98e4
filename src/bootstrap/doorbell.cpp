#include "bootstrap/doorbell.hpp"

#include <cerrno>

#include "base/error.hpp"
#include "base/socket.hpp"

namespace sidelane::core {
namespace {

// Without allocating, since every call that finds its peer asleep comes here.
SocketAddress address_of(Doorbell::Name name) {
  std::array<char, 2 * sizeof name> digits{};
  fmt::format_to(digits.data(), "{:016x}", static_cast<std::uint64_t>(name));
  return SocketAddress::local({digits.data(), digits.size()});
}

FileDescriptor datagram_socket() {
  return {socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"};
}

}  // namespace

Doorbell::Doorbell() : socket_(datagram_socket()), name_(Name{random_number()}) {
  const SocketAddress address = address_of(name_);
  if (bind(socket_.get(), address.get(), address.length) != 0) fail_system_call("bind");
}

// EAGAIN has two causes. The other's queue may be full, which wakes it. Or datagrams that stopped or slow
// ranks have not read fill our own socket's buffer. Only a new socket tells the two apart.
bool Doorbell::ring(Name other) try {
  const SocketAddress address = address_of(other);
  const auto send_by = [&](const FileDescriptor& socket) {
    return sendto(socket.get(), "", 1, MSG_NOSIGNAL, address.get(), address.length) == 1 ||
           errno == ECONNREFUSED;
  };
  if (send_by(sender_ ? sender_ : socket_)) return true;
  sender_ = {};
  sender_ = datagram_socket();
  return send_by(sender_) || errno == EAGAIN;
} catch (const Error&) {
  return false;
}

bool Doorbell::exists(Name name) try {
  const SocketAddress address = address_of(name);
  return connect(datagram_socket().get(), address.get(), address.length) == 0 || errno != ECONNREFUSED;
} catch (const Error&) {
  return true;  // that we have no descriptor to spare says nothing of the other
}

void Doorbell::silence() const {
  char byte = 0;
  while (recv(socket_.get(), &byte, 1, 0) >= 0) {
  }
}

void Doorbell::send_file(Name other, const FileDescriptor& file, std::uint64_t token) {
  SocketAddress address = address_of(other);
  iovec payload{&token, sizeof token};
  msghdr message{&address.storage, address.length, &payload, 1};
  const Enclosure enclosure(message, file.get());
  // Unread datagrams count against their sender's buffer, so each gets a socket of its own.
  if (sendmsg(datagram_socket().get(), &message, MSG_NOSIGNAL) < 0)
    fail_system_call("cannot share memory with a rank on this host");
}

FileDescriptor Doorbell::receive_file(std::uint64_t token) const {
  for (;;) {
    std::uint64_t shown = ~token;
    iovec payload{&shown, sizeof shown};
    msghdr message{.msg_iov = &payload, .msg_iovlen = 1};
    const Enclosure enclosure(message);
    if (recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC) < 0)
      fail_system_call("this host's shared memory did not arrive");
    if (FileDescriptor file = enclosure.take(); file && shown == token) return file;
  }
}

}  // namespace sidelane::core
