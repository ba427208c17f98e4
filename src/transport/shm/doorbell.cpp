#include "transport/shm/doorbell.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

struct Address {
  explicit Address(const Doorbell::Name& name) {
    std::memcpy(&value.sun_path[1], name.data(), name.size());  // a leading zero makes it abstract
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&value); }

  static constexpr socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + sizeof(Doorbell::Name);
  sockaddr_un value{AF_UNIX, {}};
};

// A token with room for one file.
struct FileMessage {
  explicit FileMessage(std::uint64_t value) : token(value) {
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  FileMessage(const FileMessage&) = delete;

  std::uint64_t token;
  iovec payload{&token, sizeof token};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Doorbell::Doorbell() : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket") {
  fmt::format("{:016x}", random_number()).copy(name_.data(), name_.size());
  if (bind(socket_.get(), Address(name_).get(), Address::length) != 0) fail_system_call("bind");
}

// A full queue is no failure: its owner has been woken already.
bool Doorbell::ring(const Name& other) const {
  return sendto(socket_.get(), "", 1, MSG_NOSIGNAL, Address(other).get(), Address::length) >= 0 ||
         errno != ECONNREFUSED;
}

void Doorbell::silence() const {
  char byte = 0;
  while (recv(socket_.get(), &byte, 1, 0) >= 0) {
  }
}

void Doorbell::send_file(const Name& other, const FileDescriptor& file, std::uint64_t token) {
  // Unread datagrams count against their sender's buffer, so each gets a socket of its own.
  const FileDescriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket");
  Address address(other);
  FileMessage message(token);
  message.header.msg_name = &address.value;
  message.header.msg_namelen = Address::length;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int number = file.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  if (sendmsg(sender.get(), &message.header, MSG_NOSIGNAL) < 0)
    fail_system_call("cannot share memory with a rank on this host");
}

FileDescriptor Doorbell::receive_file(std::uint64_t token) const {
  for (;;) {
    FileMessage message(~token);
    if (recvmsg(socket_.get(), &message.header, MSG_CMSG_CLOEXEC) < 0)
      fail_system_call("this host's shared memory did not arrive");
    const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) continue;
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    FileDescriptor file(number, "recvmsg");
    if (message.token == token) return file;
  }
}

}  // namespace sidelane::core
