// Reductions in rounds. The terms are bracketed as the group's halves are, so the radix k does not change a
// bit of the result. Radix 2 is recursive doubling. Steps: ceil(log_k P). Bytes: (k - 1) n a step.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"
#include "algorithms/rounds.hpp"

namespace sidelane::core {
namespace {

// The sum over this rank's part of the group.
class PartialSum {
 public:
  PartialSum(Builder& build, int radix, Range input, Range output)
      : build_(build),
        slots_(build, std::bit_ceil(static_cast<unsigned>(radix)), input.bytes),
        sum_(input),
        output_(output) {}

  [[nodiscard]] Range range() const { return sum_; }

  void add_other_parts(const Rounds& round) {
    std::vector<std::optional<Term>> terms(round.parts());
    for (int part = 0; part < round.parts(); ++part) {
      if (part == round.own() || round.sender(part)) terms[part] = {round.sender(part), sum_};
    }
    for (int width = 1; width < round.parts(); width *= 2) {
      const bool is_result = round.is_last() && 2 * width == round.parts() && sum_ != output_;
      for (int i = 0; i < round.parts(); i += 2 * width) {
        const std::optional<Term> right = terms[i + width];
        std::optional<Term>& left = terms[i];
        if (right) left = left ? Term{std::nullopt, add(*left, *right, is_result)} : right;
      }
    }
    sum_ = terms[0].value().range;
  }

 private:
  // The sum of some parts: still with `sender`, or here.
  struct Term {
    std::optional<int> sender;
    Range range;
  };

  // This round's own sum is still being sent, so nothing overwrites it.
  Range add(Term left, Term right, bool is_result) {
    const auto room_for = [&](Range operand) {
      if (is_result) return output_;
      return operand != sum_ ? operand : slots_.get(turn_++, sum_.bytes);
    };
    if (left.sender && right.sender) {
      left.range = room_for(sum_);
      build_.receive(*left.sender, left.range);
    }
    const Range own = right.sender ? left.range : right.range;
    const Range target = room_for(own);
    if (right.sender) {
      build_.receive_reduce(*right.sender, Side::right, own, target);
    } else if (left.sender) {
      build_.receive_reduce(*left.sender, Side::left, own, target);
    } else {
      build_.copy(own, target);
      build_.reduce(left.range, target);
    }
    return target;
  }

  Builder& build_;
  Slots slots_;
  std::uint64_t turn_ = 0;
  Range sum_;
  Range output_;
};

}  // namespace

void allreduce_in_rounds(Builder& build, const Group& group, int radix, Range input, Range output) {
  PartialSum sum(build, radix, input, output);
  for (Rounds round(group, radix); round.next();) {
    round.for_each_receiver([&](int rank) { build.send(rank, sum.range()); });
    sum.add_other_parts(round);
  }
  build.copy(sum.range(), output);
}

// Only a part's first member has its sum.
void reduce_in_rounds(Builder& build, const Group& group, int radix, Range input, Range output) {
  PartialSum sum(build, radix, input, output);
  for (Rounds round(group, radix); round.next();) {
    if (const int collector = round.part(0).first; collector != group.me()) {
      build.send(group[collector], sum.range());
      return;
    }
    sum.add_other_parts(round);
  }
  build.copy(sum.range(), output);
}

void recursive_doubling_allreduce(Builder& build, const Problem& problem) {
  allreduce_in_rounds(build, Group(problem), 2, problem.input(), problem.output());
}

}  // namespace sidelane::core
