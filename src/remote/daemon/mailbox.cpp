#include "remote/daemon/mailbox.hpp"

#include <bit>

#include "messaging/wire.hpp"

namespace sidelane::daemon {

using namespace std::chrono_literals;

void Mailbox::append(const Header& header, std::span<const std::byte> body) {
  std::unique_lock lock(mutex_);
  if (is_closed_) return;
  const std::size_t at = records_.size();
  records_.resize(at + sizeof header + body.size());
  std::memcpy(&records_[at], &header, sizeof header);
  std::copy(body.begin(), body.end(), records_.data() + at + sizeof header);
  bytes_ = records_.size();
  const bool wakes = std::exchange(is_sleeping_, false);
  lock.unlock();
  if (wakes) alarm_.ring();
}

void Mailbox::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  records_ = std::vector<std::byte>();
  bytes_ = 0;
}

bool Mailbox::deliver(TransportEvents& events) {
  if (bytes_ == 0) return false;
  taken_.clear();
  {
    const std::lock_guard lock(mutex_);
    records_.swap(taken_);
    bytes_ = 0;
  }
  for (std::span<const std::byte> rest = taken_; !rest.empty();) {
    const auto header = decode<Header>(rest);
    const std::span body = rest.subspan(sizeof header, header.bytes);
    rest = rest.subspan(sizeof header + header.bytes);
    const auto peer = static_cast<Peer>(header.subject);
    const auto text = [&] { return std::string(reinterpret_cast<const char*>(body.data()), body.size()); };
    switch (header.kind) {
      case Kind::frame: events.on_frame(peer, body); break;
      case Kind::signal: events.on_signal(Token{header.subject}); break;
      case Kind::written: events.on_written(Token{header.subject}); break;
      case Kind::lost: events.on_lost(peer, text()); break;
      case Kind::cut_off: events.on_cut_off(peer, text()); break;
    }
  }
  return true;
}

bool Mailbox::may_sleep() {
  const std::lock_guard lock(mutex_);
  is_sleeping_ = records_.empty();
  return is_sleeping_;
}

Mailbox& Mailboxes::add(Peer rank, const Alarm& alarm) {
  const std::lock_guard lock(mutex_);
  return mailboxes_.try_emplace(rank, alarm).first->second;
}

Mailbox* Mailboxes::find(Peer rank) {
  const std::lock_guard lock(mutex_);
  const auto found = mailboxes_.find(rank);
  return found == mailboxes_.end() ? nullptr : &found->second;
}

Waitable::Watch MailboxTransport::prepare_to_sleep(bool /*expecting*/) {
  return {.limit = mailbox_.may_sleep() ? Clock::duration::max() : 0s};
}

InProcessTransport::InProcessTransport(Peer self, Mailboxes& all, const Alarm& alarm, const ChunkPool& pool,
                                       std::optional<std::uint64_t> eager_limit)
    : MailboxTransport(self, all.add(self, alarm), pool),
      all_(all),
      eager_limit_(eager_limit.value_or(16 * KiB)) {}

Mailbox* InProcessTransport::mailbox_of(Peer peer) {
  Mailbox*& known = known_[peer];
  if (known == nullptr) known = all_.find(peer);
  return known;
}

std::byte* InProcessTransport::reserve(Peer peer, std::size_t bytes) {
  if (const Mailbox* to = mailbox_of(peer); to != nullptr && to->is_full()) {
    has_found_one_full_ = true;
    return nullptr;
  }
  if (frame_.size() < bytes) frame_.resize(bytes);
  return frame_.data();
}

void InProcessTransport::commit(Peer peer, std::size_t bytes) {
  if (Mailbox* to = mailbox_of(peer)) to->on_frame(self_, {frame_.data(), bytes});
}

// The peer's last frames are in our mailbox by now, so the loss comes after them.
void InProcessTransport::probe(Peer peer) {
  if (const Mailbox* theirs = mailbox_of(peer); theirs == nullptr || theirs->is_closed())
    mailbox_.on_lost(peer, "its process has ended or closed its context");
}

// A worker never waits, so a full mailbox is soon empty, and nothing needs to signal that.
Waitable::Watch InProcessTransport::prepare_to_sleep(bool expecting) {
  Watch watch = MailboxTransport::prepare_to_sleep(expecting);
  if (std::exchange(has_found_one_full_, false)) watch.limit = std::min<Clock::duration>(watch.limit, 50us);
  return watch;
}

bool InProcessTransport::register_memory(std::span<const std::byte> memory, Role /*role*/,
                                         Registration& result) {
  result = {{reinterpret_cast<std::uintptr_t>(memory.data())}};
  return pool_.is_chunk(memory);
}

// The address is another executor's own word: no frame from outside the process comes by this transport.
std::byte* InProcessTransport::view_target(const RemoteMemory& target) {
  return std::bit_cast<std::byte*>(target.address);
}

void InProcessTransport::write(const Write& write) {
  if (Mailbox* to = mailbox_of(write.peer)) to->on_signal(write.signal);
  mailbox_.on_written(write.cookie);
}

}  // namespace sidelane::daemon
