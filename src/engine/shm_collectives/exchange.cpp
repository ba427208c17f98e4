// The collectives in which each block has one reader: all-to-all, gather, scatter and reduce-scatter.
//
// A large one goes in rounds, in each of which a rank has one partner. A writer's blocks form one stream in
// the order of its rounds, which is cut into steps, and a reader takes its block from the steps that hold it.
// A slot waits only for readers in the same or earlier rounds, so the ranks cannot deadlock.
#include "engine/shm_collectives/host_collectives.hpp"

namespace sidelane::core {
namespace {

// A writer's first step starts with one of these for each reader, as neither knows the other's sizes.
struct BlockEntry {
  enum Place : std::uint64_t { in_this_step, in_later_steps, in_shared_buffer };

  Place place : 2;
  std::uint64_t start : 62;
  std::uint64_t bytes;
};

// A writer's entries or blocks are in rank order and leave out its own.
std::size_t position_of(int reader, int writer, bool is_only_reader) {
  return is_only_reader ? 0 : reader - (reader > writer ? 1 : 0);
}

}  // namespace

class HostCollectives::LargeExchange {
 public:
  LargeExchange(HostCollectives& host, const Exchange& what)
      : host_(host), channel_(host.channel_), what_(what) {}
  LargeExchange(const LargeExchange&) = delete;
  ~LargeExchange() { incoming_.clear(); }

  void run() {
    if (!what_.send.peers.empty()) publish_entries();
    send_if_free();
    channel_.prefetch(what_.receive.peers, 0);

    for (const int source : what_.receive.peers) incoming_.push_back(read_entry(source));
    if (std::ssize(incoming_) == host_.size() - 1) channel_.note_all_entered();

    std::uint64_t stream_offset = 0;  // of our block for the source, in place
    for (const Incoming& incoming : incoming_) {
      receive(incoming, stream_offset);
      stream_offset += incoming.bytes;
    }
    channel_.advance(channel_.end_of_phase());
    while (sent_ < streamed_bytes_) send_step();
    if (is_shared_) channel_.await_end_of_phase(what_.send.peers);
  }

 private:
  void publish_entries() {
    const Blocks& send = what_.send;
    std::uint64_t total = 0;
    for (const int reader : send.peers) total += send.bytes(reader);
    const std::size_t entries_bytes = send.peers.size() * sizeof(BlockEntry);
    const bool fits = entries_bytes + total <= one_step_bytes;
    const RemoteMemory shared =
        fits || what_.is_in_place ? RemoteMemory() : host_.share(send.buffer, send.sizes->total());
    is_shared_ = SharedBuffers::is_shared(shared);
    const std::size_t bytes = entries_bytes + (fits ? total : sizeof shared);
    std::byte* room = channel_.claim(0, bytes);
    if (!fits) std::memcpy(room + entries_bytes, &shared, sizeof shared);

    std::uint64_t start = 0;
    for (const int reader : send.peers) {
      BlockEntry entry{BlockEntry::in_later_steps, start, send.bytes(reader)};
      if (is_shared_) entry = {BlockEntry::in_shared_buffer, send.offset(reader), entry.bytes};
      if (fits) {
        entry = {BlockEntry::in_this_step, entries_bytes + start, entry.bytes};
        send.buffer.read(send.offset(reader), entry.bytes, room + entry.start);
      }
      std::memcpy(room + position_of(reader, host_.rank(), what_.to_one_rank) * sizeof entry, &entry,
                  sizeof entry);
      start += entry.bytes;
    }
    channel_.publish(0, bytes, {send.peers, fits ? channel_.end_of_phase() : 1});
    if (!fits && !is_shared_) streamed_bytes_ = total;
  }

  Incoming read_entry(int source) {
    const std::span<const std::byte> step = channel_.read(source, 0);
    const auto entry = decode<BlockEntry>(
        step.subspan(position_of(host_.rank(), source, what_.to_one_rank) * sizeof(BlockEntry)));
    host_.check_size(source, entry.bytes, what_.receive.bytes(source));
    Incoming incoming{source, entry.start, entry.bytes, nullptr, nullptr};
    if (entry.place == BlockEntry::in_this_step) incoming.data = step.data() + entry.start;
    if (entry.place == BlockEntry::in_shared_buffer && entry.bytes > 0) {
      const auto shared = decode<RemoteMemory>(step.last(sizeof(RemoteMemory)));
      incoming.shared = host_.view(shared.advanced(entry.start), entry.bytes);
      incoming.data = incoming.shared.get();
    }
    return incoming;
  }

  [[nodiscard]] std::uint32_t step_at(std::uint64_t offset) const { return 1 + offset / step_bytes_; }
  bool can_send() { return sent_ < streamed_bytes_ && channel_.is_free(step_at(sent_)); }
  void send_if_free() {
    if (can_send()) send_step();
  }

