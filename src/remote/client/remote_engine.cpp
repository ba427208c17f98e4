#include "remote/client/remote_engine.hpp"

#include <unistd.h>

#include <csignal>

#include "base/socket.hpp"
#include "engine/watchdog/watchdog.hpp"
#include "transport/network.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
using Way = ExportedBuffer::Way;

constexpr int messages_per_progress = 64;
// With this many in flight the engine has work, and a descriptor may wait for the next progress().
constexpr std::size_t batched_from = 32;
constexpr Clock::duration ask_after = watch_interval / 2;  // pings also tell the engine that this rank runs
constexpr Clock::duration grace_period = 2s;               // its own diagnosis of a stall is the better one

void check_within(const Layout& buffer, std::uint64_t offset, std::uint64_t bytes) {
  if (offset > buffer.size() || bytes > buffer.size() - offset) reject("it asks for memory outside a buffer");
}

}  // namespace

RemoteEngine::RemoteEngine(const Bootstrap& bootstrap, const HostMap& where, const Configuration& settings,
                           Channel channel, Timeline* timeline)
    : name_(settings.engine == Placement::node ? "this host's sidelaned" : "the DPU's engine"),
      warn_after_(settings.warn_after),
      timeout_(settings.timeout),
      timeline_(timeline),
      channel_(std::move(channel)),
      joined_(join_engine(bootstrap, where, settings, *channel_, exporter_)) {}

RemoteEngine::Slot& RemoteEngine::occupy(Operation& operation) {
  if (!operation.slot) {
    if (free_slots_.empty()) {
      free_slots_.push_back(static_cast<std::uint32_t>(slots_.size()));
      slots_.emplace_back();
      free_slots_.reserve(std::bit_ceil(slots_.size()));  // so that failing an operation needs no memory
    }
    operation.slot = free_slots_.back();
    free_slots_.pop_back();
  }
  Slot& slot = slots_[*operation.slot];
  slot.operation = &operation;
  return slot;
}

void RemoteEngine::start(Operation& operation) {
  if (ended_) return finish(operation, ended_);
  if (!operation.team && !operation.slot)
    return finish(operation, std::nullopt);  // an event that nothing follows
  Operation* after = operation.after;
  const std::optional<Error> initial_error =
      after != nullptr && !after->pending() ? after->error : std::nullopt;
  if (after != nullptr && !after->pending()) operation.after = after = nullptr;
  try {
    if (after != nullptr && !after->slot) {
      occupy(*after);
      channel_->send(control::CreateHold(channel_->builder(), *after->slot));
    }
    post(operation, after, initial_error);
  } catch (const std::exception&) {
    const bool has_slot = operation.slot && slots_[*operation.slot].operation == &operation;
    abort(engine_failure());  // the message may be half built
    if (!has_slot) finish(operation, ended_);
  }
}

void RemoteEngine::post(Operation& operation, const Operation* after,
                        const std::optional<Error>& initial_error) {
  Slot& slot = occupy(operation);
  slot.is_posted = true;
  if (++open_ > batched_from && exporter_.link() != nullptr) channel_->expect_more();
  MessageBuilder& builder = channel_->builder();
  if (!operation.team) return channel_->send(control::CreatePost(builder, *operation.slot));

  const std::uint32_t team = team_id(operation.team);
  const Shape& shape = operation.shape;
  if (exporter_.link() != nullptr && !operation.schedule) {
    try {
      operation.schedule = operation.team->plan(shape);
    } catch (
        const Error&) {  // NOLINT(bugprone-empty-catch): the engine will find the same, and tell the peers
    }
  }
  for (const Space space : {Space::send, Space::receive}) {
    ExportedBuffer& exposure = space == Space::send ? slot.send : slot.receive;
    if (!slot.is_exposed || exposure.way != Way::direct) exporter_.expose(operation, space, exposure);
  }
  slot.is_exposed = true;
  operation.after = nullptr;

  const auto fault = build_fault(builder, initial_error);
  const auto send = build_buffer(builder, shape.send, operation.send, slot.send);
  const auto receive = build_buffer(builder, shape.receive, operation.receive, slot.receive);
  channel_->send(control::CreatePost(
      builder, *operation.slot, after != nullptr ? std::int64_t{*after->slot} : -1, fault, team,
      operation.sequence.series, operation.sequence.number, static_cast<std::uint8_t>(shape.collective),
      shape.in_place, shape.root, static_cast<std::uint8_t>(operation.type),
      static_cast<std::uint8_t>(operation.op), !operation.block_steps.empty(), operation.may_wait_forever,
      send, receive, operation.timeout / 1ns, operation.divides, shape.accepts_less,
      static_cast<std::uint8_t>(operation.float_mode)));
}

