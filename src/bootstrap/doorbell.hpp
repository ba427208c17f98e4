// A datagram socket with an abstract name: it wakes a sleeping engine, carries the host's shared memory at
// start-up, and vanishes with its process.
#pragma once

#include "base/system.hpp"

namespace sidelane::core {

class Doorbell {
 public:
  enum class Name : std::uint64_t {};

  Doorbell();

  [[nodiscard]] Name name() const { return name_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

  // True if the other's descriptor is now readable, or it is gone. False if the kernel lacks the means, and
  // the caller must try again. For one thread at a time.
  [[nodiscard]] bool ring(Name other);
  // False if nobody has that name any more.
  static bool exists(Name name);
  void silence() const;

  // Anyone on the host can write to the socket, so a file counts only if it comes with the sender's token.
  static void send_file(Name other, const FileDescriptor& file, std::uint64_t token);
  // The file must have been sent already.
  [[nodiscard]] FileDescriptor receive_file(std::uint64_t token) const;

 private:
  FileDescriptor socket_;
  FileDescriptor sender_;  // takes over from socket_ once that has refused a datagram
  Name name_;
};

}  // namespace sidelane::core
