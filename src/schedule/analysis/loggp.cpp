#include "schedule/analysis/loggp.hpp"

#include <algorithm>
#include <queue>
#include <tuple>

namespace sidelane::core {
namespace {

// Serves requests one after another, in the order in which they are made.
class Resource {
 public:
  // Returns when the service begins.
  double take(double earliest, double duration) {
    const double start = std::max(earliest, free_at_);
    free_at_ = start + duration;
    return start;
  }
  double finish(double earliest, double duration) { return take(earliest, duration) + duration; }

 private:
  double free_at_ = 0;
};

class Simulation {
 public:
  Simulation(const Scenario& scenario, const Machine& machine)
      : scenario_(scenario),
        machine_(machine),
        hosts_(*scenario[0].team.hosts),
        states_(scenario.size()),
        processors_(scenario.size()),
        uplinks_(hosts_.count()),
        downlinks_(hosts_.count()) {
    for (const RankPlan& plan : scenario) {
      for (StepId id = 0; id < plan.schedule.size(); ++id) {
        states_[plan.team.rank].push_back({plan.schedule[id].prerequisites});
        if (plan.schedule[id].prerequisites == 0) at(0, Stage::start, plan.team.rank, id);
      }
    }
  }

  double run() {
    double now = 0;
    while (!events_.empty()) {
      const Event event = events_.top();
      events_.pop();
      now = event.time;
      switch (event.stage) {
        case Stage::start: start(event); break;
        case Stage::transmit: transmit(event); break;
        case Stage::reach_host: reach_host(event); break;
        case Stage::arrive: meet(event.time, step_of(event).peer, receive_of(event), event.step); break;
        case Stage::deliver: deliver(event); break;
        case Stage::complete: complete(event); break;
      }
    }
    return now;
  }

 private:
  // `arrive` is that of an eager message or of a request to send. From `transmit` to `deliver`, the event
  // names the send.
  enum class Stage : std::uint8_t { start, transmit, reach_host, arrive, deliver, complete };
  struct Event {
    double time;
    StepId step;
    int rank;
    Stage stage;
    bool operator<(const Event& other) const {
      return std::tie(time, step, rank) > std::tie(other.time, other.step, other.rank);
    }
  };
  static constexpr StepId nothing = ~StepId{0};
  struct StepState {
    std::uint32_t waits;
    StepId arrived = nothing;  // of a receive: the send that waits for it
    bool posted = false;
  };

  void at(double time, Stage stage, int rank, StepId step) { events_.push({time, step, rank, stage}); }
  [[nodiscard]] const Step& step_of(const Event& event) const {
    return scenario_[event.rank].schedule[event.step];
  }
  [[nodiscard]] StepId receive_of(const Event& send) const {
    return *scenario_[step_of(send).peer].schedule.find_receive(send.rank, step_of(send).message);
  }
  [[nodiscard]] bool same_host(int a, int b) const { return hosts_.of(a) == hosts_.of(b); }
  [[nodiscard]] const Link& link(int a, int b) const {
    return same_host(a, b) ? machine_.local : machine_.network;
  }
  [[nodiscard]] bool is_eager(int rank, const Step& step) const {
    return step.bytes <= link(rank, step.peer).eager_limit;
  }
  [[nodiscard]] double on_wire(const Step& step) const {
    return std::max(machine_.network.gap, static_cast<double>(step.bytes) * machine_.network.per_byte);
  }

  void start(const Event& event) {
    const Step& step = step_of(event);
    Resource& processor = processors_[event.rank];
    if (step.receives()) {
      states_[event.rank][event.step].posted = true;
      meet(event.time, event.rank, event.step, states_[event.rank][event.step].arrived);
    } else if (step.action != Action::send) {
      const double end =
          processor.finish(event.time, static_cast<double>(step.bytes) * machine_.copy_per_byte);
      at(end, Stage::complete, event.rank, event.step);
    } else {
      const Link& way = link(event.rank, step.peer);
      const double sent = processor.finish(event.time, way.overhead);
      if (is_eager(event.rank, step)) {
        at(sent, Stage::transmit, event.rank, event.step);
        at(sent, Stage::complete, event.rank, event.step);
      } else {
        at(sent + way.latency, Stage::arrive, event.rank, event.step);
      }
    }
  }