std::uint32_t RemoteEngine::team_id(const std::shared_ptr<TeamState>& team) {
  if (const auto known = teams_.find(team.get()); known != teams_.end()) return known->second.id;
  if (teams_.size() >= 2 * teams_after_sweep_ + 16) drop_freed_teams();
  const std::uint32_t id = next_team_++;
  teams_.emplace(team.get(), KnownTeam{team, id});

  MessageBuilder& builder = channel_->builder();
  const PeerSpan ranks = *team->peers;
  const auto peer_at = [&](std::size_t rank) { return static_cast<int>(ranks[rank]); };
  const auto peers = ranks.stride() ? 0 : builder.CreateVector<int>(ranks.size(), peer_at);
  const std::optional<Neighbors>& neighbors = team->topology.neighbors;
  const auto sources = neighbors ? builder.CreateVector(neighbors->sources) : 0;
  const auto destinations = neighbors ? builder.CreateVector(neighbors->destinations) : 0;
  channel_->send(control::CreateTeam(builder, id, team->topology.rank, peers, sources, destinations,
                                     neighbors && neighbors->cartesian, peer_at(0),
                                     ranks.stride().value_or(0), static_cast<int>(ranks.size())));
  return id;
}

void RemoteEngine::drop_freed_teams() {
  std::erase_if(teams_, [&](const auto& entry) {
    if (!entry.second.team.expired()) return false;
    channel_->send(control::CreateDropTeam(channel_->builder(), entry.second.id));
    return true;
  });
  teams_after_sweep_ = teams_.size();
}

void RemoteEngine::cancel(Operation& operation) {
  if (!operation.pending()) return;
  if (!operation.slot || ended_) return finish(operation, cancelled());
  Slot& slot = slots_[*operation.slot];
  if (!std::exchange(slot.is_posted, true)) ++open_;
  channel_->send(control::CreateCancel(channel_->builder(), *operation.slot));
}

void RemoteEngine::finish(Operation& operation, const std::optional<Error>& error) {
  if (operation.slot) {
    Slot& slot = slots_[*operation.slot];
    slot.operation = nullptr;
    if (std::exchange(slot.is_posted, false)) --open_;
    if (!operation.persistent || error) retire(operation);
  }
  operation.error = error;
  operation.is_error_reported = is_lost_;
  // Release, here and below: a client that sees the change also sees the data.
  for (std::uint32_t& steps : operation.block_steps) {
    if (!error) std::atomic_ref(steps).store(0, std::memory_order_release);
  }
  if (operation.timed) operation.finished_at = Clock::now();
  has_completions_ = true;
  operation.in_flight.store(false, std::memory_order_release);
}

void RemoteEngine::retire(Operation& operation) {
  if (!operation.slot) return;
  Slot& slot = slots_[*operation.slot];
  slot.is_exposed = false;
  slot.send.clear();
  slot.receive.clear();
  free_slots_.push_back(*std::exchange(operation.slot, std::nullopt));
}

bool RemoteEngine::progress() {
  if (!channel_) return false;
  if (RankEnd* link = exporter_.link()) link->serve();
  bool any = channel_->flush();
  try {
    for (int count = 0; count < messages_per_progress && channel_; ++count) {
      const control::Message* message = channel_->receive();
      if (message == nullptr) break;
      any = true;
      heartbeat_ = {.last_watch = heartbeat_.last_watch};
      claims_.clear();
      handle(*message);
    }
  } catch (const std::exception&) {
    const Error error = current_error();
    const Error loss(SIDELANE_PEER_FAILED, fmt::format("lost {}: {}", name_, error.what()));
    // If the engine has hung up, it has also stopped.
    lose(loss, error.status() == SIDELANE_PEER_FAILED);
    any = true;
  }
  return any;
}

