#include "remote/daemon/session.hpp"

#include <limits>

#include "config/tuning_table.hpp"
#include "engine/engine.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr int messages_per_step = 64;
constexpr Clock::duration longest_silence = 3 * watch_interval;  // a rank that waits pings at every watch
constexpr std::size_t most_backlog = 16 * MiB;
constexpr std::size_t most_shared_buffers = 1 << 15;
constexpr std::uint64_t bytes_for_a_peer = 128;      // in the tables of start-up and of the transports
constexpr std::uint64_t ordinary_buffers = 8 * MiB;  // which any rank may have without a charge

std::uint64_t bytes_of_text(const std::optional<Error>& error) {
  return error ? 64 + std::strlen(error->what()) : 0;
}

Settings settings_of(const control::Join& join, const Service& service) {
  std::vector<std::string_view> lines;
  for (std::size_t i = 0; join.settings() != nullptr && i < join.settings()->size(); ++i)
    lines.push_back(join.settings()->Get(i)->string_view());
  Settings settings = Settings::parse(lines);
  if (!service.is_node) settings.interface = service.devices;
  settings.single_copy = false;  // a peer's rank is not in the peer's process
  return with_one_interface(settings, join.member());
}

Bootstrap through_the_rank(Channel& channel, int rank, int size) {
  return {
      rank, size, [&channel, size](const void* mine, void* all, std::size_t bytes) {
        channel.send(control::CreateGather(
            channel.builder(), build_bytes(channel.builder(), {static_cast<const std::byte*>(mine), bytes})));
        const std::span gathered =
            bytes_of(expect<control::Gathered>(channel.await(Clock::time_point::max())).bytes());
        if (gathered.size() != bytes * size) reject("a control message is malformed");
        std::copy(gathered.begin(), gathered.end(), static_cast<std::byte*>(all));
      }};
}

}  // namespace

Session::Session(Channel& channel, const control::Join& join, const Service& service, pid_t process,
                 JobCounters& counters, Worker& worker)
    : channel_(channel), service_(service), counters_(counters), account_(service.limits.memory_bytes) {
  const int most_ranks =
      static_cast<int>(std::min<std::uint64_t>(1 << 23, service.limits.message_bytes / sizeof(Key::Bytes)));
  if (join.size() < 1 || join.size() > most_ranks || join.rank() < 0 || join.rank() >= join.size())
    reject("rank {} of {} cannot join; the limit is {} ranks, by --max-message", join.rank(), join.size(),
           most_ranks);
  const std::uint64_t events = join.traced() ? Timeline::capacity_for(join.size()) : 0;
  const std::uint64_t tables =
      bytes_for_a_peer * join.size() + 8 * text_of(join.tuning()).size() + events * sizeof(Timeline::Event);
  if (!account_.has_room(tables))
    throw account_.refusal(fmt::format("a rank of this job would need {} to start", format_bytes(tables)));
  for_the_job_.set(tables);
  const Settings settings = settings_of(join, service);
  std::vector<TuningRule> rules = rules_from_text(settings.algorithms, text_of(join.tuning()));
  Executor::Options options{{settings.warn_after, settings.timeout}};
  if (join.traced()) options.timeline = (timeline_ = std::make_unique<Timeline>(join.size())).get();
  const Bootstrap engines = through_the_rank(channel, join.rank(), join.size());
  if (!service.is_node) keep_alive(channel.socket(), settings.link_timeout);

  access_.emplace(channel, service, settings, process, worker);
  engines.require_alike({"sidelaned " SIDELANE_VERSION});
  struct Terms {
    std::uint64_t memory_bytes;
    std::int64_t peer_workers;
  };
  Terms least{service.limits.memory_bytes, service.peer_workers};
  for (const Terms& terms : engines.gather(least)) {
    least = {std::min(least.memory_bytes, terms.memory_bytes),
             std::min(least.peer_workers, terms.peer_workers)};
  }
  options.eager_budget = eager_budget_ = std::min(default_eager_budget, least.memory_bytes / 4);
  options.chunks = &worker.pool();
  const std::uint64_t job = admit_one_another(engines, service.key);
  // A node daemon's network writes to the ranks' own buffers, and only closing an endpoint takes those back.
  service.is_node || least.peer_workers > 1 ? network_.emplace(engines, settings, job, service.peer_workers)
                                            : network_.emplace(engines, settings, job, worker);
  routes_.emplace(JobFacts{.rules = std::move(rules), .costs = costs_of(network_->is_over_tcp())});
  executor_.emplace(network_->get(), *access_, static_cast<Listener&>(*this), options);

  const std::vector host_of = network_->get().hosts().labels();
  channel.send(control::CreateReadyDirect(channel.builder(), &host_of, transports().c_str(),
                                          Clock::now().time_since_epoch() / 1ns,
                                          std::numeric_limits<long double>::digits, network_->is_over_tcp()));
}