  void meet(double time, int rank, StepId receive, StepId send) {
    states_[rank][receive].arrived = send;
    if (send == nothing || !states_[rank][receive].posted) return;
    const Step& step = scenario_[rank].schedule[receive];
    const Link& way = link(rank, step.peer);
    if (is_eager(rank, step) || same_host(rank, step.peer)) {
      at(time, Stage::deliver, step.peer, send);
    } else {  // the clear to send goes back
      at(time + 2 * way.overhead + way.latency, Stage::transmit, step.peer, send);
    }
  }

  void transmit(const Event& event) {
    const Step& step = step_of(event);
    if (same_host(event.rank, step.peer)) {
      at(event.time + machine_.local.latency, Stage::arrive, event.rank, event.step);
      return;
    }
    const double first_byte = uplinks_[hosts_.of(event.rank)].take(event.time, on_wire(step));
    at(first_byte + machine_.network.latency, Stage::reach_host, event.rank, event.step);
  }

  void reach_host(const Event& event) {
    const Step& step = step_of(event);
    const double last_byte = downlinks_[hosts_.of(step.peer)].finish(event.time, on_wire(step));
    at(last_byte, is_eager(event.rank, step) ? Stage::arrive : Stage::deliver, event.rank, event.step);
  }

  void deliver(const Event& event) {
    const Step& send = step_of(event);
    const StepId receive = receive_of(event);
    const Link& way = link(event.rank, send.peer);
    double per_byte = same_host(event.rank, send.peer) ? way.per_byte : 0;
    if (scenario_[send.peer].schedule[receive].action == Action::receive_reduce)
      per_byte += machine_.copy_per_byte;
    const double end =
        processors_[send.peer].finish(event.time, way.overhead + static_cast<double>(send.bytes) * per_byte);
    at(end, Stage::complete, send.peer, receive);
    if (!is_eager(event.rank, send)) at(end + way.latency, Stage::complete, event.rank, event.step);
  }

  void complete(const Event& event) {
    for (const StepId next : scenario_[event.rank].schedule.followers(event.step)) {
      if (--states_[event.rank][next].waits == 0) at(event.time, Stage::start, event.rank, next);
    }
  }

  const Scenario& scenario_;
  const Machine& machine_;
  const Hosts& hosts_;
  std::vector<std::vector<StepState>> states_;
  std::vector<Resource> processors_;
  std::vector<Resource> uplinks_;
  std::vector<Resource> downlinks_;
  std::priority_queue<Event> events_;
};

}  // namespace

Prediction simulate(const Scenario& scenario, const Machine& machine) {
  Prediction most{.seconds = Simulation(scenario, machine).run()};
  for (const RankPlan& plan : scenario) {
    const Hosts& hosts = *plan.team.hosts;
    std::vector<bool> connected(scenario.size());
    std::uint64_t sent = 0;
    for (const Step& step : plan.schedule.steps()) {
      if (step.action == Action::send) sent += step.bytes;
      if (step.has_peer() && hosts.of(step.peer) != hosts.of(plan.team.rank)) connected[step.peer] = true;
    }
    most.steps = std::max<std::uint64_t>(most.steps, plan.schedule.size());
    most.bytes_sent = std::max(most.bytes_sent, sent);
    most.connections =
        std::max<std::uint64_t>(most.connections, std::count(connected.begin(), connected.end(), true));
    most.memory_bytes =
        std::max(most.memory_bytes, plan.schedule.scratch_bytes() + plan.schedule.steps().size_bytes());
  }
  return most;
}

}  // namespace sidelane::core
