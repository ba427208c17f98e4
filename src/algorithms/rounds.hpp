// Who meets whom when a group exchanges small data in few rounds.
//
// The group is halved again and again, into parts that differ by one member at most. A round at radix 2^b
// undoes b halvings: it joins 2^b parts, and each member hears from one member of every other. Most pairs
// send both ways, so over TCP their acknowledgements need no packets of their own.
#pragma once

#include <bit>

#include "algorithms/peers.hpp"

namespace sidelane::core {

class Rounds {
 public:
  // The group's numbers from `first` to before `end`. It may be empty.
  struct Part {
    int first;
    int end;

    [[nodiscard]] int size() const { return end - first; }
  };

  Rounds(const Group& group, int radix)
      : group_(group),
        level_(bits_for(group.size())),
        left_((level_ + bits_for(radix) - 1) / bits_for(radix)) {}

  // Begins a round, if any is left. The halvings are shared evenly among them.
  bool next() {
    if (left_ == 0) return false;
    level_ -= bits_;
    bits_ = level_ / left_--;
    own_ = static_cast<int>((((group_.me() + std::int64_t{1}) << level_) - 1) / group_.size());
    return true;
  }
  [[nodiscard]] bool is_last() const { return left_ == 0; }

  // The parts that this round joins, numbered from 0.
  [[nodiscard]] int parts() const { return 1 << bits_; }
  [[nodiscard]] int own() const { return own_ % parts(); }
  [[nodiscard]] Part part(int number) const {
    const auto first = [&](std::int64_t part) { return static_cast<int>(part * group_.size() >> level_); };
    return {first(own_ - own() + number), first(own_ - own() + number + 1)};
  }

  // The rank of another part that sends here. None if the part is empty, or this rank's own.
  [[nodiscard]] std::optional<int> sender(int number) const {
    const Part other = part(number);
    if (number == own() || other.size() == 0) return std::nullopt;
    return group_[other.first + place() % other.size()];
  }
  void for_each_receiver(const auto& visit) const {
    for (int step = 1; step < parts(); ++step) {
      const Part other = part(own() ^ step);
      for (int theirs = place(); theirs < other.size(); theirs += part(own()).size())
        visit(group_[other.first + theirs]);
    }
  }

 private:
  static int bits_for(int count) {
    return static_cast<int>(std::bit_width(static_cast<unsigned>(count - 1)));
  }
  [[nodiscard]] int place() const { return group_.me() - part(own()).first; }

  const Group& group_;
  int level_;  // halvings not yet undone
  int left_;
  int bits_ = 0;
  int own_ = 0;  // among all parts
};

}  // namespace sidelane::core
