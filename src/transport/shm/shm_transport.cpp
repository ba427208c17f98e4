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

using Sleep = Segment::Sleep;

// Below this, two copies through a ring that stays in cache beat pinning pages for one.
constexpr std::uint64_t single_copy_from = 256 * KiB;
// So that a peer that keeps writing cannot starve the others.
constexpr int frames_per_poll = 64;

// Each side stores, fences and then looks at what the other stores, so that at least one of them sees the
// other.
void store_load_fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

}  // namespace

ShmTransport::ShmTransport(const Bootstrap& bootstrap, std::span<const int> members, std::uint64_t job,
                           bool single_copy)
    : job_(job),
      identity_(hash_pair(job, bootstrap.rank())),
      member_(std::find(members.begin(), members.end(), bootstrap.rank()) - members.begin()),
      file_(bootstrap, members, Segment::fixed_bytes(members.size())),
      link_of_(bootstrap.size()) {
  bootstrap.run_or_fail_all([&] {
    segment_.emplace(file_.file(), members.size());
    buffers_ = std::make_shared<SharedBuffers>(file_.file(), Segment::fixed_bytes(members.size()));
  });
  const std::vector<PeerInfo> infos =
      bootstrap.gather(PeerInfo{getpid(), reinterpret_cast<std::uintptr_t>(&identity_)});
  for (std::size_t other = 0; other < members.size(); ++other) {
    if (other == member_) continue;
    link_of_[members[other]] = static_cast<std::uint32_t>(links_.size());
    links_.push_back({Peer{members[other]}, other, infos[members[other]],
                      RingWriter(segment_->ring(member_, other)), RingReader(segment_->ring(other, member_)),
                      single_copy ? Readable::unknown : Readable::no});
  }
}

SharedMemory ShmTransport::allocate(std::size_t bytes) {
  const std::uint64_t offset = segment_->grow(bytes);
  Mapping memory(file_.file(), offset, bytes);
  buffers_->add(memory, offset);
  return {std::move(memory), FileDescriptor(fcntl(file_.file().get(), F_DUPFD_CLOEXEC, 0), "dup"), offset};
}

Transport::Abilities ShmTransport::abilities() {
  const std::size_t capacity = segment_->ring_capacity();
  return {.frame_bytes = std::min(capacity / 4, 16 * KiB) + 64, .eager_limit = capacity / 4, .reader = this};
}

void ShmTransport::wake(const Link& other, Sleep if_at_least) {
  store_load_fence();
  const std::atomic_ref<Sleep> sleep = segment_->sleep(other.member);
  if (sleep.load(std::memory_order_relaxed) >= if_at_least && sleep.exchange(Sleep::awake) != Sleep::awake) {
    file_.wake(other.member);
  }
}

void ShmTransport::commit(Peer peer, std::size_t bytes) {
  Link& to = link(peer);
  to.out.commit(bytes);
  wake(to, Sleep::until_frame);
}

bool ShmTransport::take_frames(Link& from, TransportEvents& events) {
  int frames = 0;
  for (auto frame = from.in.peek(); !frame.empty() && frames < frames_per_poll;
       frame = from.in.peek(), ++frames) {
    events.on_frame(from.peer, frame);
    from.in.pop(frame);
  }
  if (from.in.has_freed_much()) wake(from, Sleep::until_frame_or_room);
  return frames > 0;
}

bool ShmTransport::poll(TransportEvents& events) {
  bool any = false;
  for (Link& from : links_) {
    if (take_frames(from, events)) {
      any = true;
    } else if (std::exchange(from.gone, false)) {  // only now, since it may have sent all that we need
      events.on_lost(from.peer, "its process has ended or closed its context");
      any = true;
    }
  }
  return any;
}

void ShmTransport::probe(Peer peer) {
  link(peer).gone = !is_connected(peer) || !file_.is_alive(link(peer).member);
}

// As in a sequence lock: we set the flag before our buffers change, and a reader looks at it after its copy.
void ShmTransport::disconnect() {
  segment_->disconnected(member_).store(true, std::memory_order_relaxed);
  store_load_fence();
}

bool ShmTransport::is_connected(Peer peer) {
  store_load_fence();
  return !segment_->disconnected(link(peer).member).load(std::memory_order_relaxed);
}

Waitable::Watch ShmTransport::prepare_to_sleep(bool /*expecting*/) {
  const bool needs_room =
      std::any_of(links_.begin(), links_.end(), [](const Link& to) { return to.out.blocked(); });
  segment_->sleep(member_).store(needs_room ? Sleep::until_frame_or_room : Sleep::until_frame,
                                 std::memory_order_relaxed);
  store_load_fence();
  const bool missed = std::any_of(links_.begin(), links_.end(), [](Link& other) {
    return !other.in.peek().empty() || other.out.take_new_room() || other.gone;
  });
  return {file_.doorbell().descriptor(), POLLIN, missed ? Clock::duration::zero() : Clock::duration::max()};
}

void ShmTransport::wake_up(bool signalled) {
  segment_->sleep(member_).store(Sleep::awake, std::memory_order_relaxed);
  if (signalled) file_.doorbell().silence();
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
    const bool ok = read(peer, {from.info.identity_address}, std::as_writable_bytes(std::span(&identity, 1)));
    from.readable = ok && identity == hash_pair(job_, index(peer)) ? Readable::yes : Readable::no;
  }
  return from.readable == Readable::yes;
}

bool ShmTransport::read(Peer peer, const RemoteMemory& remote, std::span<std::byte> into) {
  const iovec here{into.data(), into.size()};
  const iovec there{std::bit_cast<void*>(remote.address), into.size()};
  return process_vm_readv(static_cast<pid_t>(link(peer).info.process), &here, 1, &there, 1, 0) ==
         std::ssize(into);
}

}  // namespace sidelane::core
