// Allreduce in which all ranks of a host share its work. They reduce-scatter the vector on a ring, each sums
// its part with the ranks that have the same part on the other hosts, and they gather the parts again. With L
// ranks a host: 2 (L - 1) steps within it and 2 log2 H on the network, where a host sends 2 n (H - 1) / H
// bytes.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {

void multi_leader_allreduce(Builder& build, const Problem& problem) {
  const Hosts& hosts = problem.hosts();
  const RankSpan<int> local = hosts.members(hosts.of(problem.rank));
  const auto me = static_cast<std::size_t>(local.position(problem.rank).value());
  const auto leaders = static_cast<std::size_t>(hosts.fewest_members());

  // Where hosts differ in size, the ranks beyond the smallest host's count go through a leader.
  const Range output = problem.output();
  if (me >= leaders) {
    build.send(local[me % leaders], problem.input());
    build.receive(local[me % leaders], output);
    return;
  }
  Range input = problem.input();
  for (std::size_t extra = me + leaders; extra < local.size(); extra += leaders)
    build.receive_reduce(local[extra], Side::right, std::exchange(input, output), output);

  const Group across(hosts, static_cast<int>(me), problem.rank, hosts.members(0)[me]);
  const auto sum_across_hosts = [&](Range sum, Range result) {
    allreduce_with_fewest_bytes(build, problem, across, sum, result);
  };
  allreduce_on_ring(build, problem, Group(local.subspan(0, leaders), problem.rank, local[0]), input, output,
                    sum_across_hosts);
  for (std::size_t extra = me + leaders; extra < local.size(); extra += leaders)
    build.send(local[extra], output);
}

}  // namespace sidelane::core
