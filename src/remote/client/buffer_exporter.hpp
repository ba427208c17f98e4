// Opens a rank's buffers to an engine in another process, no wider and no longer than an operation needs.
#pragma once

#include "engine/operation.hpp"
#include "remote/protocol/fields.hpp"
#include "transport/fabric/memory_link.hpp"

namespace sidelane::core {

// One of an operation's two buffers. The engine can reach it for as long as this lives.
struct ExportedBuffer {
  enum class Way { carried, direct, relayed };

  void clear() {
    runs.clear();
    registrations.clear();
  }

  Way way{};
  std::vector<control::Run> runs;
  std::vector<Registration> registrations;
};

// What the operation's schedule does to a buffer, as RankEnd::Access.
std::uint64_t access_needed(const Operation& operation, Space space);

class BufferExporter {
 public:
  // For a DPU. Without a link the engine is a node daemon, which needs only addresses.
  void open_link(Discovery& found, const LinkOffer& engine) { link_.emplace(found, engine); }
  RankEnd* link() { return link_ ? &*link_ : nullptr; }

  // With a link, the operation must have its schedule, or none if it cannot be planned.
  void expose(const Operation& operation, Space space, ExportedBuffer& exposure);
  // False if it cannot be registered.
  bool expose(std::span<const std::byte> memory, std::uint64_t access, ExportedBuffer& exposure);

  // Sidelane's own buffers. `id` is a node daemon's name for one that it shares.
  void keep(std::span<const std::byte> memory, std::uint64_t id);
  // Returns the id.
  std::uint64_t forget(std::span<const std::byte> memory);

 private:
  std::optional<RankEnd> link_;
  AddressMap<std::uint64_t> shared_;
  std::vector<Layout::Run> runs_;
};

Built<control::Buffer> build_buffer(MessageBuilder& builder, const Partition& blocks, const Layout& layout,
                                    const ExportedBuffer& exposure);

}  // namespace sidelane::core