void RemoteEngine::handle(const control::Message& message) {
  using control::Body;
  switch (message.body_type()) {
    case Body::Done: return on_done(*message.body_as_Done());
    case Body::Fetch: return on_fetch(*message.body_as_Fetch());
    case Body::Store: return on_store(*message.body_as_Store());
    case Body::Allocated: return on_allocated(*message.body_as_Allocated());
    case Body::Closed: return end(cancelled());
    case Body::Trace: return on_trace(*message.body_as_Trace());
    case Body::Pong: return;
    case Body::Arrived:
      for (const control::Arrival& arrival : list_of(message.body_as_Arrived()->blocks())) {
        std::atomic_ref(slot_of(arrival.slot()).operation->block_steps.at(arrival.block()))
            .store(0, std::memory_order_release);
      }
      has_completions_ = true;
      return;
    case Body::Note: {
      const control::Note& note = *message.body_as_Note();
      return on_note(note.slot() < 0 ? nullptr : slot_of(note.slot()).operation,
                     printable(text_of(note.text())));
    }
    case Body::Fault: fail(SIDELANE_PEER_FAILED, "{}", error_of(message.body_as_Fault())->what());
    default: reject("a control message came out of turn");
  }
}

RemoteEngine::Slot& RemoteEngine::slot_of(std::uint64_t number) {
  if (number >= slots_.size() || slots_[number].operation == nullptr)
    reject("it speaks of an unknown operation");
  return slots_[number];
}

void RemoteEngine::on_done(const control::Done& done) {
  const Slot& slot = slot_of(done.slot());
  const std::span carried = bytes_of(done.carried());
  check_within(slot.operation->receive, 0, carried.size());
  slot.operation->receive.unpack(0, carried);
  finish(*slot.operation, error_of(done.fault()));
}

void RemoteEngine::on_fetch(const control::Fetch& fetch) {
  const Operation& operation = *slot_of(fetch.slot()).operation;
  const Layout& buffer = fetch.from_send() ? operation.send : operation.receive;
  check_within(buffer, fetch.offset(), fetch.bytes());
  MessageBuilder& builder = channel_->builder();
  const auto pack = [&](std::span<std::byte> room) { buffer.pack(fetch.offset(), room); };
  channel_->send(control::CreateFetched(builder, build_bytes(builder, fetch.bytes(), pack)));
}

void RemoteEngine::on_store(const control::Store& store) {
  const Layout& buffer = slot_of(store.slot()).operation->receive;
  check_within(buffer, store.offset(), bytes_of(store.data()).size());
  buffer.unpack(store.offset(), bytes_of(store.data()));
}

Mapping RemoteEngine::allocate(std::size_t bytes) {
  bytes = allocation_size(bytes);
  if (exporter_.link() == nullptr && channel_) {
    channel_->send(control::CreateAllocate(channel_->builder(), bytes));
    run_until([&] { return allocated_.has_value(); }, Clock::time_point::max());
  }
  if (!allocated_) {
    Mapping memory(bytes);
    exporter_.keep(memory.span(), 0);
    return memory;
  }
  auto result = *std::exchange(allocated_, std::nullopt);
  if (const Error* error = std::get_if<Error>(&result)) throw Error(*error);
  return std::get<Mapping>(std::move(result));
}

void RemoteEngine::on_allocated(const control::Allocated& allocated) try {
  if (const auto error = error_of(allocated.fault())) throw Error(*error);
  Mapping memory(channel_->take_file(), allocated.offset(), allocated.bytes());
  exporter_.keep(memory.span(), allocated.id());
  allocated_ = std::move(memory);
} catch (const Error& error) {
  allocated_ = error;
}

void RemoteEngine::forget(const Mapping& memory) {
  const std::uint64_t id = exporter_.forget(memory.span());
  if (id != 0 && channel_) channel_->send(control::CreateForget(channel_->builder(), id));
}

