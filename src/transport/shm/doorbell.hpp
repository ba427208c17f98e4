// A datagram socket with an abstract name: it wakes a sleeping engine, carries the host's shared memory at
// start-up, and vanishes with its process.
#pragma once

#include <array>

#include "base/system.hpp"

namespace sidelane::core {

class Doorbell {
 public:
  using Name = std::array<char, 16>;

  Doorbell();

  [[nodiscard]] const Name& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

  void ring(const Name& other) const;
  // False if nobody has that name any more.
  static bool exists(const Name& name);
  void silence() const;

  // Anyone on the host can write to the socket, so a file counts only if it comes with the sender's token.
  static void send_file(const Name& other, const FileDescriptor& file, std::uint64_t token);
  // The file must have been sent already.
  [[nodiscard]] FileDescriptor receive_file(std::uint64_t token) const;

 private:
  FileDescriptor socket_;
  Name name_{};
};

}  // namespace sidelane::core
