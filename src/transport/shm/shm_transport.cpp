#include "transport/shm/shm_transport.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace sidelane::core {
namespace {

// Below this, two copies through a ring beat pinning pages for one, even between cores that share no cache.
constexpr std::uint64_t single_copy_from = 32 * KiB;
// So that a peer that keeps writing cannot starve the others.
constexpr std::size_t frames_per_poll = 64;
// Nothing signals that a ring has been unlocked, or that the kernel has memory again.
constexpr Clock::duration shm_retry_pause = std::chrono::microseconds(200);

}  // namespace

// Peers read the header only after a frame of ours, which publishes it.
ShmTransport::ShmTransport(std::shared_ptr<SharedFile> file, const HostMap& where, std::uint64_t job,
                           bool single_copy)
    : file_(std::move(file)),
      members_(where.members),
      member_(where.member),
      job_(job),
      identity_(hash_pair(job, members_[member_])),
      single_copy_(single_copy),
      inbox_(inbox_of(member_)),
      buffers_(std::make_shared<SharedBuffers>(file_->file(), file_->end_of_fixed_part())) {
  for (std::size_t ring = 0; ring < inbox_.rings(); ++ring) rings_.emplace_back(inbox_.ring(ring));
  inbox_.header().process.store(getpid(), std::memory_order_relaxed);
  inbox_.header().identity_address.store(reinterpret_cast<std::uintptr_t>(&identity_),
                                         std::memory_order_relaxed);
}

ShmTransport::Link& ShmTransport::add_link(Peer peer) {
  const std::size_t member =
      std::lower_bound(members_.begin(), members_.end(), static_cast<int>(peer)) - members_.begin();
  return links_.get(
      peer, Link{member, {inbox_of(member), member_}, single_copy_ ? Readable::unknown : Readable::no});
}

SharedMemory ShmTransport::allocate(std::size_t bytes) {
  const std::uint64_t offset = file_->grow(bytes);
  Mapping memory(file_->file(), offset, bytes);
  buffers_->add(memory, offset);
  return {std::move(memory), FileDescriptor(fcntl(file_->file().get(), F_DUPFD_CLOEXEC, 0), "dup"), offset};
}

Transport::Abilities ShmTransport::abilities() {
  return {.frame_bytes = 16 * KiB + Ring::line,
          .eager_limit = std::min<std::uint64_t>(Inbox::ring_capacity(members_.size()) / 4, single_copy_from),
          .reader = this};
}

// The sleep is marked as ended only after the doorbell has rung. If we stop before that, or cannot ring, the
// next writer still does. If the other has begun a new sleep meanwhile, that has another number, and stays.
void ShmTransport::wake(const Inbox& other, std::size_t member) {
  std::uint32_t sleep = other.header().sleep.load(std::memory_order_relaxed);
  if (sleep == 0) return;
  if (file_->wake(member)) {
    other.header().sleep.compare_exchange_strong(sleep, 0, std::memory_order_relaxed);
  } else if (std::find(unwoken_.begin(), unwoken_.end(), member) == unwoken_.end()) {
    unwoken_.push_back(member);
  }
}

std::byte* ShmTransport::reserve(Peer peer, std::size_t bytes) {
  Link& to = link(peer);
  std::byte* room = to.out.reserve(bytes);
  if (room != nullptr) {
    reserved_ = &to;
  } else if (!std::exchange(to.is_listed, true)) {
    blocked_.push_back(&to);
  }
  return room;
}

void ShmTransport::commit(Peer /*peer*/, std::size_t bytes) {
  Link& to = *std::exchange(reserved_, nullptr);
  to.out.commit(bytes);
  store_load_fence();  // we see that it sleeps, or its prepare_to_sleep() sees the frame
  wake(to.out.inbox(), to.member);
}

bool ShmTransport::take_frames(TransportEvents& events, std::size_t most_of_a_ring) {
  bool any = false;
  bool has_made_room = false;
  for (RingReader& ring : rings_) {
    std::size_t frames = 0;
    for (auto record = ring.peek(); record && frames < most_of_a_ring; record = ring.peek(), ++frames) {
      if (record.writer < members_.size()) events.on_frame(Peer{members_[record.writer]}, record.frame);
      ring.pop(record);
    }
    any |= frames > 0;
    has_made_room |= frames > 0 && ring.has_freed_much();
  }
  if (has_made_room) {
    store_load_fence();
    inbox_.take_waiters([&](std::size_t writer) { wake(inbox_of(writer), writer); });
  }
  return any;
}

