#include "transport/fabric/fabric_transport.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <cstring>
#include <thread>

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_tokens_in_a_frame = 256;

std::uint64_t access_for(Writer::Role role) {
  return (role != Writer::Role::target ? FI_WRITE : 0) | (role != Writer::Role::source ? FI_REMOTE_WRITE : 0);
}

}  // namespace

std::byte* FabricTransport::reserve(Peer peer, std::size_t /*bytes*/) {
  const Link& to = link(peer);
  if (to.credits == 0 || !sends_.has_one_for(to.frames_held)) return nullptr;
  return sends_.next().frame + sizeof(FrameHeader);
}

void FabricTransport::commit(Peer peer, std::size_t bytes) {
  send_frame(link(peer), is_on_trial_ ? FrameKind::trial : FrameKind::payload, bytes);
}

void FabricTransport::send_frame(Link& to, FrameKind kind, std::size_t payload_bytes) {
  Work& work = sends_.next();
  const FrameHeader header{job_, self_, to.frames_sent++,
                           static_cast<std::uint8_t>(std::exchange(to.owed, 0)), kind};
  std::memcpy(work.frame, &header, sizeof header);
  work.frame_bytes = sizeof header + payload_bytes;
  to.contacted = true;
  silence_.reset();
  // The others are not injected, as probes and goodbyes need their completions.
  if (kind < FrameKind::notice) {
    --to.credits;
    if (work.frame_bytes <= inject_bytes_ && to.addresses[frames] != FI_ADDR_NOTAVAIL &&
        to.pending[frames].empty() && !to.gone &&
        fi_inject(endpoint(frames), work.frame, work.frame_bytes, to.addresses[frames]) == 0)
      return;
  }
  sends_.take_next();
  ++to.frames_held;
  work.link = &to;
  submit(work);
}

// A notice needs no credit, or two peers could each wait for the other's. Few are ever under way.
void FabricTransport::queue_notice(Link& to) {
  if (!std::exchange(to.notice_queued, true)) owed_notice_.push(&to);
}

// Any frame returns credits, so tokens go in a notice's place.
void FabricTransport::send_notice(Link& to) {
  to.notice_queued = false;
  if (to.goodbye_sent || to.gone) return;
  if (to.tokens.empty() || to.credits == 0) {
    to.goodbye_sent = to.goodbye_due;
    return send_frame(to, to.goodbye_due ? FrameKind::goodbye : FrameKind::notice, 0);
  }
  const std::size_t count = std::min(to.tokens.size(), most_tokens_in_a_frame);
  const std::size_t left = to.tokens.size() - count;
  std::memcpy(sends_.next().frame + sizeof(FrameHeader), &to.tokens[left], count * sizeof(Token));
  to.tokens.resize(left);
  unsent_tokens_ -= count;
  send_frame(to, FrameKind::tokens, count * sizeof(Token));
  if (to.goodbye_due || (left > 0 && to.credits > 0)) queue_notice(to);
}

void FabricTransport::probe(Peer peer) {
  if (!liveness_.is_usable()) {
    // A broken connection shows only when it is used. Probes must not pile up behind a stopped peer.
    if (!is_sending()) queue_notice(link(peer));
    return;
  }
  const LivenessProbe::Liveness liveness = liveness_.probe(peer, probe_address(peer));
  if (liveness == LivenessProbe::Liveness::dead)
    lose(link(peer), "its process has ended or closed its context");
  if (liveness == LivenessProbe::Liveness::cut_off)
    lose(link(peer), "the network has not reached it for SIDELANE_LINK_TIMEOUT", true);
}

bool FabricTransport::register_memory(std::span<const std::byte> memory, Role role, Registration& result) {
  return registrar_.add(memory, access_for(role), endpoint(writes), result) == 0;
}

bool FabricTransport::is_costly_to_register(std::span<const std::byte> memory, Role role) {
  return chosen_.is_rdma() && registrar_.is_costly(memory, access_for(role));
}

void FabricTransport::write(const Write& write) {
  if (free_writes_.empty()) free_writes_.push_back(&works_.emplace_back());
  Work& work = *free_writes_.back();
  free_writes_.pop_back();
  work.kind = Work::Kind::write;
  work.link = &link(write.peer);
  work.write = write;
  work.key = registrar_.open_key(write.target);
  expect_writes(1);
  if (!work.key) lose(*work.link, "its memory key was refused");
  submit(work);
}

void FabricTransport::submit(Work& work) {
  Fifo<Work*>& pending = work.link->pending[lane_of(work)];
  if (pending.empty()) {
    if (try_issue(work)) return;
    backlogged_.emplace_back(work.link, lane_of(work));
    retry_.reset();
  }
  pending.push(&work);
}

