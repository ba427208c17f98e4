// Peer arithmetic: rings, trees and hypercubes over some of a team's ranks.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "algorithms/problem.hpp"

namespace sidelane::core {

constexpr int wrap(int index, int size) { return (index % size + size) % size; }

// Some ranks of a team, numbered from 0 and seen from one of them.
class Group {
 public:
  // The whole team, with `first` as number 0.
  explicit Group(const Problem& problem, int first = 0)
      : members_(RankSpan<int>::strided(0, 1, problem.size)),
        size_(problem.size),
        first_(first),
        me_(wrap(problem.rank - first, size_)) {}
  // `members` must hold `rank` and `first`, and outlive the group.
  Group(RankSpan<int> members, int rank, int first);
  // One rank of each host, in the order of the hosts: `first` on its own, and elsewhere the one at `place`.
  // `rank` must be among them.
  Group(const Hosts& hosts, int place, int rank, int first);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int me() const { return me_; }
  // The team's rank for a number, which may have gone round the ring.
  int operator[](int number) const {
    const int position = wrap(number + first_, size_);
    if (hosts_ == nullptr) return members_[position];
    return position == first_ ? first_rank_ : hosts_->members(position)[place_];
  }

 private:
  RankSpan<int> members_;
  const Hosts* hosts_ = nullptr;  // in place of the members
  int place_ = 0;
  int first_rank_ = 0;
  int size_;
  int first_;
  int me_;
};

// One rank's place in a tree whose root is the group's number 0.
struct Tree {
  struct Child {
    int rank;
    int distance;  // its subtree holds the numbers from me + distance on
    int subtree;
  };
  std::optional<int> parent;
  std::vector<Child> children;  // smallest subtree first
  int subtree = 1;
};

Tree knomial_tree(const Group& group, int radix);
// Data flows to ever higher numbers in both kinds. So all pipelines use the same connections, and where the
// root moves on by one from call to call, as in a factorisation, one call starts while the last still ends.
enum class Flow { from_root, to_root };
Tree chain(const Group& group, Flow flow);
// Two binary trees below the root. No rank has children in both, so if each carries half of the data, no
// rank sends more than the whole.
std::array<Tree, 2> double_tree(const Group& group);

// Fits a group onto a hypercube. If the size is no power of two, the first ranks pair up: the even one of a
// pair hands its data to the odd one, sits out, and gets its result at the end.
class Hypercube {
 public:
  explicit Hypercube(const Group& group);

  [[nodiscard]] int corners() const { return corners_; }
  [[nodiscard]] int me() const { return paired() ? group_.me() / 2 : group_.me() - pairs_; }
  [[nodiscard]] int rank_at(int corner) const { return group_[first_number(corner + 1) - 1]; }
  // A corner stands for the group's numbers from this one up to the next corner's.
  [[nodiscard]] int first_number(int corner) const { return corner + std::min(corner, pairs_); }

  [[nodiscard]] bool paired() const { return group_.me() < 2 * pairs_; }
  [[nodiscard]] bool sits_out() const { return paired() && group_.me() % 2 == 0; }
  [[nodiscard]] int mate() const { return group_[group_.me() ^ 1]; }

 private:
  Group group_;
  int corners_;
  int pairs_;
};

}  // namespace sidelane::core
