// The buffers that a host's ranks have allocated in their shared file: this rank's own, and views of its
// peers'. Any thread may call.
#pragma once

#include <mutex>
#include <unordered_map>

#include "transport/address_map.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class SharedBuffers {
 public:
  using View = std::shared_ptr<const std::byte>;

  // Buffers lie in `file` from `first_offset` on.
  SharedBuffers(const FileDescriptor& file, std::uint64_t first_offset);

  void add(const Mapping& memory, std::uint64_t offset);
  void forget(const Mapping& memory);
  // It has a key only if all of `memory` lies in one of this rank's buffers.
  RemoteMemory describe(std::span<const std::byte> memory);
  static bool is_shared(const RemoteMemory& remote) { return remote.key[length] != 0; }

  // Null unless all `bytes` lie in a buffer, and that can be mapped. Nothing in `remote` is believed.
  View view(const RemoteMemory& remote, std::uint64_t bytes);

 private:
  enum KeyWord { file_offset, length, owner_address };

  std::shared_ptr<const Mapping> map(std::uint64_t offset, std::uint64_t bytes);

  FileDescriptor file_;
  std::uint64_t first_offset_;
  std::mutex mutex_;
  AddressMap<std::uint64_t> own_;                                             // their offsets
  std::unordered_map<std::uint64_t, std::shared_ptr<const Mapping>> mapped_;  // by offset
};

}  // namespace sidelane::core
