// The proxy for an engine in a node daemon or on a DPU.
#pragma once

#include <deque>
#include <unordered_map>
#include <variant>

#include "engine/engine.hpp"
#include "remote/client/joining.hpp"
#include "telemetry/timeline.hpp"

namespace sidelane::core {

class RemoteEngine final : public Engine, Listener {
 public:
  // Collective. The channel has been admitted. `timeline` may be null.
  RemoteEngine(const Bootstrap& bootstrap, const HostMap& where, const Configuration& settings,
               Channel channel, Timeline* timeline);

  void start(Operation& operation) override;
  void cancel(Operation& operation) override;
  bool progress() override;
  void watch(Clock::time_point now) override;
  [[nodiscard]] bool busy() const override { return channel_ && (open_ > 0 || channel_->backlog() > 0); }
  bool take_completions() override { return std::exchange(has_completions_, false); }
  void close(Clock::time_point deadline) override;
  void abort(const Error& error) override;

  void prepare_to_sleep(Sleeper& sleeper) override;
  void retire(Operation& operation) override;
  void collect_trace() override;
  Mapping allocate(std::size_t bytes) override;
  void forget(const Mapping& memory) override;

  [[nodiscard]] EngineTraits traits() const override {
    return {.is_elsewhere = true,
            .has_our_long_double = joined_.has_our_long_double,
            .is_over_tcp = joined_.is_over_tcp};
  }
  [[nodiscard]] const Hosts& hosts() const override { return joined_.hosts; }
  [[nodiscard]] std::string transports() const override { return joined_.transports; }

 private:
  struct Slot {
    Operation* operation = nullptr;  // null unless the engine has it
    bool is_posted = false;          // as opposed to held
    bool is_exposed = false;         // from a persistent operation's earlier start
    ExportedBuffer send;
    ExportedBuffer receive;
  };
  struct KnownTeam {
    std::weak_ptr<TeamState> team;  // which also keeps the address from being used again
    std::uint32_t id;
  };
  // Whether the engine is still there, as opposed to whether its operations move.
  struct Heartbeat {
    bool is_asked = false;
    bool is_reported = false;
    Clock::time_point last_watch;
    Clock::duration silence{};
  };

  Slot& occupy(Operation& operation);
  void post(Operation& operation, const Operation* after, const std::optional<Error>& initial_error);
  std::uint32_t team_id(const std::shared_ptr<TeamState>& team);
  void drop_freed_teams();
  void finish(Operation& operation, const std::optional<Error>& error);

  void handle(const control::Message& message);
  Slot& slot_of(std::uint64_t number);
  void on_done(const control::Done& done);
  void on_fetch(const control::Fetch& fetch);
  void on_store(const control::Store& store);
  void on_allocated(const control::Allocated& allocated);
  void on_trace(const control::Trace& trace);

  void run_until(FunctionRef<bool()> done, Clock::time_point deadline);
  void say_once(std::string_view subject, std::string_view text);
  void lose(const Error& loss, bool has_stopped);
  void end(const Error& error);

  std::string name_;  // for messages
  Clock::duration warn_after_;
  Clock::duration timeout_;
  Timeline* timeline_;              // until the engine's steps are in it
  std::optional<Channel> channel_;  // none once it has ended
  std::optional<Error> ended_;
  BufferExporter exporter_;
  Joined joined_;

  std::deque<Slot> slots_;
  std::vector<std::uint32_t> free_slots_;
  std::size_t open_ = 0;
  std::unordered_map<const TeamState*, KnownTeam> teams_;
  std::uint32_t next_team_ = 0;
  std::size_t teams_after_sweep_ = 0;
  std::optional<std::variant<Mapping, Error>> allocated_;
  Heartbeat heartbeat_;
  bool is_waiting_ = false;  // for an answer that is no operation's
  bool has_completions_ = false;
  bool is_lost_ = false;
  std::vector<FileDescriptor> claims_;  // to have said something for the host
};

}  // namespace sidelane::core