Session::~Session() { show({}); }

std::string Session::transports() const {
  return fmt::format("{}; to the rank, {}", network_->description(), access_->description());
}

// A rank that does not read what we send gets no more served until it does.
bool Session::may_read() const { return channel_.backlog() < most_backlog; }

// All that one step has to say leaves in one system call.
bool Session::step(Clock::time_point now) {
  bool any = false;
  channel_.start_batch();
  for (int count = 0; count < messages_per_step && may_read(); ++count) {
    const control::Message* message = channel_.receive();
    if (message == nullptr) break;
    last_heard_ = now;
    handle(*message);
    report();
    any = true;
  }
  any |= executor_->progress();
  if (now >= next_watch_) {
    const Clock::time_point began = Clock::now();
    executor_->watch(began, now - last_heard_ > longest_silence ? RankState::suspended : RankState::running);
    next_watch_ = next_watch_after(began);
    any = true;
  }
  if (close_by_ && now > *close_by_) executor_->abort(cancelled());
  report();
  any |= channel_.flush();
  if (any) count_buffers();
  return any;
}

void Session::prepare_to_sleep(Sleeper& sleeper) {
  sleeper.add(may_read() ? channel_.prepare_to_sleep(true)
                         : Waitable::Watch{channel_.socket().get(), POLLOUT});
  for (Transport* transport : network_->get().transports()) sleeper.add(*transport, executor_->busy());
  if (close_by_) sleeper.add({.limit = 1ms});
}

void Session::handle(const control::Message& message) {
  using control::Body;
  switch (message.body_type()) {
    case Body::Post: return on_post(*message.body_as_Post());
    case Body::Team: return on_team(*message.body_as_Team());
    case Body::Hold: occupy(message.body_as_Hold()->slot()); return;
    case Body::Allocate: return on_allocate(message.body_as_Allocate()->bytes());
    case Body::Forget: shared_.erase(message.body_as_Forget()->id()); return;
    case Body::Ping:
      return channel_.send(control::CreatePong(channel_.builder(), Clock::now().time_since_epoch() / 1ns));
    case Body::TraceQuery: return send_trace();
    case Body::Fetched: return access_->on_fetched(*message.body_as_Fetched());
    case Body::Close:
      if (!close_by_) close_by_ = Clock::now() + closing_time;
      return executor_->cancel_all();
    case Body::DropTeam: teams_.erase(message.body_as_DropTeam()->id()); return;
    case Body::Cancel: {
      const std::uint32_t slot = message.body_as_Cancel()->slot();
      if (slot >= slots_.size() || !slots_[slot].request) return;  // it has crossed our Done
      slots_[slot].request->is_posted = true;
      return executor_->cancel(*slots_[slot].request);
    }
    default: reject("a control message came out of turn");
  }
}

