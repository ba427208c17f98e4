#include "messaging/staging.hpp"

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
    if (is_small && writer.is_costly_to_register(region->memory, region->role) && usable(writer, user) &&
        !exhausted())
      return Way::staged;
    if (region != nullptr && region->lend(writer, address, result)) return Way::direct;
    // One message may still fit the limit on locked memory.
    if (writer.register_memory(memory, role_, result)) return Way::direct;
  }
  return usable(writer, user) ? Way::staged : Way::frames;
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
