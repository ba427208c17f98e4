#include "transport/shm/shared_buffers.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.hpp"

namespace sidelane::core {

SharedBuffers::SharedBuffers(const FileDescriptor& file, std::uint64_t first_offset)
    : file_(fcntl(file.get(), F_DUPFD_CLOEXEC, 0), "dup"), first_offset_(first_offset) {}

void SharedBuffers::add(const Mapping& memory, std::uint64_t offset) {
  const std::lock_guard lock(mutex_);
  own_.insert(memory.span(), offset);
}

void SharedBuffers::forget(const Mapping& memory) {
  const std::lock_guard lock(mutex_);
  own_.erase(memory.data());
}

RemoteMemory SharedBuffers::describe(std::span<const std::byte> memory) {
  RemoteMemory remote{reinterpret_cast<std::uintptr_t>(memory.data())};
  const std::lock_guard lock(mutex_);
  if (const auto* buffer = own_.find(memory))
    remote.key = {buffer->value, buffer->memory.size(),
                  reinterpret_cast<std::uintptr_t>(buffer->memory.data())};
  return remote;
}

std::shared_ptr<const Mapping> SharedBuffers::map(std::uint64_t offset, std::uint64_t bytes) try {
  constexpr std::size_t most_mapped = 2048;
  const std::lock_guard lock(mutex_);
  if (const auto found = mapped_.find(offset); found != mapped_.end()) return found->second;
  struct stat status {};
  const auto end = static_cast<std::uint64_t>(fstat(file_.get(), &status) == 0 ? status.st_size : 0);
  if (offset < first_offset_ || offset > end || bytes > end - offset) return nullptr;
  if (mapped_.size() == most_mapped) mapped_.clear();
  auto mapping = std::make_shared<const Mapping>(file_, offset, bytes, Mapping::Mode::read_only);
  return mapped_[offset] = std::move(mapping);
} catch (const Error&) {
  return nullptr;
}

SharedBuffers::View SharedBuffers::view(const RemoteMemory& remote, std::uint64_t bytes) {
  const auto buffer = is_shared(remote) ? map(remote.key[file_offset], remote.key[length]) : nullptr;
  const std::uint64_t start = remote.address - remote.key[owner_address];
  if (!buffer || start > buffer->size() || bytes > buffer->size() - start) return nullptr;
  return {buffer, buffer->data() + start};
}

}  // namespace sidelane::core