void RemoteEngine::watch(Clock::time_point now) {
  progress();
  // Time in which this process was stopped itself does not count.
  const Clock::duration passed =
      std::min<Clock::duration>(now - std::exchange(heartbeat_.last_watch, now), 1s);
  if (!channel_) return;
  drop_freed_teams();
  if (open_ == 0 && !is_waiting_) return;
  heartbeat_.silence += passed;
  if (heartbeat_.silence >= ask_after && !std::exchange(heartbeat_.is_asked, true))
    channel_->send(control::CreatePing(channel_->builder()));

  const auto has_passed = [&](Clock::duration limit) {
    return limit > 0s && heartbeat_.silence >= limit + grace_period;
  };
  const auto complaint = [&] {
    return fmt::format("{} has not answered for {:.0f} s", name_, seconds(heartbeat_.silence));
  };
  if (has_passed(timeout_))
    return lose({SIDELANE_PEER_FAILED, complaint() + ", and SIDELANE_TIMEOUT has passed"}, false);
  if (has_passed(warn_after_) && !std::exchange(heartbeat_.is_reported, true))
    say_once("silence", complaint() + "; it may be stopped");
}

void RemoteEngine::prepare_to_sleep(Sleeper& sleeper) {
  if (!channel_) return;
  channel_->flush();
  sleeper.add(channel_->prepare_to_sleep(true));
  if (RankEnd* link = exporter_.link()) sleeper.add(link->prepare_to_sleep(open_ > 0));
}

void RemoteEngine::run_until(FunctionRef<bool()> done, Clock::time_point deadline) {
  is_waiting_ = true;
  for (Sleeper sleeper; channel_ && !done() && Clock::now() < deadline;) {
    if (Clock::now() - heartbeat_.last_watch >= watch_interval) watch(Clock::now());
    if (progress() || done()) continue;
    prepare_to_sleep(sleeper);
    sleeper.sleep(channel_ ? watch_interval : 0s);
  }
  is_waiting_ = false;
}

void RemoteEngine::close(Clock::time_point deadline) {
  if (channel_) channel_->send(control::CreateClose(channel_->builder()));
  run_until([] { return false; }, deadline + grace_period);
  if (channel_) abort(cancelled());
}

void RemoteEngine::collect_trace() {
  if (!channel_ || timeline_ == nullptr) return;
  channel_->send(control::CreateTraceQuery(channel_->builder()));
  run_until([&] { return timeline_ == nullptr; }, Clock::time_point::max());
}

void RemoteEngine::on_trace(const control::Trace& trace) {
  const std::span bytes = bytes_of(trace.events());
  std::vector<Timeline::Event> events(bytes.size() / sizeof(Timeline::Event));
  if (!events.empty())
    std::memcpy(static_cast<void*>(events.data()), bytes.data(), events.size() * sizeof events[0]);
  for (Timeline::Event& event : events) {
    event.begin -= joined_.clock_ahead;
    event.end -= joined_.clock_ahead;
  }
  if (timeline_ != nullptr) std::exchange(timeline_, nullptr)->merge(events, trace.dropped());
}

// The ranks of an engine have no way to each other without it. The first to bind a name speaks for its host.
void RemoteEngine::say_once(std::string_view subject, std::string_view text) {
  std::uint64_t name = 0;
  std::memcpy(&name, Key(joined_.secret).sign(subject, {}).data(), sizeof name);
  if (std::optional claim = claim_name(fmt::format("sidelane-{:016x}", name))) {
    claims_.push_back(std::move(*claim));
    say(text);
  }
}

void RemoteEngine::lose(const Error& loss, bool has_stopped) {
  say_once("loss", fmt::format("on {}: {}; the calls that it has, and all later ones, fail", host_name(),
                               loss.what()));
  is_lost_ = true;
  has_stopped ? end(loss) : abort(loss);
}

// A daemon that may yet wake up could write to buffers that the program has taken back.
void RemoteEngine::abort(const Error& error) {
  if (ended_) return;
  if (joined_.process && kill_process(joined_.process)) {
    pollfd ended{joined_.process.get(), POLLIN, 0};
    while (poll(&ended, 1, -1) < 0 && errno == EINTR) {
    }
  }
  end(error);
}

void RemoteEngine::end(const Error& error) {
  ended_ = error;
  channel_.reset();
  if (RankEnd* link = exporter_.link()) link->close();
  for (const Slot& slot : slots_) {
    if (slot.operation != nullptr) finish(*slot.operation, error);
  }
}

}  // namespace sidelane::core
