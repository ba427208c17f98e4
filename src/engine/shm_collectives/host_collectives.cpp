// Setting up, and the collectives in which several ranks read the same data: broadcast and allgather.
#include "engine/shm_collectives/host_collectives.hpp"

#include <numeric>

#include "base/error.hpp"

namespace sidelane::core {

namespace {

std::vector<int> ranks_on_this_host(const HostSegment& segment, const TeamState& team) {
  const Hosts hosts = segment.hosts().subset(*team.peers);
  const RankSpan<int> here = hosts.members(hosts.of(team.topology.rank));
  return {here.begin(), here.end()};
}

HostTree tree_of(const HostSegment& segment, const TeamState& team, const SlotChannel& channel) {
  std::vector<Locality> localities(channel.size());
  for (int rank = 0; rank < channel.size(); ++rank)
    localities[rank] = segment.locality((*team.peers)[channel.team_rank(rank)]);
  return {localities, channel.rank(), segment.is_oversubscribed()};
}

}  // namespace

HostCollectives::HostCollectives(const HostResources& host, const TeamState& team, std::uint64_t series)
    : channel_(host.segment, *host.payloads, series, ranks_on_this_host(*host.segment, team),
               team.topology.rank, host.limits),
      scratch_(*host.scratch),
      buffers_(host.buffers),
      tree_(tree_of(*host.segment, team, channel_)),
      all_(size()) {
  std::iota(all_.begin(), all_.end(), 0);
  for (int round = 0; round < size(); ++round) {
    if (const int partner = (round + size() - rank()) % size(); partner != rank()) others_.push_back(partner);
  }
}

void HostCollectives::fail_with_current_error() { channel_.fail(current_error()); }

// Several steps even for data of middle size, so that the writer's copy and the readers' overlap.
std::uint64_t HostCollectives::step_bytes(std::uint64_t total) const {
  const std::uint64_t bytes = std::min(std::max(round_up(total / 4, 4 * KiB), 8 * KiB), slot_chunk_bytes);
  return element_ == 1 ? bytes : bytes - bytes % element_;
}

void HostCollectives::publish(std::uint32_t step, PackedBuffer data, std::size_t bytes,
                              std::span<const int> readers) {
  if (readers.empty()) return;
  data.read(0, bytes, channel_.claim(step, bytes));
  channel_.publish(step, bytes, {readers, step + 1});
}

void HostCollectives::check_size(int sender, std::uint64_t sent, std::uint64_t expected) const {
  if (!channel_.signature().fits(sent, expected))
    throw unlike_sizes(channel_.signature(), channel_.team_rank(sender), sent, channel_.team_rank(rank()),
                       expected);
}

RemoteMemory HostCollectives::share(PackedBuffer buffer, std::uint64_t bytes) const {
  if (!buffers_ || buffer.data() == nullptr || bytes == 0) return {};
  return buffers_->describe({buffer.data(), bytes});
}

SharedBuffers::View HostCollectives::view(const RemoteMemory& shared, std::uint64_t bytes) const {
  SharedBuffers::View view = buffers_->view(shared, bytes);
  if (!view) fail(SIDELANE_NO_MEMORY, "cannot map {} bytes of a peer's shared buffer", bytes);
  return view;
}

// Returns whether the readers will copy straight from the buffer.
bool HostCollectives::announce(PackedBuffer buffer, std::uint64_t bytes, std::span<const int> readers) {
  Announcement announcement{bytes, share(buffer, bytes)};
  publish(0, reinterpret_cast<std::byte*>(&announcement), sizeof announcement, readers);
  return SharedBuffers::is_shared(announcement.shared);
}

// Null if the data follows in steps.
SharedBuffers::View HostCollectives::read_announcement(int writer, std::uint64_t bytes) {
  const auto announcement = decode<Announcement>(channel_.read(writer, 0));
  check_size(writer, announcement.bytes, bytes);
  return SharedBuffers::is_shared(announcement.shared) ? view(announcement.shared, bytes) : nullptr;
}

// The top group and the root's own children read from the root, and all others from their parents.
void HostCollectives::broadcast(PackedBuffer buffer, std::uint64_t bytes, int root) {
  const int source = tree_.parent.value_or(root);
  std::span<const std::byte> data;
  if (rank() != root) data = channel_.read(source, 0);
  if (channel_.signature().collective == Collective::bcast) bytes = channel_.signature().bytes;
  if (bytes > 8 * KiB) return broadcast_large(buffer, bytes, root, source);
  if (rank() == root) return publish(0, buffer, bytes, others_);
  publish(0, const_cast<std::byte*>(data.data()), bytes, tree_.children);
  buffer.write(0, bytes, data.data());
}

void HostCollectives::broadcast_large(PackedBuffer buffer, std::uint64_t bytes, int root, int source) {
  const std::uint64_t most = step_bytes(bytes);
  if (rank() == root) {
    const bool is_shared = announce(buffer, bytes, others_);
    channel_.advance(channel_.end_of_phase());  // it reads nothing, and its parent must not wait for it
    if (is_shared) return channel_.await_end_of_phase(others_);
    for (std::uint64_t done = 0; done < bytes; done += most)
      publish(1 + done / most, buffer.from(done), std::min(most, bytes - done), others_);
    return;
  }

  const auto pass_on = [&](std::uint32_t step) {
    const std::span<const std::byte> data = channel_.read(source, step);
    publish(step, const_cast<std::byte*>(data.data()), data.size(), tree_.children);
    return data;
  };
  pass_on(0);
  if (const SharedBuffers::View shared = read_announcement(source, bytes)) {
    buffer.write(0, bytes, shared.get());
    return channel_.check_still_in_call(root);
  }
  for (std::uint32_t step = 1; (step - 1) * most < bytes; ++step) {
    channel_.advance(step);
    const std::span<const std::byte> data = pass_on(step);
    buffer.write((step - 1) * most, data.size(), data.data());
  }
}

void HostCollectives::allgather(PackedBuffer input, PackedBuffer output, const Partition& blocks) {
  // By the total, which the signature holds, so that ranks whose blocks differ still take the same path.
  if (blocks.total() >
      one_step_bytes * (channel_.signature().collective == Collective::allgather ? size() : 1)) {
    std::uint64_t largest = 0;
    for (int block = 0; block < blocks.count(); ++block) largest = std::max(largest, blocks.bytes(block));
    return allgather_large(input, output, blocks, largest);
  }
  publish(0, input, blocks.bytes(rank()), others_);
  channel_.prefetch(others_, 0);
  input.copy_to(output.from(blocks.offset(rank())), blocks.bytes(rank()));
  for (const int writer : others_) {
    const std::span<const std::byte> data = channel_.read(writer, 0);
    check_size(writer, data.size(), blocks.bytes(writer));
    output.write(blocks.offset(writer), data.size(), data.data());
  }
  channel_.note_all_entered();
}

// Step by step over all writers, since a writer's slot is free only when all have read it.
void HostCollectives::allgather_large(PackedBuffer input, PackedBuffer output, const Partition& blocks,
                                      std::uint64_t largest) {
  const std::uint64_t most = step_bytes(4 * largest);
  const auto part_of = [&](int writer, std::uint64_t done) {
    return std::min(most, blocks.bytes(writer) - std::min(done, blocks.bytes(writer)));
  };
  const bool is_shared = announce(input, blocks.bytes(rank()), others_);
  const auto send = [&](std::uint64_t done) {
    const std::uint64_t bytes = part_of(rank(), done);
    if (bytes == 0 || is_shared) return;
    publish(1 + done / most, input.from(done), bytes, others_);
    input.from(done).copy_to(output.from(blocks.offset(rank()) + done), bytes);  // while it is in the cache
  };
  send(0);
  if (is_shared) input.copy_to(output.from(blocks.offset(rank())), blocks.bytes(rank()));

  streaming_.clear();
  for (const int writer : others_) {
    if (const SharedBuffers::View shared = read_announcement(writer, blocks.bytes(writer))) {
      output.write(blocks.offset(writer), blocks.bytes(writer), shared.get());
      channel_.check_still_in_call(writer);
    } else {
      streaming_.push_back(writer);
    }
  }
  channel_.note_all_entered();
  for (std::uint64_t done = 0; done < largest; done += most) {
    channel_.advance(1 + done / most);
    send(done + most);
    for (const int writer : streaming_) {
      if (const std::uint64_t bytes = part_of(writer, done); bytes > 0)
        output.write(blocks.offset(writer) + done, bytes, channel_.read(writer, 1 + done / most).data());
    }
  }
  channel_.advance(channel_.end_of_phase());
  if (is_shared) channel_.await_end_of_phase(others_);
}

}  // namespace sidelane::core
