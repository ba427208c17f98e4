#include "transport/fabric/fabric_transport.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "transport/fabric/discovery.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr int credits_per_peer = 16;
constexpr std::size_t send_frames = 128;
constexpr std::size_t room_for_headers = 64;  // so that a power of two of data takes no further frame
// Past this, peers' credits overlap, and the provider's resource management holds a sender back for a moment.
constexpr std::size_t most_receive_frames = 192;

}  // namespace

FabricTransport::FabricTransport(const Bootstrap& bootstrap, const Settings& settings,
                                 std::span<const int> host_of, std::uint64_t job, Share share)
    : job_(job), self_(Peer{bootstrap.rank()}), links_(bootstrap.size()) {
  const ProviderStartUp start_up;
  Discovery found;
  bootstrap.run_or_fail_all([&] { found = discover(settings); });
  std::vector<std::vector<Candidate>> all;
  for (const std::string& text : bootstrap.gather_text(serialize(found.candidates)))
    all.push_back(parse_candidates(text));

  const std::size_t choice = choose_candidate(all, host_of, bootstrap.rank());
  chosen_ = found.candidates[choice];
  // Only a scalable endpoint can address another's contexts.
  const std::vector<int> scales = bootstrap.gather(Domain::scales(*found.infos[choice], share.count) ? 1 : 0);
  const std::size_t peers = (links_.size() - 1 + share.count - 1) / share.count;
  if (std::count(scales.begin(), scales.end(), 0) > 0) share = {};

  std::array<std::string, lanes> names;
  bootstrap.run_or_fail_all([&] {
    try {
      open(std::move(found.infos[choice]), share, peers);
      for (const Lane lane : {frames, writes}) names[lane] = domain_->address_of(endpoint(lane));
    } catch (const Error& error) {
      fail(error.status(),
           "cannot open {} on {}: {}; SIDELANE_PROVIDER and SIDELANE_INTERFACE choose another",
           chosen_.provider, chosen_.interface, error.what());
    }
  });
  for (const Lane lane : {frames, writes}) {
    std::vector<std::string> gathered = bootstrap.gather_text(names[lane]);
    for (std::size_t rank = 0; rank < links_.size(); ++rank)
      links_[rank].names[lane] = std::move(gathered[rank]);
  }
  for (Link& link : links_) link.credits = credits_per_peer;
  liveness_.emplace(bootstrap, chosen_.address, settings.link_timeout);
}

void FabricTransport::open(FabricPtr<fi_info> info, Share share, std::size_t peers) {
  // Over TCP each frame costs a system call, and rxm would split a large one again.
  frame_bytes_ =
      chosen_.is_rdma() || chosen_.provider.ends_with("ofi_rxm") ? 8 * KiB : 32 * KiB + room_for_headers;
  const std::size_t receive_frames =
      std::min({(peers + 1) * (credits_per_peer + 2), most_receive_frames, info->rx_attr->size});
  domain_.emplace(std::move(info), share);
  registrar_.emplace(domain_->get(), *domain_->info().domain_attr);
  endpoints_[frames] = domain_->is_scalable() ? domain_->open_contexts() : Endpoint{domain_->open_endpoint()};
  if (!chosen_.is_rdma() && !domain_->is_scalable()) endpoints_[writes] = {domain_->open_endpoint()};

  frame_memory_ = Mapping((send_frames + receive_frames) * frame_bytes_);
  check_fabric(
      registrar_->add(frame_memory_.span(), FI_SEND | FI_RECV, endpoint(frames), frame_registration_),
      fmt::format("registering {} bytes (see ulimit -l)", frame_memory_.size()));
  for (std::size_t i = 0; i < send_frames + receive_frames; ++i) {
    Work& work = works_.emplace_back();
    work.kind = i < send_frames ? Work::Kind::send : Work::Kind::receive;
    work.frame = frame_memory_.data() + i * frame_bytes_;
    (i < send_frames ? free_sends_ : unposted_receives_).push_back(&work);
  }
  retry_backlog();
}

