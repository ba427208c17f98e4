// Reductions in rounds. The ranks are halved again and again, and the terms are bracketed as those halves
// are. A round at radix 2^b undoes b halvings at once, so the radix does not change a bit of the result.
// Radix 2 is recursive doubling. Steps: ceil(log_k P). Bytes: (k - 1) n a step.
#include <bit>

#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

// A group after `level` halvings. Its parts differ by one member at most, so some may be empty.
struct Halves {
  [[nodiscard]] int first(int part) const { return static_cast<int>(part * members >> level); }
  [[nodiscard]] int size(int part) const { return first(part + 1) - first(part); }
  [[nodiscard]] int part_of(std::int64_t member) const {
    return static_cast<int>((((member + 1) << level) - 1) / members);
  }

  std::int64_t members;
  int level;
};

class Rounds {
 public:
  Rounds(Builder& build, const Group& group, int radix, Range input, Range output)
      : build_(build),
        group_(group),
        halves_{group.size(), bits_for(group.size())},
        left_((halves_.level + bits_for(radix) - 1) / bits_for(radix)),
        slots_(build, std::bit_ceil(static_cast<unsigned>(radix)), input.bytes),
        sum_(input),
        output_(output) {}

  // Each member serves those of the other parts that have its place, counted round its own part.
  void allreduce() {
    while (begin_round()) {
      const int place = group_.me() - halves_.first(own_);
      for (int step = 1; step < parts_; ++step) {
        const int part = first_part() + (own_ + step) % parts_;
        for (int theirs = place; theirs < halves_.size(part); theirs += halves_.size(own_))
          build_.send(group_[halves_.first(part) + theirs], sum_);
      }
      end_round(place);
    }
    build_.copy(sum_, output_);
  }

  // A part's first member has its sum.
  void reduce() {
    while (begin_round()) {
      if (const int collector = halves_.first(first_part()); collector != group_.me()) {
        build_.send(group_[collector], sum_);
        return;
      }
      end_round(0);
    }
    build_.copy(sum_, output_);
  }

 private:
  // The sum of some parts: still with `sender`, or here.
  struct Term {
    std::optional<int> sender;
    Range range;
  };

  static int bits_for(int count) { return std::bit_width(static_cast<unsigned>(count - 1)); }
  [[nodiscard]] int first_part() const { return own_ / parts_ * parts_; }

  // The halvings are shared evenly among the rounds.
  bool begin_round() {
    if (left_ == 0) return false;
    parts_ = 1 << (halves_.level / left_--);
    own_ = halves_.part_of(group_.me());
    return true;
  }

  void end_round(int place) {
    std::vector<std::optional<Term>> terms(parts_);
    for (int i = 0; i < parts_; ++i) {
      const int part = first_part() + i;
      if (part == own_) {
        terms[i] = {std::nullopt, sum_};
      } else if (halves_.size(part) > 0) {
        terms[i] = {group_[halves_.first(part) + place % halves_.size(part)], {}};
      }
    }
    for (int width = 1; width < parts_; width *= 2) {
      const bool is_result = left_ == 0 && 2 * width == parts_ && sum_ != output_;
      for (int i = 0; i < parts_; i += 2 * width) {
        const std::optional<Term> left = terms[i];
        const std::optional<Term> right = terms[i + width];
        terms[i] = left && right ? Term{std::nullopt, add(*left, *right, is_result)} : left ? left : right;
      }
    }
    sum_ = terms[0].value().range;
    halves_.level -= bits_for(parts_);
  }

  // This round's own sum is still being sent, so nothing overwrites it.
  Range add(Term left, Term right, bool is_result) {
    const auto room_for = [&](std::optional<Range> operand) {
      if (is_result) return output_;
      return operand && *operand != sum_ ? *operand : slots_.get(turn_++, sum_.bytes);
    };
    if (left.sender && right.sender) {
      left.range = room_for({});
      build_.receive(*std::exchange(left.sender, std::nullopt), left.range);
    }
    const Range own = right.sender ? left.range : right.range;
    const Range target = room_for(own);
    if (right.sender || left.sender) {
      build_.receive_reduce(right.sender ? *right.sender : *left.sender,
                            right.sender ? Side::right : Side::left, own, target);
    } else {
      build_.copy(own, target);
      build_.reduce(left.range, target);
    }
    return target;
  }

  Builder& build_;
  const Group& group_;
  Halves halves_;
  int left_;  // rounds
  Slots slots_;
  std::uint64_t turn_ = 0;
  Range sum_;
  Range output_;
  int parts_ = 1;  // that become one in this round
  int own_ = 0;
};

}  // namespace

void allreduce_in_rounds(Builder& build, const Group& group, int radix, Range input, Range output) {
  Rounds(build, group, radix, input, output).allreduce();
}

void reduce_in_rounds(Builder& build, const Group& group, int radix, Range input, Range output) {
  Rounds(build, group, radix, input, output).reduce();
}

void recursive_doubling_allreduce(Builder& build, const Problem& problem) {
  allreduce_in_rounds(build, Group(problem), 2, problem.input(), problem.output());
}

}  // namespace sidelane::core