  void send_step() {
    const Blocks& send = what_.send;
    const std::uint32_t step = step_at(sent_);
    const std::size_t bytes = std::min(step_bytes_, streamed_bytes_ - sent_);
    std::byte* room = channel_.claim(step, bytes);
    const std::size_t first_reader = reader_;
    std::size_t last_reader = reader_;
    for (std::size_t filled = 0; filled < bytes;) {
      const int reader = send.peers[last_reader = reader_];
      const std::size_t part = std::min(bytes - filled, send.bytes(reader) - sent_to_reader_);
      send.buffer.read(send.offset(reader) + sent_to_reader_, part, room + filled);
      filled += part;
      sent_to_reader_ += part;
      if (sent_to_reader_ < send.bytes(reader)) continue;
      sent_to_reader_ = 0;
      ++reader_;
    }
    channel_.publish(step, bytes,
                     {send.peers.subspan(first_reader, last_reader + 1 - first_reader), step + 1, true});
    sent_ += bytes;
  }

  // How much of a block may be overwritten: in place, only what has been sent.
  [[nodiscard]] std::uint64_t writable(const Incoming& incoming, std::uint64_t stream_offset) const {
    if (!what_.is_in_place || sent_ == streamed_bytes_) return incoming.bytes;
    return std::min(sent_ - std::min(sent_, stream_offset), incoming.bytes);
  }

  void receive(const Incoming& incoming, std::uint64_t stream_offset) {
    const std::uint64_t round = channel_.round_with(incoming.source);
    const bool is_first = &incoming == incoming_.data();
    for (std::uint64_t done = 0; done < incoming.bytes;) {
      const std::uint32_t step = step_at(incoming.start + done);
      channel_.advance(round + (incoming.data == nullptr ? step : 0));
      const auto can_receive = [&] {
        return writable(incoming, stream_offset) > done &&
               (incoming.data != nullptr || channel_.is_published(incoming.source, step));
      };
      channel_.wait([&] { return can_send() || can_receive(); }, SlotChannel::anyone);
      send_if_free();
      if (!can_receive()) continue;

      std::span<const std::byte> data;
      if (incoming.data == nullptr) {
        data = channel_.read(incoming.source, step).subspan((incoming.start + done) % step_bytes_);
      } else {  // a step at a time while we have steps to send ourselves
        data = {incoming.data + done, sent_ < streamed_bytes_ ? step_bytes_ : incoming.bytes - done};
      }
      data = data.first(std::min(data.size(), writable(incoming, stream_offset) - done));
      host_.deposit(what_, incoming.source, is_first, done, data);
      done += data.size();
    }
    if (incoming.shared) channel_.check_still_in_call(incoming.source);
  }

  HostCollectives& host_;
  SlotChannel& channel_;
  const Exchange& what_;
  std::vector<Incoming>& incoming_ = host_.incoming_;
  std::uint64_t step_bytes_ = host_.step_bytes(4 * slot_chunk_bytes);
  bool is_shared_ = false;
  std::uint64_t streamed_bytes_ = 0;
  std::uint64_t sent_ = 0;
  std::size_t reader_ = 0;  // whose block the stream has reached
  std::uint64_t sent_to_reader_ = 0;
};

void HostCollectives::deposit(const Exchange& what, int source, bool is_first, std::uint64_t offset,
                              std::span<const std::byte> data) const {
  if (what.own_operand == nullptr)
    return what.receive.buffer.write(what.receive.offset(source) + offset, data.size(), data.data());
  std::byte* sum = what.receive.buffer.data() + offset;
  reducer_(is_first ? what.own_operand + offset : sum, data.data(), sum, data.size());
}

// All of a writer's blocks in one step.
void HostCollectives::exchange_small(const Exchange& what, std::uint64_t block) {
  if (const std::span readers = what.send.peers; !readers.empty()) {
    const std::size_t bytes = readers.size() * block;
    const std::size_t before_own = what.to_one_rank ? bytes : rank() * block;
    std::byte* room = channel_.claim(0, bytes);
    what.send.buffer.read(0, before_own, room);
    what.send.buffer.read(before_own + block, bytes - before_own, room + before_own);
    channel_.publish(0, bytes, {readers, channel_.end_of_phase()});
  }
  channel_.prefetch(what.receive.peers, 0);
  for (const int source : what.receive.peers) {
    const std::span<const std::byte> step = channel_.read(source, 0);
    deposit(what, source, source == what.receive.peers[0], 0,
            step.subspan(position_of(rank(), source, what.to_one_rank) * block, block));
  }
  if (std::ssize(what.receive.peers) == size() - 1) channel_.note_all_entered();
}

void HostCollectives::exchange(const Exchange& what) {
  if (what.send.peers.empty() && what.receive.peers.empty()) return;
  const std::uint64_t block = (what.send.peers.empty() ? what.receive : what.send).sizes->bytes(0);
  if (what.is_regular && block * (what.to_one_rank ? 1 : size() - 1) <= one_step_bytes)
    return exchange_small(what, block);
  LargeExchange(*this, what).run();
}

void HostCollectives::gather(PackedBuffer buffer, const Partition& blocks, int root, bool is_regular) {
  Exchange what{.is_regular = is_regular, .to_one_rank = true};
  rank() == root ? what.receive = {buffer, &blocks, others_} : what.send = {buffer, &blocks, only(root)};
  exchange(what);
}

void HostCollectives::scatter(PackedBuffer buffer, const Partition& blocks, int root, bool is_regular) {
  Exchange what{.is_regular = is_regular};
  rank() == root ? what.send = {buffer, &blocks, others_} : what.receive = {buffer, &blocks, only(root)};
  exchange(what);
}

}  // namespace sidelane::core
