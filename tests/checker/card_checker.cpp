#include "checker/card_checker.hpp"

#include <deque>
#include <functional>
#include <list>
#include <random>
#include <set>

#include "base/error.hpp"
#include "checker/symbols.hpp"

namespace sidelane::core {
namespace {

class CardRun {
 public:
  CardRun(const Scenario& scenario, std::span<const CardProgram> programs, WorkOrder order,
          std::uint64_t seed)
      : scenario_(scenario), programs_(programs), order_(order), random_(seed), ranks_(scenario.size()) {
    ExpectedOutputs expected(scenario);
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      ranks_[rank].expected = expected.of(rank);
      ranks_[rank].counters.resize(programs[rank].totals.size() + 1);
      std::set<int> chained{CardProgram::ready, CardProgram::rest};
      for (const CardProgram::Work& work : programs[rank].work) {
        if (!work.peer && !chained.insert(work.counter).second)
          reject("rank {} adds to a counter in a circle", rank);
      }
    }
  }

  void run() {
    for (list_events(); !events_.empty(); list_events()) {
      std::discrete_distribution<std::size_t> pick(weights_.begin(), weights_.end());
      events_[pick(random_)]();
    }
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      if (ranks_[rank].is_running) reject("deadlock: rank {} never ends round {}", rank, ranks_[rank].round);
    }
  }

 private:
  static constexpr int rounds = 3;

  struct Write {
    int round;
    const CardProgram::Work* work;  // null for a signal
    std::vector<Symbol> data;
  };
  struct RankState {
    int round = 0;
    bool is_running = false;
    std::array<std::vector<Symbol>, 3> spaces;
    std::vector<Symbol> expected;
    std::vector<std::uint64_t> counters;  // the last is the second `ready`
    std::list<const CardProgram::Work*> queued;
    int unacknowledged = 0;
  };

  // Each kind of event on each rank has a speed of its own, so that some lag far behind.
  void offer(std::uint64_t kind, std::function<void()> event) {
    events_.push_back(std::move(event));
    weights_.push_back(speeds_.try_emplace(kind, 1 << (random_() % 4 * 4)).first->second);
  }

