#include "remote/daemon/session.hpp"

#include <limits>

#include "config/tuning_table.hpp"
#include "engine/engine.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr int messages_per_step = 16;
constexpr Clock::duration longest_silence = 3 * watch_interval;  // a rank that waits pings at every watch
constexpr std::size_t most_backlog = 16 * MiB;
constexpr std::size_t most_shared_buffers = 1 << 15;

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
                 RankCounters& counters)
    : channel_(channel), service_(service), counters_(counters) {
  const int most_ranks =
      static_cast<int>(std::min<std::uint64_t>(1 << 23, service.limits.message_bytes / sizeof(Key::Bytes)));
  if (join.size() < 1 || join.size() > most_ranks || join.rank() < 0 || join.rank() >= join.size())
    reject("rank {} of {} cannot join; the limit is {} ranks, by --max-message", join.rank(), join.size(),
           most_ranks);
  const Settings settings = settings_of(join, service);
  Executor::Options options{selection_from_text(settings.algorithms, text_of(join.tuning())),
                            {settings.warn_after, settings.timeout}};
  if (join.traced()) options.timeline = (timeline_ = std::make_unique<Timeline>(join.size())).get();
  const Bootstrap engines = through_the_rank(channel, join.rank(), join.size());
  if (!service.is_node) keep_alive(channel.socket(), settings.link_timeout);

  access_.emplace(channel, service, settings, process);
  engines.require_alike({"sidelaned " SIDELANE_VERSION});
  const std::vector<std::uint64_t> limits = engines.gather(service.limits.memory_bytes);
  options.eager_budget = eager_budget_ =
      std::min(default_eager_budget, *std::min_element(limits.begin(), limits.end()) / 4);
  const std::uint64_t job = admit_one_another(engines, service.key);
  network_.emplace(engines, settings, HostMap(engines), job, service.peer_workers);
  executor_.emplace(*network_, *access_, static_cast<Listener&>(*this), std::move(options));

  const std::vector host_of = network_->hosts().labels();
  channel.send(control::CreateReadyDirect(channel.builder(), &host_of, transports().c_str(),
                                          Clock::now().time_since_epoch() / 1ns,
                                          std::numeric_limits<long double>::digits, network_->is_over_tcp()));
}

Session::~Session() { access_->close(); }

std::string Session::transports() const {
  return fmt::format("{}; to the rank, {}", network_->description(), access_->description());
}

// A rank that does not read what we send gets no more served until it does.
bool Session::may_read() const { return !is_closing_ && channel_.backlog() < most_backlog; }

bool Session::step(Clock::time_point now) {
  bool any = channel_.flush();
  for (int count = 0; count < messages_per_step && may_read(); ++count) {
    const control::Message* message = access_->next_message();
    if (message == nullptr) break;
    last_heard_ = now;
    handle(*message);
    report();
    any = true;
  }
  any |= executor_->progress();
  count_unexpected_messages();
  if (now >= next_watch_) {
    const Clock::time_point began = Clock::now();
    executor_->watch(began, now - last_heard_ > longest_silence ? RankState::suspended : RankState::running);
    next_watch_ = next_watch_after(began);
  }
  report();
  return any;
}

void Session::prepare_to_sleep(Sleeper& sleeper) {
  sleeper.add(may_read() ? channel_.prepare_to_sleep(true)
                         : Waitable::Watch{channel_.socket().get(), POLLOUT});
  if (may_read() && access_->has_messages_put_off()) sleeper.add({.limit = 0s});
  for (Transport* transport : network_->transports()) sleeper.add(*transport, executor_->busy());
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
    case Body::Close: is_closing_ = true; return;
    case Body::DropTeam:
      if (const auto dropped = teams_.extract(message.body_as_DropTeam()->id()))
        counters_.memory -= dropped.mapped().charge;
      return;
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
    ++counters_.in_flight;
  }
  return *request;
}

std::optional<Error> Session::check_memory(std::uint64_t bytes) const {
  // Room is kept for all the eager messages that peers have credit for.
  const std::uint64_t taken = counters_.memory + eager_budget_ - std::min(eager_budget_, unexpected_bytes_);
  if (taken + bytes <= service_.limits.memory_bytes) return std::nullopt;
  return Error(SIDELANE_NO_MEMORY,
               fmt::format("the engine would need {} more for this rank, past the limit of {} that sidelaned "
                           "--max-memory sets",
                           format_bytes(bytes), format_bytes(service_.limits.memory_bytes)));
}

// Requests to send need no credit, so only this bounds them.
void Session::count_unexpected_messages() {
  const std::uint64_t bytes = executor_->unexpected_bytes();
  if (bytes == unexpected_bytes_) return;
  counters_.memory += bytes - std::exchange(unexpected_bytes_, bytes);
  if (counters_.memory <= service_.limits.memory_bytes) return;
  fail(SIDELANE_NO_MEMORY,
       "messages that the rank has not posted for take {}, past the limit of {} that sidelaned --max-memory "
       "sets",
       format_bytes(bytes), format_bytes(service_.limits.memory_bytes));
}

void Session::on_team(const control::Team& team) {
  const std::uint64_t charge = 1 * KiB + 8 * channel_.last_message().size();
  if (const auto error = check_memory(charge)) throw Error(*error);
  if (!teams_.emplace(team.id(), KnownTeam{read_team(team, network_->self(), network_->hosts()), charge})
           .second)
    reject("a descriptor takes the place of a team in use");
  counters_.memory += charge;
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
  if (counters_.in_flight > service_.limits.operations) {
    return Error(
        SIDELANE_NO_MEMORY,
        fmt::format("the rank has {} operations in flight, the limit that sidelaned --max-operations sets",
                    service_.limits.operations));
  }
  if (auto error = check_memory(request.memory_to_plan())) return error;
  try {
    executor_->plan(request);
  } catch (const Error& error) {
    return error;
  }
  request.check_schedule();
  if (auto error = check_memory(request.memory_to_run())) return error;
  counters_.memory += request.charge = request.memory_to_run();
  return std::nullopt;
}

void Session::on_allocate(std::uint64_t bytes) {
  if (!service_.is_node) reject("a control message came out of turn");
  MessageBuilder& builder = channel_.builder();
  try {
    if (shared_.size() >= most_shared_buffers)
      fail(SIDELANE_NO_MEMORY, "the rank has {} buffers, the most that sidelaned shares", shared_.size());
    SharedMemory memory = network_->allocate(bytes);
    bytes = memory.mapping.size();
    // Operations in flight keep it mapped.
    shared_[++buffers_made_] = {new Mapping(std::move(memory.mapping)), [this](const Mapping* mapping) {
                                  network_->forget(*mapping);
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
  MessageBuilder& builder = channel_.builder();
  std::erase_if(arrivals_, [&](const control::Arrival& arrival) {
    const Request& request = *slots_[arrival.slot()].request;
    return !request.pending() && !request.error;  // Done says it all
  });
  if (!arrivals_.empty()) channel_.send(control::CreateArrivedDirect(builder, &arrivals_));
  arrivals_.clear();

  for (const std::uint32_t slot : finished_) {
    const std::unique_ptr<Request> request = std::move(slots_[slot].request);
    slots_[slot].outcome = request->error;
    --counters_.in_flight;
    counters_.memory -= request->charge;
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
  executor_->close(Clock::now() + closing_time);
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
