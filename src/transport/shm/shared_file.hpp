// The one anonymous file that a host's ranks share. Its first rank makes it and passes it to the others. It
// has a part of fixed size, then the tables that are kept once for the host, then allocated buffers.
#pragma once

#include "bootstrap/host_map.hpp"

namespace sidelane::core {

// Zeroed, and backed by memory only where it is touched.
FileDescriptor create_memory_file(std::uint64_t bytes);

class SharedFile {
 public:
  // Collective over the whole job: two exchanges. The host's first rank calls `prepare` with the fixed part,
  // before any other has it.
  SharedFile(const Bootstrap& bootstrap, const HostMap& where, std::uint64_t bytes,
             std::optional<FunctionRef<void(std::span<std::byte>)>> prepare = {});

  [[nodiscard]] const FileDescriptor& file() const { return file_; }
  [[nodiscard]] std::span<std::byte> fixed_part() const { return mapping_.span().subspan(page_size()); }
  [[nodiscard]] std::uint64_t end_of_fixed_part() const { return mapping_.size(); }

  // A read-only view of the host's one copy. All its ranks pass the same tables, before any calls grow().
  Mapping keep_once(std::span<const std::byte> table);
  // Backs `bytes` more of the file with memory and returns their offset. Offsets are never reused, so a
  // peer's mapping of a freed buffer cannot be mistaken for a new one.
  [[nodiscard]] std::uint64_t grow(std::uint64_t bytes) const;

  [[nodiscard]] const Doorbell& doorbell() const { return *doorbell_; }
  // As Doorbell::ring().
  [[nodiscard]] bool wake(std::size_t member) { return doorbell_->ring(names_[member]); }
  [[nodiscard]] bool is_alive(std::size_t member) const { return Doorbell::exists(names_[member]); }

 private:
  std::shared_ptr<Doorbell> doorbell_;
  std::vector<Doorbell::Name> names_;
  FileDescriptor file_;
  Mapping mapping_;  // a page that counts the buffers' bytes, and the fixed part
  std::uint64_t end_of_tables_;
};

}  // namespace sidelane::core
