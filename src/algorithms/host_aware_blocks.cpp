// Allgather and reduce-scatter in which each block crosses a host's link once. Bytes: (P - L) n a host.
//
// Large blocks go round the hosts in H - 1 steps, segment by segment. On each host one rank is a block's
// agent: it passes the block on, and shares it with its host or adds up its host's terms. All ranks take
// turns at that. Small blocks of an allgather travel together, among the leaders, in ceil(log_k H) rounds.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"
#include "algorithms/rounds.hpp"
#include "algorithms/two_levels.hpp"

namespace sidelane::core {
namespace {

class HostRing {
 public:
  // A block on this host, with its agents on the hosts before and after.
  struct Visit {
    int owner;
    int previous;
    int agent;
    int next;
    int turn;  // among the blocks that this agent has in one step
  };

  explicit HostRing(const Problem& problem)
      : hosts_(problem.hosts()), home_(hosts_.of(problem.rank)), local_(hosts_.members(home_)) {}

  [[nodiscard]] RankSpan<int> local() const { return local_; }
  [[nodiscard]] int most_turns() const {
    std::size_t most = 0;
    for (int host = 0; host < hosts_.count(); ++host) most = std::max(most, hosts_.members(host).size());
    return static_cast<int>((most + local_.size() - 1) / local_.size());
  }

  // The blocks of the host that is `distance` before this one.
  void for_each_block(int distance, const auto& visit) const {
    const int origin = wrap(home_ - distance, hosts_.count());
    const RankSpan<int> owners = hosts_.members(origin);
    for (std::size_t place = 0; place < owners.size(); ++place) {
      const auto agent_on = [&](int host) {
        const RankSpan<int> members = hosts_.members(wrap(host, hosts_.count()));
        return wrap(host, hosts_.count()) == origin ? owners[place]
                                                    : members[(place + origin) % members.size()];
      };
      visit(Visit{owners[place], agent_on(home_ - 1), agent_on(home_), agent_on(home_ + 1),
                  static_cast<int>(place / local_.size())});
    }
  }

 private:
  const Hosts& hosts_;
  int home_;
  RankSpan<int> local_;
};

void allgather_round_hosts(Builder& build, const Problem& problem) {
  const HostRing ring(problem);
  const int hosts = problem.hosts().count();
  const auto send_within_host = [&](Range part) {
    for (const int rank : ring.local()) {
      if (rank != problem.rank) build.send(rank, part);
    }
  };
  const std::uint64_t laps = problem.segments(largest_block(problem.shape.receive));
  for (std::uint64_t lap = 0; lap < laps; ++lap) {
    for (int step = 0; step < hosts; ++step) {
      ring.for_each_block(step, [&](const HostRing::Visit& block) {
        const Range part = problem.segment_of(
            block.owner == problem.rank ? problem.input() : problem.output(block.owner), lap);
        if (block.agent != problem.rank || step > 0)
          build.receive(block.agent == problem.rank ? block.previous : block.agent, part);
        if (block.agent != problem.rank) return;
        if (step < hosts - 1) build.send(block.next, part);
        send_within_host(part);
      });
    }
  }
  build.copy(problem.input(), problem.output(problem.rank));
}

// The leaders hold the blocks sorted by host. If the ranks are in that order, the output serves.
void allgather_among_leaders(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  const Hosts& hosts = problem.hosts();
  const Range output = problem.whole_output();
  if (!levels.leads()) build.send(levels.local()[0], problem.input());
  if (levels.leads()) {
    bool is_sorted = true;
    for (int rank = 1; rank < problem.size; ++rank) is_sorted &= hosts.of(rank - 1) <= hosts.of(rank);
    const Range sorted = is_sorted ? output : build.scratch(output.bytes);
    std::vector<std::uint64_t> starts{0};
    std::vector<Range> places(problem.size);
    for (int host = 0; host < hosts.count(); ++host) {
      std::uint64_t end = starts.back();
      for (const int rank : hosts.members(host)) {
        places[rank] = sorted.slice(end, problem.output(rank).bytes);
        end += places[rank].bytes;
      }
      starts.push_back(end);
    }
    build.copy(problem.input(), places[problem.rank]);
    for (int i = 1; i < levels.local().size(); ++i)
      build.receive(levels.local()[i], places[levels.local()[i]]);
    const auto blocks = [&](Rounds::Part part) {
      return sorted.slice(starts[part.first], starts[part.end] - starts[part.first]);
    };
    const Group leaders = levels.leaders();
    for (Rounds round(leaders, problem.costs.exchange_radix(hosts.count(), 0)); round.next();) {
      round.for_each_receiver([&](int rank) { build.send(rank, blocks(round.part(round.own()))); });
      for (int part = 0; part < round.parts(); ++part) {
        if (const std::optional<int> sender = round.sender(part))
          build.receive(*sender, blocks(round.part(part)));
      }
    }
    for (int rank = 0; rank < problem.size; ++rank) build.copy(places[rank], problem.output(rank));
  }
  bcast_down(build, problem, std::array{knomial_tree(levels.local(), bcast_radix)}, output);
}

}  // namespace

void host_aware_allgather(Builder& build, const Problem& problem) {
  const bool is_small = 2 * problem.shape.agreed_bytes() < problem.costs.eager_limit;
  (is_small ? allgather_among_leaders : allgather_round_hosts)(build, problem);
}

// A block's sum starts on the host after its owner's.
void host_aware_reduce_scatter(Builder& build, const Problem& problem) {
  const HostRing ring(problem);
  const int hosts = problem.hosts().count();
  const std::uint64_t largest = largest_block(problem.shape.send);
  const std::uint64_t turns = ring.most_turns();
  // Two slots for each lap and turn: one is being sent while the other is being filled.
  const Slots slots(build, problem, largest, 2 * turns);
  // In place, the result overwrites input that later laps still need.
  const Range result = problem.shape.in_place ? build.scratch(problem.output().bytes) : problem.output();
  for (std::uint64_t lap = 0; lap < problem.segments(largest); ++lap) {
    for (int step = 1; step <= hosts; ++step) {
      ring.for_each_block(step, [&](const HostRing::Visit& block) {
        Range sum = problem.segment_of(problem.input(block.owner), lap);
        if (block.agent != problem.rank) return static_cast<void>(build.send(block.agent, sum));
        const Range target = step == hosts ? problem.segment_of(result, lap)
                                           : slots.get((2 * lap + step % 2) * turns + block.turn, sum.bytes);
        for (const int rank : ring.local()) {
          if (rank != problem.rank)
            build.receive_reduce(rank, Side::right, std::exchange(sum, target), target);
        }
        if (step > 1) build.receive_reduce(block.previous, Side::left, std::exchange(sum, target), target);
        step < hosts ? build.send(block.next, sum) : build.copy(sum, target);
      });
    }
  }
  build.copy(result, problem.output());
}

}  // namespace sidelane::core
