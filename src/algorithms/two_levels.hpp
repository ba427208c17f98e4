// A team as hosts with a leader each, seen from one rank. A root leads its own host, and elsewhere the lowest
// rank does.
#pragma once

#include "algorithms/phases.hpp"

namespace sidelane::core {

class TwoLevels {
 public:
  explicit TwoLevels(const Problem& problem)
      : problem_(problem),
        root_host_(problem.hosts().of(problem.shape.root)),
        local_(host_of(problem.rank)) {}

  // This rank's host, from its leader on.
  [[nodiscard]] const Group& local() const { return local_; }
  [[nodiscard]] bool leads() const { return local_.me() == 0; }
  // From the root on. For leaders only.
  [[nodiscard]] Group leaders() const { return {problem_.hosts(), 0, problem_.rank, problem_.shape.root}; }
  // The host of the leader with this number.
  [[nodiscard]] Group host(int number) const {
    return host_of(problem_.hosts().members((root_host_ + number) % problem_.hosts().count()).front());
  }

  // A tree within each host, hung from the leaders' tree.
  [[nodiscard]] Tree below(const Tree& across, int local_radix) const {
    Tree tree = knomial_tree(local_, local_radix);
    if (!leads()) return tree;
    tree.parent = across.parent;
    tree.children.insert(tree.children.end(), across.children.begin(), across.children.end());
    return tree;
  }
  [[nodiscard]] Tree knomial(int radix) const {
    return below(leads() ? knomial_tree(leaders(), radix) : Tree(), bcast_radix);
  }

 private:
  [[nodiscard]] Group host_of(int rank) const {
    const int host = problem_.hosts().of(rank);
    const RankSpan<int> members = problem_.hosts().members(host);
    return {members, rank, host == root_host_ ? problem_.shape.root : members.front()};
  }

  const Problem& problem_;
  int root_host_;
  Group local_;
};

}  // namespace sidelane::core
