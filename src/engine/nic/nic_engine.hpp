// A local engine that gives persistent collectives to the network card.
//
// A request's first start waits for two collectives on the executor: one in which all ranks consent, and one
// in which peers exchange keys. The executor also keeps each start that the card runs, without its steps, so
// that its watchdog names a missing rank and failures reach the peers.
#pragma once

#include <list>

#include "engine/local_engine.hpp"
#include "engine/nic/triggered_call.hpp"

namespace sidelane::core {

class NicEngine final : public LocalEngine {
 public:
  using LocalEngine::LocalEngine;

  // Collective. If it throws, which it does on all ranks, this is a LocalEngine and no more.
  void open_card(const Bootstrap& bootstrap, const Settings& settings, const HostMap& where);

  void start(Operation& operation) override;
  bool progress() override;
  void watch(Clock::time_point now) override;
  [[nodiscard]] bool busy() const override { return executor_.busy() || !agreeing_.empty(); }
  [[nodiscard]] bool needs_polling() const override { return !running_.empty(); }
  void retire(Operation& operation) override;
  void close(Clock::time_point deadline) override;
  void abort(const Error& error) override;
  [[nodiscard]] EngineTraits traits() const override;

 private:
  struct Request {
    enum class State { asking, exchanging, on_card, on_executor, failed };

    Operation* operation = nullptr;  // null once it is retired
    State state = State::asking;
    std::optional<TriggeredCall> call;
    std::optional<Error> error;             // why it does not fit, or why it has failed
    std::array<std::uint64_t, 2> ballot{};  // refusals, and checksums
    Sequence sequence;
    Operation agreement;
    Operation agreed;  // an event
  };
  using State = Request::State;

  void on_trigger(Operation& operation) override;
  void on_finish(Operation& operation) override;

  void ask(Request& request);
  // False once the request has a way to run, or has failed.
  bool advance_agreement(Request& request);
  void conclude(Request& request, State state);
  void explain_refusal(const Request& request);
  bool poll_card();
  void say_farewell(Request& request);

  std::optional<Card> card_;
  std::unordered_map<const Operation*, std::shared_ptr<Request>> requests_;
  std::list<std::shared_ptr<Request>> agreeing_;
  std::vector<Request*> running_;
  bool has_explained_ = false;
};

}  // namespace sidelane::core