// A rank takes the lowest slots first, so they bound its operations. Those past the limit still need one, to
// fail in.
Request& Session::occupy(std::uint32_t slot) {
  if (slot > slots_.size() || slot / 2 > service_.limits.operations + 1024)
    reject("the rank has too many requests; the limit is {} in flight, by --max-operations",
           service_.limits.operations);
  if (slot == slots_.size()) slots_.emplace_back();
  std::unique_ptr<Request>& request = slots_[slot].request;
  if (request && request->is_posted) reject("a descriptor takes the place of one in flight");
  if (!request) {
    request = std::make_unique<Request>();
    request->slot = slot;
    request->in_flight = true;
    request->charge.emplace(account_, request->memory_of_descriptor());
    ++in_flight_;
  }
  return *request;
}

// Caches give way first. Room is kept for all the eager messages that peers have credit for.
std::optional<Error> Session::make_room(std::uint64_t bytes) {
  const std::uint64_t reserved = eager_budget_ - std::min(eager_budget_, executor_->unexpected_bytes());
  if (account_.has_room(bytes + reserved)) return std::nullopt;
  if (!schedules_.empty()) {
    for (auto& [id, known] : teams_) known.team->forget_plans();
    forget_freed_schedules();
  }
  executor_->drop_cache();
  charge_buffers();
  if (account_.has_room(bytes + reserved)) return std::nullopt;
  return account_.refusal(fmt::format("the engine would need {} more for this rank", format_bytes(bytes)));
}

// A schedule counts once, for as long as a cache or an operation has it.
void Session::charge_schedule(const Request& request) {
  if (schedules_.contains(request.schedule.get())) return;
  if (schedules_.size() >= 2 * schedules_after_sweep_ + 16) forget_freed_schedules();
  schedules_.emplace(
      request.schedule.get(),
      KnownSchedule{request.schedule, MemoryAccount::Charge(account_, request.memory_of_schedule())});
}

void Session::forget_freed_schedules() {
  std::erase_if(schedules_, [](const auto& entry) { return entry.second.schedule.expired(); });
  schedules_after_sweep_ = schedules_.size();
}

void Session::charge_buffers() {
  const std::uint64_t own = channel_.buffer_bytes() + slots_.size() * sizeof(Slot) + outcome_bytes_;
  for_buffers_.set(executor_->unexpected_bytes() + executor_->cached_bytes() + own -
                   std::min(own, ordinary_buffers));
}

// No operation can be refused for these, so past the limit the connection ends.
void Session::count_buffers() {
  charge_buffers();
  if (!account_.has_room(0) && make_room(0) && !account_.has_room(0)) {
    throw account_.refusal(fmt::format("the rank's requests, buffers and early messages take {}",
                                       format_bytes(account_.used())));
  }
  show({in_flight_, account_.used()});
}

void Session::show(Shown now) {
  if (now.in_flight != shown_.in_flight) counters_.in_flight += now.in_flight - shown_.in_flight;
  if (now.memory != shown_.memory) counters_.memory += now.memory - shown_.memory;
  shown_ = now;
}

void Session::on_team(const control::Team& team) {
  const std::uint64_t bytes = 1 * KiB + 8 * channel_.last_message().size();
  if (const auto error = make_room(bytes)) throw Error(*error);
  KnownTeam known{read_team(team, network_->get().self(), network_->get().hosts(), *routes_),
                  MemoryAccount::Charge(account_, bytes)};
  if (!teams_.emplace(team.id(), std::move(known)).second)
    reject("a descriptor takes the place of a team in use");
}

void Session::on_post(const control::Post& post) {
  std::optional<Error> initial_error = error_of(post.initial_error());
  Request* after = nullptr;
  if (post.after() >= 0) {
    if (post.after() >= std::ssize(slots_) || post.after() == post.slot())
      reject("a descriptor follows an unknown one");
    after = slots_[post.after()].request.get();
    if (after == nullptr) initial_error = slots_[post.after()].outcome;
  }
  Request& request = occupy(post.slot());
  request.is_posted = true;
  if (post.team() >= 0) {
    const auto team = teams_.find(static_cast<std::uint32_t>(post.team()));
    if (team == teams_.end()) reject("a descriptor names an unknown team");
    request.team = team->second.team;
    read_post(post, service_.is_node ? &shared_ : nullptr, request);
    if (!initial_error) initial_error = admit(request);
  }
  if (initial_error) return executor_->refuse(request, *initial_error);
  request.after = after;
  executor_->start(request);
}