  void list_events() {
    events_.clear();
    weights_.clear();
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      RankState& state = ranks_[rank];
      if (!state.is_running && state.round < rounds) offer(hash_pair(0, rank), [=, this] { start(rank); });
      if (state.is_running && is_done(rank)) offer(hash_pair(1, rank), [=, this] { finish(rank); });
      if (state.unacknowledged > 0)
        offer(hash_pair(2, rank), [&state] { --state.unacknowledged, ++state.counters[CardProgram::rest]; });
      for (const auto& [number, work] : first_due(rank))
        offer(hash_pair(hash_pair(3, rank), number), [this, rank, work = work] { fire(rank, work); });
    }
    for (const auto& [ends, writes] : links_) {
      if (!writes.empty())
        offer(hash_pair(hash_pair(4, ends.first), ends.second),
              [this, ends = ends] { deliver(ends.first, ends.second); });
    }
  }

  std::uint64_t& counter(int rank, int number, int round) {
    std::vector<std::uint64_t>& counters = ranks_[rank].counters;
    return number == CardProgram::ready && round % 2 == 1 ? counters.back() : counters[number];
  }

  std::map<int, const CardProgram::Work*> first_due(int rank) {
    std::map<int, const CardProgram::Work*> due;
    for (const CardProgram::Work* work : ranks_[rank].queued) {
      const auto [number, threshold] = work->trigger;
      if (counter(rank, number, ranks_[rank].round) < threshold) continue;
      const CardProgram::Work*& first = due.try_emplace(number, work).first->second;
      if (order_ == WorkOrder::by_threshold && threshold < first->trigger.threshold) first = work;
    }
    return due;
  }

  std::span<Symbol> symbols(int rank, Range range) {
    if (range == programs_[rank].signal) return {};
    const std::uint32_t element = scenario_[rank].shape.element;
    std::vector<Symbol>& space = ranks_[rank].spaces.at(static_cast<std::size_t>(range.space));
    if (range.end() / element > space.size()) reject("rank {} goes beyond a buffer", rank);
    return {space.data() + range.offset / element, range.bytes / element};
  }

  void start(int rank) {
    RankState& state = ranks_[rank];
    const CardProgram& program = programs_[rank];
    const RankPlan& plan = scenario_[rank];
    state.is_running = true;
    ++state.round;
    state.spaces = {initial_symbols(plan, program.snapshots_input ? Space::receive : Space::send),
                    initial_symbols(plan, Space::receive),
                    std::vector(program.signal.offset / plan.shape.element, Symbol::garbage())};
    for (const auto& [from, to] : program.copies)
      std::ranges::copy(symbols(rank, from), symbols(rank, to).begin());
    for (int number = 0; number < std::ssize(program.totals); ++number)
      counter(rank, number, state.round + 1) = 0;
    for (const CardProgram::Work& work : program.work) state.queued.push_back(&work);
    ++counter(rank, CardProgram::ready, state.round);
    for (const auto& [peer, source] : program.sources) links_[{rank, peer}].push_back({state.round, nullptr});
  }

  void fire(int rank, const CardProgram::Work* work) {
    RankState& state = ranks_[rank];
    state.queued.remove(work);
    if (!work->peer) {
      state.counters[work->counter] += work->amount;
      return;
    }
    const std::span<Symbol> data = symbols(rank, work->source);
    links_[{rank, *work->peer}].push_back({state.round, work, {data.begin(), data.end()}});
  }

  void deliver(int from, int to) {
    const Write write = std::move(links_[{from, to}].front());
    links_[{from, to}].pop_front();
    ++ranks_[from].unacknowledged;
    if (write.work == nullptr) {
      if (ranks_[to].round + 1 < write.round)
        reject("rank {} signals before rank {} has reset its counter", from, to);
      ++counter(to, CardProgram::ready, write.round);
      return;
    }
    if (!ranks_[to].is_running || ranks_[to].round != write.round)
      reject("rank {} writes to rank {} outside its round", from, to);
    if (!std::ranges::equal(write.data, symbols(from, write.work->source), {}, &Symbol::order,
                            &Symbol::order))
      reject("what rank {} sends to rank {} changes on the way", from, to);
    const CardProgram::Source& source = programs_[to].sources.at(from);
    const auto& [range, reduces] = source.arrivals.at(write.work->message);
    const std::span<Symbol> target = symbols(to, range);
    if (target.size() != write.data.size()) reject("ranks {} and {} disagree on a size", from, to);
    for (std::size_t i = 0; i < target.size(); ++i)
      target[i] = reduces ? write.data[i] * target[i] : write.data[i];
    ++ranks_[to].counters[source.counter];
  }

  bool is_done(int rank) {
    const std::vector<std::uint64_t>& totals = programs_[rank].totals;
    for (std::size_t number = 0; number < totals.size(); ++number) {
      if (number != CardProgram::ready && ranks_[rank].counters[number] < totals[number]) return false;
    }
    return true;
  }

  void finish(int rank) {
    RankState& state = ranks_[rank];
    state.is_running = false;
    if (!state.queued.empty() || state.unacknowledged > 0) reject("rank {} ends with work left", rank);
    const std::span result(state.spaces[static_cast<std::size_t>(Space::receive)].data(),
                           state.expected.size());
    if (!std::ranges::equal(result, state.expected, {}, &Symbol::inputs, &Symbol::inputs))
      reject("rank {} has a wrong result", rank);
    const Collective collective = scenario_[0].shape.collective;
    for (std::size_t i = 0; traits(collective).reduces() && i < result.size(); ++i) {
      if (orders_.try_emplace(i, result[i].order).first->second != result[i].order)
        reject("element {} is not always combined in one order", i);
    }
    for (const RankState& other : ranks_) {
      if (collective == Collective::barrier && other.round < state.round)
        reject("rank {} leaves the barrier early", rank);
    }
  }

  const Scenario& scenario_;
  std::span<const CardProgram> programs_;
  WorkOrder order_;
  std::mt19937_64 random_;
  std::vector<RankState> ranks_;
  std::map<std::pair<int, int>, std::deque<Write>> links_;  // each keeps its order
  std::map<std::size_t, std::uint32_t> orders_;
  std::map<std::uint64_t, double> speeds_;
  std::vector<std::function<void()>> events_;
  std::vector<double> weights_;
};

}  // namespace

std::optional<std::string> find_card_fault(const Scenario& scenario, std::span<const CardProgram> programs,
                                           WorkOrder order, std::uint64_t seed) try {
  CardRun(scenario, programs, order, seed).run();
  return std::nullopt;
} catch (const Error& fault) {
  return fault.what();
}

}  // namespace sidelane::core
