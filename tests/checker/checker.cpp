#include "checker/checker.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "checker/local_checks.hpp"
#include "checker/symbols.hpp"

namespace sidelane::core {
namespace {

constexpr StepId unpaired = ~StepId{0};

// A set of ranks, as bits.
class RankSet {
 public:
  RankSet() = default;
  RankSet(int only, std::size_t ranks) : words_((ranks + 63) / 64) {
    words_[only / 64] = std::uint64_t{1} << (only % 64);
  }
  void add(const RankSet& other) {
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
  }
  [[nodiscard]] bool has(int rank) const { return ((words_[rank / 64] >> (rank % 64)) & 1) != 0; }

 private:
  std::vector<std::uint64_t> words_;
};

class SymbolicRun {
 public:
  explicit SymbolicRun(const Scenario& scenario)
      : scenario_(scenario),
        is_barrier_(scenario[0].shape.collective == Collective::barrier),
        ranks_(scenario.size()) {
    for (const RankPlan& plan : scenario) set_up(plan);
    for (const RankPlan& plan : scenario) pair_sends(plan);
  }

  void run() {
    for (const RankPlan& plan : scenario_) {
      for (StepId id = 0; id < plan.schedule.size(); ++id) {
        if (plan.schedule[id].has_peer() && ranks_[plan.team.rank].steps[id].partner == unpaired) {
          reject("rank {} step {} receives a message that rank {} never sends", plan.team.rank, id,
                 plan.schedule[id].peer);
        }
        if (plan.schedule[id].prerequisites == 0) ready_.push_back({plan.team.rank, id});
      }
      while (!ready_.empty()) {
        const Place next = ready_.back();
        ready_.pop_back();
        start(next);
      }
    }
  }

  void check_completion() const {
    for (const RankPlan& plan : scenario_) {
      for (StepId id = 0; id < plan.schedule.size(); ++id) {
        if (ranks_[plan.team.rank].steps[id].waits != done) {
          reject("deadlock: rank {} step {} never completes", plan.team.rank, id);
        }
      }
    }
  }

  void check_outputs() const {
    ExpectedOutputs expected(scenario_);
    const bool all_alike = scenario_[0].shape.collective == Collective::allreduce;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const std::vector<Symbol> wanted = expected.of(rank);
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if (output(rank)[i].inputs != wanted[i].inputs)
          reject("rank {} output element {} has the wrong inputs", rank, i);
        if (all_alike && output(rank)[i].order != output(0)[i].order) {
          reject("ranks 0 and {} combine element {} in different orders", rank, i);
        }
      }
      if (is_barrier_) check_barrier(rank);
    }
  }

  [[nodiscard]] Symbol result() const { return output(scenario_[0].shape.root).front(); }

 private:
  static constexpr std::uint32_t started = ~std::uint32_t{0} - 1;
  static constexpr std::uint32_t done = ~std::uint32_t{0};

  struct Place {
    int rank;
    StepId step;
  };
  struct StepState {
    std::uint32_t waits;  // or `started` or `done`
    StepId partner;
  };
  struct RankState {
    std::array<std::vector<Symbol>, 3> spaces;
    std::vector<StepState> steps;
    std::vector<RankSet> entered;  // per step of a barrier: the ranks that it knows to have entered
  };

  void set_up(const RankPlan& plan) {
    RankState& state = ranks_[plan.team.rank];
    state.spaces = {initial_symbols(plan, Space::send), initial_symbols(plan, Space::receive),
                    std::vector(plan.schedule.scratch_bytes() / plan.shape.element, Symbol::garbage())};
    state.steps.reserve(plan.schedule.size());
    for (const Step& step : plan.schedule.steps()) state.steps.push_back({step.prerequisites, unpaired});
    if (is_barrier_) state.entered.assign(plan.schedule.size(), RankSet(plan.team.rank, scenario_.size()));
  }