bool ShmTransport::poll(TransportEvents& events) {
  if (!unwoken_.empty()) {
    for (const std::size_t member : std::exchange(unwoken_, {})) wake(inbox_of(member), member);
  }
  if (gone_.empty()) return take_frames(events, frames_per_poll);

  // Their last frames may be all that we need, and lie anywhere in the rings.
  const std::vector<Peer> gone = std::exchange(gone_, {});
  take_frames(events, Inbox::ring_capacity(members_.size()) / Ring::line);
  for (const Peer peer : gone) events.on_lost(peer, "its process has ended or closed its context");
  return true;
}

void ShmTransport::probe(Peer peer) {
  if (std::find(gone_.begin(), gone_.end(), peer) != gone_.end()) return;
  if (!is_connected(peer) || !file_->is_alive(link(peer).member)) gone_.push_back(peer);
}

// As in a sequence lock: we set the flag before our buffers change, and a reader looks at it after its copy.
// Release and acquire put our last frames before it.
void ShmTransport::disconnect() {
  if (reserved_ != nullptr) std::exchange(reserved_, nullptr)->out.abandon();
  inbox_.header().is_disconnected.store(true, std::memory_order_release);
  store_load_fence();
}

bool ShmTransport::is_connected(Peer peer) {
  store_load_fence();
  return !link(peer).out.inbox().header().is_disconnected.load(std::memory_order_acquire);
}

// Asks the readers of full rings for a wake-up, and returns for how long that can be relied on.
Clock::duration ShmTransport::await_room() {
  using Obstacle = InboxWriter::Obstacle;
  Clock::duration limit = Clock::duration::max();
  std::erase_if(blocked_, [&](Link* to) {
    if (to->out.obstacle() == Obstacle::locked) limit = std::min(limit, shm_retry_pause);
    if (to->out.obstacle() == Obstacle::full) {
      to->out.inbox().wait_for_room(member_);
      store_load_fence();
      if (to->out.is_still_full()) return false;
      limit = {};
    }
    to->is_listed = false;
    return true;
  });
  return limit;
}

Waitable::Watch ShmTransport::prepare_to_sleep(bool /*expecting*/) {
  inbox_.header().sleep.store((sleeps_ += 2) + 1, std::memory_order_relaxed);
  store_load_fence();
  Clock::duration limit = await_room();
  if (!unwoken_.empty()) limit = std::min(limit, shm_retry_pause);
  const auto has_frame = [](RingReader& ring) { return static_cast<bool>(ring.peek()); };
  if (!gone_.empty() || std::any_of(rings_.begin(), rings_.end(), has_frame)) limit = {};
  return {file_->doorbell().descriptor(), POLLIN, limit};
}

void ShmTransport::wake_up(bool signalled) {
  inbox_.header().sleep.store(0, std::memory_order_relaxed);
  if (signalled) file_->doorbell().silence();
}

const std::byte* ShmTransport::view(const RemoteMemory& remote, std::uint64_t bytes) {
  last_view_ = buffers_->view(remote, bytes);
  return last_view_.get();
}

bool ShmTransport::should_read(Peer peer, std::uint64_t bytes) {
  if (bytes < single_copy_from) return false;
  Link& from = link(peer);
  if (from.readable == Readable::unknown) {
    // Yama or a container may forbid it, and in another PID namespace the number means another process.
    std::uint64_t identity = 0;
    const std::uint64_t address = from.out.inbox().header().identity_address.load(std::memory_order_relaxed);
    const bool ok = read(peer, {address}, std::as_writable_bytes(std::span(&identity, 1)));
    from.readable = ok && identity == hash_pair(job_, index(peer)) ? Readable::yes : Readable::no;
  }
  return from.readable == Readable::yes;
}

bool ShmTransport::read(Peer peer, const RemoteMemory& remote, std::span<std::byte> into) {
  const iovec here{into.data(), into.size()};
  const iovec there{std::bit_cast<void*>(remote.address), into.size()};
  const pid_t process = link(peer).out.inbox().header().process.load(std::memory_order_relaxed);
  return process_vm_readv(process, &here, 1, &there, 1, 0) == std::ssize(into);
}

}  // namespace sidelane::core