// Returns why the operation cannot run.
std::optional<Error> Session::admit(Request& request) {
  if (in_flight_ > service_.limits.operations) {
    return Error(
        SIDELANE_NO_MEMORY,
        fmt::format("the rank has {} operations in flight, the limit that sidelaned --max-operations sets",
                    service_.limits.operations));
  }
  if (auto error = make_room(request.memory_to_plan())) return error;
  try {
    Executor::plan(request);
  } catch (const Error& error) {
    return error;
  }
  request.check_schedule();
  charge_schedule(request);
  if (auto error = make_room(request.memory_to_run())) return error;
  request.charge->set(request.memory_to_run());
  return std::nullopt;
}

void Session::on_allocate(std::uint64_t bytes) {
  if (!service_.is_node) reject("a control message came out of turn");
  MessageBuilder& builder = channel_.builder();
  try {
    if (shared_.size() >= most_shared_buffers)
      fail(SIDELANE_NO_MEMORY, "the rank has {} buffers, the most that sidelaned shares", shared_.size());
    SharedMemory memory = network_->get().allocate(bytes);
    bytes = memory.mapping.size();
    // Operations in flight keep it mapped.
    shared_[++buffers_made_] = {new Mapping(std::move(memory.mapping)), [this](const Mapping* mapping) {
                                  network_->get().forget(*mapping);
                                  delete mapping;
                                }};
    channel_.send(control::CreateAllocated(builder, buffers_made_, memory.offset, bytes),
                  std::move(memory.file));
  } catch (const Error& error) {
    channel_.send(control::CreateAllocated(builder, 0, 0, 0, build_fault(builder, error)));
  }
}

void Session::on_note(const Operation* about, const std::string& text) {
  channel_.send(control::CreateNoteDirect(channel_.builder(),
                                          about != nullptr ? std::int64_t{*about->slot} : -1, text.c_str()));
}

void Session::report() {
  // Only the rank can stop a transfer of its memory, which it does when it loses its engine.
  if (executor_->failure() && access_->has_transfers()) throw Error(*executor_->failure());
  MessageBuilder& builder = channel_.builder();
  std::erase_if(arrivals_, [&](const control::Arrival& arrival) {
    const Request& request = *slots_[arrival.slot()].request;
    return !request.pending() && !request.error;  // Done says it all
  });
  if (!arrivals_.empty()) channel_.send(control::CreateArrivedDirect(builder, &arrivals_));
  arrivals_.clear();

  for (const std::uint32_t slot : finished_) {
    const std::unique_ptr<Request> request = std::move(slots_[slot].request);
    outcome_bytes_ += bytes_of_text(request->error) - bytes_of_text(slots_[slot].outcome);
    slots_[slot].outcome = request->error;
    --in_flight_;
    if (request->team && !request->error) {
      ++counters_.completed;
      counters_.bytes += std::max(request->sent.bytes, request->received.bytes);
    }
    const auto carried =
        request->writes && !request->error ? build_bytes(builder, request->received.carried) : 0;
    channel_.send(control::CreateDone(builder, slot, build_fault(builder, request->error), carried));
  }
  finished_.clear();
}

void Session::close() {
  executor_->close(*close_by_);
  report();
  channel_.send(control::CreateClosed(channel_.builder()));
}

void Session::send_trace() {
  if (!timeline_) reject("a control message came out of turn");
  const auto [events, dropped] = timeline_->take();
  MessageBuilder& builder = channel_.builder();
  channel_.send(
      control::CreateTrace(builder, build_bytes(builder, std::as_bytes(std::span(events))), dropped));
}

}  // namespace sidelane::daemon
