// All-to-all of small blocks with one message between each two hosts. The ranks of a host share the work:
// with L of them, number h mod L is the agent for host h. Blocks go to the agent for their host, across to
// that host's agent for ours, and on to their rank. Steps: 3. Messages: 2 (L - 1) within the host and about H
// / L across. Bytes: about 3 P n, of which P n cross.
#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {
namespace {

class Relay {
 public:
  Relay(Builder& build, const Problem& problem)
      : build_(build),
        problem_(problem),
        hosts_(problem.hosts()),
        home_(hosts_.of(problem.rank)),
        local_(hosts_.members(home_), problem.rank, hosts_.members(home_).front()),
        block_(problem.shape.agreed_bytes()),
        share_(share_of(local_.me())),
        by_sender_(build.scratch(local_.size() * share_)),
        by_receiver_(build.scratch(local_.size() * share_)) {}

  void hand_to_agents() {
    for (int agent = 0; agent < local_.size(); ++agent) {
      const Range message = build_.scratch(share_of(agent));
      for_each_rank_served(
          agent, [&](int rank, auto at) { build_.copy(problem_.input(rank), message.slice(at, block_)); });
      build_.send(local_[agent], message);
    }
    for (int i = 0; i < local_.size(); ++i) build_.receive(local_[i], by_sender_.slice(i * share_, share_));
  }

  // A message between hosts is ordered by sender, then by receiver.
  void cross_network() {
    std::uint64_t at = 0;
    for (int host = local_.me(); host < hosts_.count(); host += local_.size()) {
      const RankSpan<int> remote = hosts_.members(host);
      const int agent = remote[home_ % remote.size()];
      const std::uint64_t row = remote.size() * block_;
      const Range outgoing = build_.scratch(local_.size() * row);
      const Range incoming = build_.scratch(outgoing.bytes);
      for (int i = 0; i < local_.size(); ++i)
        build_.copy(by_sender_.slice(i * share_ + at, row), outgoing.slice(i * row, row));
      build_.send(agent, outgoing);
      build_.receive(agent, incoming);
      for (std::uint64_t next = 0; next < incoming.bytes; at += block_) {
        for (int i = 0; i < local_.size(); ++i, next += block_) {
          build_.copy(incoming.slice(next, block_), by_receiver_.slice(i * share_ + at, block_));
        }
      }
    }
  }

  void collect_from_agents() {
    for (int i = 0; i < local_.size(); ++i) build_.send(local_[i], by_receiver_.slice(i * share_, share_));
    for (int agent = 0; agent < local_.size(); ++agent) {
      const Range message = build_.scratch(share_of(agent));
      build_.receive(local_[agent], message);
      for_each_rank_served(
          agent, [&](int rank, auto at) { build_.copy(message.slice(at, block_), problem_.output(rank)); });
    }
  }

 private:
  // Visits the ranks of an agent's hosts, with each one's offset in a message to or from the agent.
  std::uint64_t for_each_rank_served(int agent, const auto& visit) const {
    std::uint64_t at = 0;
    for (int host = agent; host < hosts_.count(); host += local_.size()) {
      for (const int rank : hosts_.members(host)) visit(rank, std::exchange(at, at + block_));
    }
    return at;
  }
  [[nodiscard]] std::uint64_t share_of(int agent) const {
    return for_each_rank_served(agent, [](int /*rank*/, std::uint64_t /*at*/) {});
  }

  Builder& build_;
  const Problem& problem_;
  const Hosts& hosts_;
  int home_;
  Group local_;
  std::uint64_t block_;
  std::uint64_t share_;  // bytes that pass through this agent for each rank of its host, each way
  Range by_sender_;
  Range by_receiver_;
};

}  // namespace

void host_aware_alltoall(Builder& build, const Problem& problem) {
  Relay relay(build, problem);
  relay.hand_to_agents();
  relay.cross_network();
  relay.collect_from_agents();
}

}  // namespace sidelane::core