void FabricTransport::disconnect() {
  liveness_->close();
  // With FI_MR_ENDPOINT, some providers refuse to close an endpoint that memory is still bound to.
  if ((domain_->info().domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
    frame_registration_ = {};
    registrar_.emplace(domain_->get(), *domain_->info().domain_attr);
  }
  endpoints_ = {};
}

Transport::Abilities FabricTransport::abilities() {
  return {.frame_bytes = frame_bytes_ - sizeof(FrameHeader),
          .eager_limit = chosen_.is_rdma() ? 16 * KiB : 64 * KiB,
          .writer = this};
}

std::byte* FabricTransport::reserve(Peer peer, std::size_t /*bytes*/) {
  if (links_[index(peer)].credits == 0 || free_sends_.empty()) return nullptr;
  return free_sends_.back()->frame + sizeof(FrameHeader);
}

void FabricTransport::commit(Peer peer, std::size_t bytes) {
  --links_[index(peer)].credits;
  send_frame(peer, FrameKind::payload, bytes);
}

void FabricTransport::send_frame(Peer peer, FrameKind kind, std::size_t payload_bytes) {
  Work& work = *free_sends_.back();
  free_sends_.pop_back();
  ++sends_in_flight_;
  Link& to = links_[index(peer)];
  const FrameHeader header{job_, self_, to.frames_sent++,
                           static_cast<std::uint8_t>(std::exchange(to.owed, 0)), kind};
  std::memcpy(work.frame, &header, sizeof header);
  work.frame_bytes = sizeof header + payload_bytes;
  work.write.peer = peer;
  submit(work);
}

// A notice needs no credit, or two peers could each wait for the other's. Few are ever under way.
void FabricTransport::queue_notice(Peer peer) {
  if (!std::exchange(links_[index(peer)].notice_queued, true)) owed_notice_.push(peer);
}

void FabricTransport::probe(Peer peer) {
  if (!liveness_->is_usable()) {
    // A broken connection shows only when it is used. Probes must not pile up behind a stopped peer.
    if (sends_in_flight_ == 0) queue_notice(peer);
    return;
  }
  const LivenessProbe::Liveness liveness = liveness_->probe(peer);
  if (liveness == LivenessProbe::Liveness::dead) lose(peer, "its process has ended or closed its context");
  if (liveness == LivenessProbe::Liveness::cut_off)
    lose(peer, "the network has not reached it for SIDELANE_LINK_TIMEOUT", true);
}

bool FabricTransport::register_memory(std::span<const std::byte> memory, Role role, Registration& result) {
  return registrar_->add(memory, role == Role::source ? FI_WRITE : FI_REMOTE_WRITE, endpoint(writes),
                         result) == 0;
}

void FabricTransport::write(const Write& write) {
  if (free_writes_.empty()) free_writes_.push_back(&works_.emplace_back());
  Work& work = *free_writes_.back();
  free_writes_.pop_back();
  work.kind = Work::Kind::write;
  work.write = write;
  work.key = registrar_->open_key(write.target);
  if (!work.key) lose(write.peer, "its memory key was refused");
  submit(work);
}

void FabricTransport::submit(Work& work) {
  Link& to = links_[index(work.write.peer)];
  to.contacted = true;
  Fifo<Work*>& pending = to.pending[lane_of(work)];
  if (pending.empty()) {
    if (try_issue(work)) return;
    backlogged_.emplace_back(work.write.peer, lane_of(work));
    retry_pause_ = 50us;
  }
  pending.push(&work);
}

// False if it must be tried again.
bool FabricTransport::try_issue(Work& work) {
  Link& to = links_[index(work.write.peer)];
  const ssize_t result = to.gone ? -FI_ESHUTDOWN : issue(work, to);
  if (result == -FI_EAGAIN) return false;
  if (result != 0) {
    finished_.push_back(&work);
    lose(work.write.peer, FabricLibrary::get().strerror(static_cast<int>(-result)));
  }
  return true;
}

ssize_t FabricTransport::issue(Work& work, Link& to) {
  const Lane lane = endpoints_[writes].transmit ? lane_of(work) : frames;
  fi_addr_t& address = to.addresses[lane];
  if (address == FI_ADDR_NOTAVAIL) address = domain_->resolve(to.names[lane]);
  if (address == FI_ADDR_NOTAVAIL) return -FI_EADDRNOTAVAIL;
  if (work.kind == Work::Kind::send) {
    return fi_send(endpoint(lane), work.frame, work.frame_bytes, frame_registration_.descriptor, address,
                   &work);
  }
  const Write& write = work.write;
  return fi_writedata(endpoint(lane), write.source.data(), write.source.size(), write.descriptor,
                      static_cast<std::uint32_t>(write.signal), address, write.target.address, *work.key,
                      &work);
}

bool FabricTransport::retry_backlog() {
  while (!unposted_receives_.empty()) {
    Work* work = unposted_receives_.back();
    if (fi_recv(endpoints_[frames].receiver(), work->frame, frame_bytes_, frame_registration_.descriptor,
                FI_ADDR_UNSPEC, work) != 0)
      break;
    unposted_receives_.pop_back();
  }

  bool any = false;
  std::erase_if(backlogged_, [&](const std::pair<Peer, Lane>& entry) {
    Fifo<Work*>& pending = links_[index(entry.first)].pending[entry.second];
    for (; !pending.empty() && try_issue(*pending.front()); any = true) pending.pop();
    return pending.empty();
  });

  for (; !owed_notice_.empty() && !free_sends_.empty(); any = true) {
    const Peer peer = owed_notice_.pop();
    Link& to = links_[index(peer)];
    to.notice_queued = false;
    if (to.goodbye_sent || to.gone) continue;
    to.goodbye_sent = to.goodbye_due;
    send_frame(peer, to.goodbye_due ? FrameKind::goodbye : FrameKind::notice, 0);
  }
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
  const ssize_t count = fi_cq_read(domain_->completions(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) read_error();
  if (count <= 0) return count == -FI_EAVAIL;
  for (const fi_cq_data_entry& entry : std::span(entries).first(count)) {
    auto* work = static_cast<Work*>(entry.op_context);
    if ((entry.flags & FI_REMOTE_WRITE) != 0 || work == nullptr) {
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
  const fi_cq_err_entry failure = domain_->take_failure();
  if (failure.op_context == nullptr) return;
  Work& work = *static_cast<Work*>(failure.op_context);
  finished_.push_back(&work);
  if (work.kind != Work::Kind::receive) lose(work.write.peer, FabricLibrary::get().strerror(failure.err));
}

void FabricTransport::receive_frame(Work& work, std::size_t bytes, TransportEvents& events) {
  FrameHeader header{};
  std::memcpy(&header, work.frame, sizeof header);
  unposted_receives_.push_back(&work);  // posted again once this poll has used it
  if (bytes < sizeof header || header.job != job_ || index(header.from) >= links_.size()) return;

  const std::uint16_t& next = links_[index(header.from)].frames_received;
  if (header.sequence != next) {
    // A sender has no more under way than it has send frames.
    if (static_cast<std::uint16_t>(header.sequence - next) < 2 * send_frames)
      out_of_order_.try_emplace({header.from, header.sequence}, work.frame, work.frame + bytes);
    return;
  }
  deliver({work.frame, bytes}, events);
  while (const auto later = out_of_order_.extract({header.from, next})) deliver(later.mapped(), events);
}

void FabricTransport::deliver(std::span<const std::byte> frame, TransportEvents& events) {
  FrameHeader header{};
  std::memcpy(&header, frame.data(), sizeof header);
  Link& from = links_[index(header.from)];
  ++from.frames_received;
  from.contacted = true;
  from.credits += header.credits;
  if (header.kind == FrameKind::payload) {
    ++from.owed;
    events.on_frame(header.from, frame.subspan(sizeof header));
    if (from.owed >= credits_per_peer / 2) queue_notice(header.from);
  } else if (header.kind == FrameKind::goodbye) {
    if (!std::exchange(from.goodbye_sent, true) && !free_sends_.empty())
      send_frame(header.from, FrameKind::goodbye, 0);
    lose(header.from, "it has closed its context");
  }
}

void FabricTransport::release(Work& work, TransportEvents& events) {
  switch (work.kind) {
    case Work::Kind::receive: unposted_receives_.push_back(&work); break;
    case Work::Kind::send:
      --sends_in_flight_;
      free_sends_.push_back(&work);
      break;
    case Work::Kind::write:
      if (work.key) registrar_->close_key(*work.key);
      free_writes_.push_back(&work);
      events.on_written(work.write.cookie);
      break;
  }
}

void FabricTransport::lose(Peer peer, std::string reason, bool is_cut_off) {
  if (!std::exchange(links_[index(peer)].gone, true)) newly_lost_.push({peer, std::move(reason), is_cut_off});
}

// Closing a socket can discard what it has not delivered, so each peer first confirms that it has everything.
void FabricTransport::drain(TransportEvents& events, Clock::time_point deadline) {
  for (std::size_t rank = 0; rank < links_.size(); ++rank) {
    links_[rank].goodbye_due = true;
    if (links_[rank].contacted) queue_notice(Peer{static_cast<int>(rank)});
  }
  while (!all_answered() && Clock::now() < deadline) {
    if (!poll(events)) std::this_thread::sleep_for(50us);
  }
}

bool FabricTransport::all_answered() const {
  const auto awaited = [](const Link& link) { return link.goodbye_sent && !link.gone; };
  return sends_in_flight_ == 0 && owed_notice_.empty() && std::none_of(links_.begin(), links_.end(), awaited);
}

Waitable::Watch FabricTransport::prepare_to_sleep(bool expecting) {
  if (!finished_.empty() || !newly_lost_.empty() || (!owed_notice_.empty() && !free_sends_.empty()))
    return {.limit = 0s};
  Watch watch = domain_->prepare_to_sleep(expecting);
  // Nothing signals that a refused call would now be taken.
  if (!backlogged_.empty() || !unposted_receives_.empty()) {
    retry_pause_ = std::clamp<Clock::duration>(retry_pause_ + retry_pause_ / 4, 50us, 10ms);
    watch.limit = std::min(watch.limit, retry_pause_);
  }
  return watch;
}

}  // namespace sidelane::core
