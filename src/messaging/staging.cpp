#include "messaging/staging.hpp"

#include "base/error.hpp"

namespace sidelane::core {
namespace {

// Pinning and unpinning take two system calls and some tens of microseconds, in which this much is copied.
constexpr std::uint64_t cheaper_to_copy_up_to = 512 * KiB;

}  // namespace

StagingPool::Way StagingPool::prepare(Message& message, const std::byte* address, Writer& writer,
                                      MessageUser& user, Registration& result) {
  if (address != nullptr) {
    const std::span memory(address, message.bytes);
    Region* region = user.region_of(message);
    if (region != nullptr && !region->covers(memory, role_)) region = nullptr;
    // A message does not queue for a chunk that it can do without.
    const bool is_small = region != nullptr && !region->is_lasting && !region->registration &&
                          region->traffic <= cheaper_to_copy_up_to;
    if (is_small && writer.is_costly_to_register(region->memory, region->role) && usable(writer) &&
        !exhausted())
      return Way::staged;
    if (region != nullptr && region->lend(writer, address, result)) return Way::direct;
    // One message may still fit the limit on locked memory.
    if (writer.register_memory(memory, role_, result)) return Way::direct;
  }
  return usable(writer) ? Way::staged : Way::frames;
}

bool StagingPool::usable(Writer& writer) {
  if (share_) {
    if (tried_ == nullptr) {
      std::byte* chunk = take();
      tried_ = chunk;
      give_back(chunk);
    }
    return find_registration(writer, {tried_, chunk_bytes}) != nullptr;
  }
  if (memory_.size() == 0) {
    memory_ = Mapping(chunks * chunk_bytes);
    for (std::size_t i = chunks; i-- > 0;) free_.push_back(memory_.data() + i * chunk_bytes);
  }
  return find_registration(writer, memory_.span()) != nullptr;
}

const Registration* StagingPool::find_registration(Writer& writer, std::span<const std::byte> memory) {
  const auto [entry, is_new] = registrations_.try_emplace({&writer, memory.data()});
  if (is_new && !writer.register_memory(memory, role_, entry->second.emplace())) entry->second.reset();
  return entry->second ? &*entry->second : nullptr;
}

Registration StagingPool::registration_of(Writer& writer, const std::byte* chunk) {
  const std::span<const std::byte> memory = share_ ? std::span(chunk, chunk_bytes) : memory_.span();
  const Registration* whole = find_registration(writer, memory);
  if (whole == nullptr) fail(SIDELANE_NO_MEMORY, "cannot register the engine's memory; raise its ulimit -l");
  return {whole->remote.advanced(static_cast<std::uint64_t>(chunk - memory.data())), whole->descriptor};
}

std::byte* StagingPool::take() {
  if (share_) return share_->take();
  std::byte* chunk = free_.back();
  free_.pop_back();
  return chunk;
}

bool Region::lend(Writer& writer, const std::byte* address, Registration& result) {
  if (!registration && !is_refused && !writer.register_memory(memory, role, registration.emplace())) {
    registration.reset();
    is_refused = true;
  }
  if (!registration) return false;
  result.remote = registration->remote.advanced(static_cast<std::uint64_t>(address - memory.data()));
  result.descriptor = registration->descriptor;
  return true;
}

}  // namespace sidelane::core