  void pair_sends(const RankPlan& plan) {
    const int rank = plan.team.rank;
    for (StepId id = 0; id < plan.schedule.size(); ++id) {
      const Step& send = plan.schedule[id];
      if (send.action != Action::send) continue;
      const Schedule& other = scenario_[send.peer].schedule;
      const auto receive = other.find_receive(rank, send.message);
      if (!receive || ranks_[send.peer].steps[*receive].partner != unpaired) {
        reject("rank {} step {} sends a message that rank {} never receives", rank, id, send.peer);
      }
      if (other[*receive].bytes != send.bytes) {
        reject("rank {} sends {} bytes where rank {} receives {}", rank, send.bytes, send.peer,
               other[*receive].bytes);
      }
      ranks_[rank].steps[id].partner = *receive;
      ranks_[send.peer].steps[*receive].partner = id;
    }
  }

  void start(Place here) {
    const Step& step = step_at(here);
    StepState& state = ranks_[here.rank].steps[here.step];
    if (!step.has_peer()) {
      apply(here, symbols(here.rank, step.source()));
      complete(here);
      return;
    }
    state.waits = started;
    const Place there{step.peer, state.partner};
    if (ranks_[there.rank].steps[there.step].waits != started) return;
    const auto [sender, receiver] = step.receives() ? std::pair(there, here) : std::pair(here, there);
    apply(receiver, symbols(sender.rank, step_at(sender).source()));
    // Only the receiver learns anything, since a real send may complete before its receive starts.
    if (is_barrier_)
      ranks_[receiver.rank].entered[receiver.step].add(ranks_[sender.rank].entered[sender.step]);
    complete(here);
    complete(there);
  }

  void apply(Place place, std::span<const Symbol> incoming) {
    const Step& step = step_at(place);
    const std::span<Symbol> target = symbols(place.rank, step.target());
    if (step.action == Action::copy || step.action == Action::receive) {
      std::copy(incoming.begin(), incoming.end(), target.begin());
      return;
    }
    const std::span<Symbol> own = step.action == Action::reduce ? target : symbols(place.rank, step.source());
    for (std::size_t i = 0; i < target.size(); ++i) {
      target[i] = step.side == Side::left ? incoming[i] * own[i] : own[i] * incoming[i];
    }
  }

  void complete(Place place) {
    RankState& state = ranks_[place.rank];
    state.steps[place.step].waits = done;
    for (const StepId next : scenario_[place.rank].schedule.followers(place.step)) {
      if (is_barrier_) state.entered[next].add(state.entered[place.step]);
      if (--state.steps[next].waits == 0) ready_.push_back({place.rank, next});
    }
  }

  void check_barrier(int rank) const {
    RankSet known(rank, ranks_.size());
    for (const RankSet& entered : ranks_[rank].entered) known.add(entered);
    for (int other = 0; other < std::ssize(ranks_); ++other) {
      if (!known.has(other)) reject("rank {} can leave the barrier before rank {} enters", rank, other);
    }
  }

  [[nodiscard]] const Step& step_at(Place place) const { return scenario_[place.rank].schedule[place.step]; }
  [[nodiscard]] const std::vector<Symbol>& output(int rank) const {
    return ranks_[rank].spaces[static_cast<std::size_t>(Space::receive)];
  }
  std::span<Symbol> symbols(int rank, Range range) {
    const std::uint32_t element = scenario_[rank].shape.element;
    std::vector<Symbol>& space = ranks_[rank].spaces[static_cast<std::size_t>(range.space)];
    return {space.data() + range.offset / element, range.bytes / element};
  }

  const Scenario& scenario_;
  bool is_barrier_;
  std::vector<RankState> ranks_;
  std::vector<Place> ready_;
};

}  // namespace

std::uint32_t order_of_result(const Scenario& scenario) {
  SymbolicRun run(scenario);
  run.run();
  return run.result().order;
}

std::optional<std::string> find_fault(const Scenario& scenario) {
  try {
    for (const RankPlan& plan : scenario) check_locally(plan);
    SymbolicRun run(scenario);
    run.run();
    run.check_completion();
    run.check_outputs();
    return std::nullopt;
  } catch (const Error& fault) {
    return fault.what();
  }
}

}  // namespace sidelane::core