// False if it must be tried again.
bool FabricTransport::try_issue(Work& work) {
  const ssize_t result = work.link->gone ? -FI_ESHUTDOWN : issue(work);
  if (result == -FI_EAGAIN) return false;
  if (result != 0) {
    finished_.push_back(&work);
    lose(*work.link, FabricLibrary::get().strerror(static_cast<int>(-result)));
  }
  return true;
}

ssize_t FabricTransport::issue(Work& work) {
  const Lane lane = endpoints_[writes].transmit ? lane_of(work) : frames;
  fi_addr_t& address = work.link->addresses[lane];
  if (address == FI_ADDR_NOTAVAIL) address = domain_.resolve(address_field(work.link->peer, lane));
  if (address == FI_ADDR_NOTAVAIL) return -FI_EADDRNOTAVAIL;
  if (work.kind == Work::Kind::write) return issue_write(work, endpoint(lane), address);
  return fi_send(endpoint(lane), work.frame, work.frame_bytes, work.descriptor, address, &work);
}

ssize_t FabricTransport::issue_write(Work& work, fid_ep* from, fi_addr_t to) {
  Write& write = work.write;
  work.needs_token = signal_ == WriteSignal::token;
  if (!work.needs_token) {
    const ssize_t result =
        fi_writedata(from, write.source.data(), write.source.size(), write.descriptor,
                     static_cast<std::uint32_t>(write.signal), to, write.target.address, *work.key, &work);
    if (result == 0 || result == -FI_EAGAIN || !is_on_trial_) return result;
    signal_ = WriteSignal::token;
    work.needs_token = true;
  }
  // Any weaker completion would let the token overtake the data.
  const iovec here{const_cast<std::byte*>(write.source.data()), write.source.size()};
  const fi_rma_iov there{write.target.address, write.source.size(), *work.key};
  const fi_msg_rma message{&here, &write.descriptor, 1, to, &there, 1, &work, 0};
  return fi_writemsg(from, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

bool FabricTransport::retry_backlog() {
  while (!unposted_receives_.empty()) {
    Work* work = unposted_receives_.back();
    if (fi_recv(endpoints_[frames].receiver(), work->frame, frame_bytes_, work->descriptor, FI_ADDR_UNSPEC,
                work) != 0)
      break;
    unposted_receives_.pop_back();
  }

  bool any = false;
  std::erase_if(backlogged_, [&](const std::pair<Link*, Lane>& entry) {
    Fifo<Work*>& pending = entry.first->pending[entry.second];
    for (; !pending.empty() && try_issue(*pending.front()); any = true) pending.pop();
    return pending.empty();
  });
  for (; !owed_notice_.empty() && sends_.has_one_for(0); any = true) send_notice(*owed_notice_.pop());
  return any;
}

bool FabricTransport::poll(TransportEvents& events) {
  bool any = read_completions(events);
  any |= retry_backlog();
  for (; !newly_lost_.empty(); any = true) {
    const auto [peer, reason, is_cut_off] = newly_lost_.pop();
    is_cut_off ? events.on_cut_off(peer, reason) : events.on_lost(peer, reason);
  }
  for (; !finished_.empty(); any = true) {
    Work* work = finished_.back();
    finished_.pop_back();
    release(*work, events);
  }
  return any;
}

bool FabricTransport::read_completions(TransportEvents& events) {
  std::array<fi_cq_data_entry, 32> entries;  // NOLINT(*-member-init): filled by the read
  const ssize_t count = fi_cq_read(domain_.completions(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) read_error();
  if (count <= 0) return count == -FI_EAVAIL;
  silence_.reset();
  for (const fi_cq_data_entry& entry : std::span(entries).first(count)) {
    auto* work = static_cast<Work*>(entry.op_context);
    if ((entry.flags & FI_REMOTE_WRITE) != 0 || work == nullptr) {
      if ((entry.flags & FI_REMOTE_CQ_DATA) != 0)
        events.on_signal(Token{static_cast<std::uint32_t>(entry.data)});
    } else if (work->kind == Work::Kind::receive) {
      receive_frame(*work, entry.len, events);
    } else {
      release(*work, events);
    }
  }
  return true;
}

void FabricTransport::read_error() {
  const fi_cq_err_entry failure = domain_.take_failure();
  if (failure.op_context == nullptr) return;
  Work& work = *static_cast<Work*>(failure.op_context);
  finished_.push_back(&work);
  if (work.kind != Work::Kind::receive) lose(*work.link, FabricLibrary::get().strerror(failure.err));
}

void FabricTransport::receive_frame(Work& work, std::size_t bytes, TransportEvents& events) {
  FrameHeader header{};
  std::memcpy(&header, work.frame, sizeof header);
  unposted_receives_.push_back(&work);  // posted again once this poll has used it
  if (bytes < sizeof header || header.job != job_ || index(header.from) >= ranks_) return;

  Link& from = link(header.from);
  if (header.sequence != from.frames_received) {
    // A sender has no more under way than its credits and a few notices.
    if (static_cast<std::uint16_t>(header.sequence - from.frames_received) < 2 * send_frames)
      out_of_order_.try_emplace({header.from, header.sequence}, work.frame, work.frame + bytes);
    return;
  }
  deliver(from, {work.frame, bytes}, events);
  while (const auto later = out_of_order_.extract({header.from, from.frames_received}))
    deliver(from, later.mapped(), events);
}

void FabricTransport::deliver(Link& from, std::span<const std::byte> frame, TransportEvents& events) {
  FrameHeader header{};
  std::memcpy(&header, frame.data(), sizeof header);
  std::span<const std::byte> body = frame.subspan(sizeof header);
  ++from.frames_received;
  from.contacted = true;
  from.credits += header.credits;
  if (header.kind < FrameKind::notice) ++from.owed;
  if (header.kind == (is_on_trial_ ? FrameKind::trial : FrameKind::payload)) {
    events.on_frame(from.peer, body);
  } else if (header.kind == FrameKind::tokens) {
    for (Token token{}; body.size() >= sizeof token; body = body.subspan(sizeof token)) {
      std::memcpy(&token, body.data(), sizeof token);
      events.on_signal(token);
    }
  } else if (header.kind == FrameKind::goodbye) {
    if (!std::exchange(from.goodbye_sent, true) && sends_.has_one_for(0))
      send_frame(from, FrameKind::goodbye, 0);
    lose(from, "it has closed its context");
  }
  if (from.owed >= credits_per_peer_ / 2 || (!from.tokens.empty() && from.credits > 0)) queue_notice(from);
}

void FabricTransport::release(Work& work, TransportEvents& events) {
  switch (work.kind) {
    case Work::Kind::receive: unposted_receives_.push_back(&work); break;
    case Work::Kind::send:
      --work.link->frames_held;
      sends_.give_back(work);
      break;
    case Work::Kind::write:
      if (Link& to = *work.link; work.needs_token && !to.gone) {  // a write that fails loses its peer
        to.tokens.push_back(work.write.signal);
        ++unsent_tokens_;
        if (to.credits > 0) queue_notice(to);
      }
      if (work.key) registrar_.close_key(*work.key);
      free_writes_.push_back(&work);
      expect_writes(-1);
      events.on_written(work.write.cookie);
      break;
  }
}

void FabricTransport::lose(Link& link, std::string reason, bool is_cut_off) {
  if (std::exchange(link.gone, true)) return;
  unsent_tokens_ -= std::exchange(link.tokens, {}).size();
  newly_lost_.push({link.peer, std::move(reason), is_cut_off});
}

// Closing a socket can discard what it has not delivered, so each peer first confirms that it has everything.
void FabricTransport::drain(TransportEvents& events, Clock::time_point deadline) {
  for (auto& [peer, link] : links_) {
    link.goodbye_due = true;
    if (link.contacted) queue_notice(link);
  }
  for (Backoff backoff; !all_answered() && Clock::now() < deadline;)
    poll(events) ? backoff.reset() : backoff.pause(backoff::unsignalled);
}

bool FabricTransport::all_answered() const {
  const auto awaited = [](const auto& entry) { return entry.second.goodbye_sent && !entry.second.gone; };
  return !is_sending() && owed_notice_.empty() && std::none_of(links_.begin(), links_.end(), awaited);
}

Waitable::Watch FabricTransport::prepare_to_sleep(bool expecting) {
  if (!finished_.empty() || !newly_lost_.empty() || (!owed_notice_.empty() && sends_.has_one_for(0)))
    return {.limit = 0s};
  Watch watch = domain_.prepare_to_sleep(expecting);

  // A write is not silence: opx and psm3 move its bytes only while both ends poll.
  if (!domain_.has_wait_descriptor()) {
    if (open_writes_.load(std::memory_order_relaxed) > 0) silence_.reset();
    watch.limit = silence_.nap(expecting ? backoff::unsignalled : backoff::unexpected);
  }
  // Nothing signals that a refused call would now be taken.
  if (!backlogged_.empty() || !unposted_receives_.empty())
    watch.limit = std::min(watch.limit, retry_.nap(backoff::refused));
  return watch;
}

}  // namespace sidelane::core
