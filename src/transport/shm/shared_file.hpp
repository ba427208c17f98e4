// An anonymous file that a host's first rank makes and passes to the others.
#pragma once

#include <optional>

#include "bootstrap/bootstrap.hpp"
#include "transport/shm/doorbell.hpp"

namespace sidelane::core {

// Zeroed, and backed by memory only where it is touched.
FileDescriptor create_memory_file(std::uint64_t bytes);
// Growing a file past the process's limit raises SIGXFSZ, which would kill the program. This throws instead.
void check_file_size_limit(std::uint64_t bytes);

class SharedFile {
 public:
  // Collective over the whole job. `members` are this host's ranks, ascending.
  SharedFile(const Bootstrap& bootstrap, std::span<const int> members, std::uint64_t bytes);

  [[nodiscard]] const FileDescriptor& file() const { return file_; }
  [[nodiscard]] const Doorbell& doorbell() const { return *doorbell_; }
  // Wakes a member that sleeps on its doorbell.
  void wake(std::size_t member) const { doorbell_->ring(names_[member]); }
  [[nodiscard]] bool is_alive(std::size_t member) const { return Doorbell::exists(names_[member]); }

 private:
  std::optional<Doorbell> doorbell_;
  std::vector<Doorbell::Name> names_;
  FileDescriptor file_;
};

}  // namespace sidelane::core
