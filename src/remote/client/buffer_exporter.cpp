#include "remote/client/buffer_exporter.hpp"

namespace sidelane::core {
namespace {

// Up to here a copy in the descriptor is cheaper than a registration, or than a round trip to fetch it.
constexpr std::uint64_t most_carried = 4 * KiB;
// Beyond one for each block. With more, it is quicker for the rank's thread to pack the pieces.
constexpr std::size_t most_registered_runs = 16;
constexpr std::size_t most_attached_runs = 4096;

}  // namespace

std::uint64_t access_needed(const Operation& operation, Space space) {
  std::uint64_t access =
      operation.divides && space == Space::receive ? RankEnd::readable | RankEnd::writable : 0;
  // A shorter broadcast may take another tree, in which this rank passes the data on.
  if (operation.shape.accepts_less && operation.shape.collective == Collective::bcast)
    access = RankEnd::readable;
  for (const Step& step : operation.schedule ? operation.schedule->steps() : std::span<const Step>()) {
    if (step.bytes == 0) continue;
    if (step.has_source() && step.source_space == space) access |= RankEnd::readable;
    if (step.has_target() && step.target_space == space) access |= RankEnd::writable;
    if (step.action == Action::reduce && step.target_space == space) access |= RankEnd::readable;
  }
  return access;
}

void BufferExporter::expose(const Operation& operation, Space space, ExportedBuffer& exposure) {
  const bool sending = space == Space::send;
  const Layout& layout = sending ? operation.send : operation.receive;
  // A predecessor may yet write the buffer, and a block must be in place when it is announced.
  const bool must_stay = operation.after != nullptr || (!sending && !operation.block_steps.empty());
  exposure.clear();
  exposure.way = ExportedBuffer::Way::carried;
  if (layout.size() <= (must_stay ? 0 : most_carried)) return;

  exposure.way = ExportedBuffer::Way::relayed;
  const std::uint64_t access = link_ ? access_needed(operation, space) : RankEnd::readable;
  const std::size_t blocks = (sending ? operation.shape.send : operation.shape.receive).count();
  runs_.clear();
  if (access == 0 || !layout.list_runs(runs_, blocks + (link_ ? most_registered_runs : most_attached_runs)))
    return;
  for (const Layout::Run& run : runs_) {
    if (!expose({pointer_to(run.at), run.bytes}, access, exposure)) return exposure.clear();
  }
  exposure.way = ExportedBuffer::Way::direct;
}

bool BufferExporter::expose(std::span<const std::byte> memory, std::uint64_t access,
                            ExportedBuffer& exposure) {
  RemoteMemory place{reinterpret_cast<std::uintptr_t>(memory.data())};
  if (link_) {
    if (!link_->expose(memory, access, exposure.registrations.emplace_back())) return false;
    place = exposure.registrations.back().remote;
  } else if (const auto* buffer = shared_.find(memory)) {
    place = {static_cast<std::uint64_t>(memory.data() - buffer->memory.data()), {buffer->value}};
  }
  exposure.runs.push_back(run_of(memory.size(), place));
  return true;
}

void BufferExporter::keep(std::span<const std::byte> memory, std::uint64_t id) {
  link_ ? link_->registrar().keep(memory) : shared_.insert(memory, id);
}

std::uint64_t BufferExporter::forget(std::span<const std::byte> memory) {
  if (link_) link_->registrar().forget(memory.data());
  const auto* buffer = shared_.find(memory);
  const std::uint64_t id = buffer == nullptr ? 0 : buffer->value;
  shared_.erase(memory.data());
  return id;
}

Built<control::Buffer> build_buffer(MessageBuilder& builder, const Partition& blocks, const Layout& layout,
                                    const ExportedBuffer& exposure) {
  Built<flatbuffers::Vector<std::uint64_t>> sizes;
  if (!blocks.is_even())
    sizes = builder.CreateVector<std::uint64_t>(
        blocks.count(), [&](std::size_t i) { return blocks.bytes(static_cast<int>(i)); });
  const auto partition =
      control::CreateBlocks(builder, blocks.count(), blocks.is_even() ? blocks.bytes(0) : 0, sizes);
  Built<flatbuffers::Vector<std::uint8_t>> carried;
  Built<flatbuffers::Vector<const control::Run*>> runs;
  if (exposure.way == ExportedBuffer::Way::carried)
    carried = build_bytes(builder, layout.size(), [&](std::span<std::byte> room) { layout.pack(0, room); });
  if (exposure.way == ExportedBuffer::Way::direct) runs = builder.CreateVectorOfStructs(exposure.runs);
  return control::CreateBuffer(builder, partition, layout.size(), carried, runs);
}

}  // namespace sidelane::core
