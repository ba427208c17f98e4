#include "engine/nic/card_program.hpp"

#include <set>

#include "algorithms/catalogue.hpp"
#include "base/error.hpp"

namespace sidelane::core {
namespace {

// Each message takes a slot, and two trees would need two chains of counters.
constexpr CostModel card_costs{.latency = 1e-6,
                               .overhead = 2e-6,
                               .per_byte = 0.04e-9,
                               .fastest_per_byte = 0.01e-9,
                               .eager_limit = 1 * MiB,
                               .contention = 1000};

// Those that need the processor for nothing but copies at the start. In the two reductions one rank's term
// meets one sum, so the order is fixed.
std::string_view algorithm_for(Collective collective, int ranks) {
  constexpr int longest_ring = 16;
  switch (traits(collective).pattern) {
    case Pattern::barrier: return "dissemination";
    case Pattern::bcast: return "host_aware";
    case Pattern::gather:
    case Pattern::scatter: return "linear";
    case Pattern::allgather: return ranks <= longest_ring ? "ring" : "bruck";
    case Pattern::alltoall: return "pairwise";
    case Pattern::reduce: return "pipelined";
    case Pattern::allreduce: return "ring";
    case Pattern::neighbor_allgather:
    case Pattern::neighbor_alltoall: return "direct";
    default: reject("it needs the processor between its messages");
  }
}

class Compiler {
 public:
  // A ring's allreduce receives over data that it has sent, but only once that has come round.
  Compiler(CardProgram& program, bool overwrites_are_safe)
      : program_(program), schedule_(program.schedule), overwrites_are_safe_(overwrites_are_safe) {}

  void run() {
    program_.signal = {Space::scratch, schedule_.scratch_bytes(), 1};
    program_.totals.resize(CardProgram::first_source);
    survey();
    trigger_ = {CardProgram::ready, program_.destinations.size() + 1};
    program_.totals[CardProgram::ready] = trigger_.threshold;
    program_.totals[CardProgram::rest] += program_.sources.size();
    for (StepId id = 0; id < schedule_.size(); ++id) {
      const Step& step = schedule_[id];
      const bool is_held = follows_message_[id] && step.action != Action::send && step.bytes > 0;
      if (step.action == Action::reduce ||
          (is_held && !(step.action == Action::receive && overwrites_are_safe_)))
        reject("it needs the processor between its messages");
      if (step.receives()) {
        receive(step, is_passed_on_[id]);
      } else if (step.action == Action::send) {
        send(step);
      } else {
        program_.copies.push_back({step.source(), step.target()});
      }
    }
  }

 private:
  // A step's followers come after it.
  void survey() {
    for (StepId id = schedule_.size(); id-- > 0;) {
      const Step& step = schedule_[id];
      for (const StepId next : schedule_.followers(id)) {
        if (step.has_peer()) follows_message_[next] = true;
        if (step.receives() && (schedule_[next].action == Action::send || is_passed_on_[next]))
          is_passed_on_[id] = true;
      }
      if (step.action == Action::send) ++program_.destinations[step.peer];
      if (!step.receives()) continue;
      int& counter = program_.sources[step.peer].counter;
      if (!is_passed_on_[id] || counter != CardProgram::rest) continue;
      counter = static_cast<int>(program_.totals.size());
      program_.totals.push_back(0);
    }
    for (const Step& step : schedule_.steps()) {
      if (step.has_peer())
        ++program_.totals[step.receives() ? program_.sources[step.peer].counter : CardProgram::rest];
    }
  }

  void receive(const Step& step, bool is_passed_on) {
    const bool reduces = step.action == Action::receive_reduce;
    if (reduces && step.source() != step.target()) program_.copies.push_back({step.source(), step.target()});
    CardProgram::Source& source = program_.sources[step.peer];
    source.arrivals.push_back({step.bytes > 0 ? step.target() : program_.signal, reduces});
    if (is_passed_on) awaited_.push_back({source.counter, source.arrivals.size()});
  }

  void send(const Step& step) {
    for (const auto [counter, arrivals] : std::exchange(awaited_, {})) {
      if (counter != trigger_.counter) hand_over_to(counter);
      trigger_.threshold = handed_over_ + arrivals;
    }
    program_.work.push_back(
        {trigger_, step.peer, step.message, step.bytes > 0 ? step.source() : program_.signal});
  }

  // A chain that came back to a counter would deadlock the sockets provider.
  void hand_over_to(int counter) {
    if (!chained_.insert(counter).second) reject("it passes on the data of several ranks in turn");
    handed_over_ = program_.totals[counter] + 1;
    program_.totals[counter] += handed_over_;
    program_.work.push_back({.trigger = trigger_, .counter = counter, .amount = handed_over_});
    trigger_.counter = counter;
  }

  CardProgram& program_;
  const Schedule& schedule_;
  bool overwrites_are_safe_;
  std::vector<bool> follows_message_ = std::vector<bool>(schedule_.size());
  std::vector<bool> is_passed_on_ = std::vector<bool>(schedule_.size());
  std::vector<CardProgram::Trigger> awaited_;  // since the last send
  std::set<int> chained_;
  CardProgram::Trigger trigger_{};  // the end of the chain so far
  std::uint64_t handed_over_ = 0;
};

}  // namespace

CardProgram compile_for_card(Shape shape, const Topology& team, std::uint64_t atomic_bytes,
                             std::size_t most_slots) {
  const CollectiveTraits& kind = traits(shape.collective);
  const Algorithm& algorithm = find_algorithm(shape.collective, algorithm_for(shape.collective, team.size()));
  if (kind.reduces() && atomic_bytes < shape.element) reject("the card has no such atomic operation");
  if (kind.reduces() && shape.send.total() / atomic_bytes > most_slots)
    reject("its atomic operations do not fit the card's queue");

  CardProgram program;
  program.snapshots_input = kind.pattern == Pattern::alltoall && std::exchange(shape.in_place, false);
  program.schedule = algorithm.plan({shape, team, card_costs, kind.reduces() ? atomic_bytes : 1024 * MiB});
  Compiler(program, kind.pattern == Pattern::allreduce).run();
  if (program.slots() > most_slots)
    reject("it needs {} of the card's slots, and {} are free", program.slots(), most_slots);
  return program;
}

}  // namespace sidelane::core
