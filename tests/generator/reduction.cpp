// Reductions and scans. The operands are whole numbers, so the exact answer is known also where floats round.
#include <algorithm>
#include <numeric>

#include "call.hpp"
#include "verdict.hpp"

namespace generator {
namespace {

std::vector<int> blocks_of(const Step& step, const Team& team) {
  const int count = count_of(step);
  std::vector<int> counts(step.name().starts_with("reduce_scatter") ? team.size : 1, count);
  if (step.name() == "reduce_scatter")
    for (int rank = 0; rank < team.size; ++rank) counts[rank] = (count * (mix(rank, count) % 4) + 2) / 3;
  return counts;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
void own_xor(void* in, void* out, int* count, MPI_Datatype* type) {
  int size = 0;
  MPI_Type_size(*type, &size);
  for (int i = 0; i < *count * size; ++i) static_cast<uint8_t*>(out)[i] ^= static_cast<const uint8_t*>(in)[i];
}

MPI_Op op_named(const std::string& name) {
  if (name == "sum") return MPI_SUM;
  if (name == "max") return MPI_MAX;
  if (name == "xor") return MPI_BXOR;
  if (name != "own") fail("there is no operation " + name);
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(own_xor, 1, &op);
  return op;
}

class Reduction : public Call {
 public:
  Reduction(const Step& step, const Team& team)
      : step_(step),
        team_(team),
        element_(Element::named(step.word("type", "int"))),
        op_(op_named(step.word("op", "sum"))),
        counts_(blocks_of(step, team)),
        total_(std::accumulate(counts_.begin(), counts_.end(), 0)),
        has_result_(step.name() != "reduce" || team.rank == team.named(step, "root")),
        is_in_place_(step.has("in_place") && has_result_),
        sent_(element_, {counts_}),
        received_(element_, {{total_}}),
        expected_(element_, {{total_}}) {}
  Reduction(const Reduction&) = delete;
  Reduction& operator=(const Reduction&) = delete;
  ~Reduction() override {
    if (step_.word("op") == "own") MPI_Op_free(&op_);
  }

  void fill(uint64_t salt) override {
    salt_ = salt;
    for (Buffer* buffer : {&sent_, &received_, &expected_}) buffer->clear();
    for (int index = 0; index < total_; ++index) {
      const uint64_t own = term(team_.rank, index);
      (is_in_place_ ? received_ : sent_).set(0, index, own);
      if (is_in_place_) expected_.set(0, index, own);
    }
    sent_hash_ = hash_of(sent_.bytes());
  }

  Arguments arguments() override {
    return {is_in_place_ ? MPI_IN_PLACE : sent_.data(),
            received_.data(),
            sent_,
            received_,
            team_.named(step_, "root"),
            op_};
  }

  uint64_t check() override {
    if (hash_of(sent_.bytes()) != sent_hash_) fail("the send buffer has changed");
    const std::string& name = step_.name();
    const int ranks = name == "scan" ? team_.rank + 1 : name == "exscan" ? team_.rank : team_.size;
    // MPI leaves the first rank's result of an exclusive scan undefined.
    if (ranks == 0) return 0;
    const int block = counts_.size() > 1 ? team_.rank : 0;
    const int count = has_result_ ? counts_[block] : 0;
    const std::string rounding = step_.word("round");
    uint64_t hash = 0;
    for (int index = 0; index < count; ++index) {
      const uint64_t found = received_.get(0, index);
      require_near(found, exact(ranks, sent_.offsets()[block] + index), rounding, index);
      expected_.set(0, index, found);
      hash = mix(hash, found);
    }
    // Nor does MPI say what follows a result in place.
    if (is_in_place_ && !step_.has("rest")) {
      for (int index = count; index < total_; ++index) received_.set(0, index, term(team_.rank, index));
    }
    received_.require_equal(expected_, "receive buffer");
    return hash;
  }

 private:
  uint64_t term(int rank, int index) const {
    return (mix(salt_ + rank, index) | uint64_t{1} << 63) >> (64 - element_.term_bits);
  }

  uint64_t exact(int ranks, int index) const {
    uint64_t result = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const uint64_t next = term(rank, index);
      if (op_ == MPI_SUM)
        result += next;
      else
        result = op_ == MPI_MAX ? std::max(result, next) : result ^ next;
    }
    return result;
  }

  // Each addition is off by less than the spacing of floats at the sum, and only in the mode's direction.
  void require_near(uint64_t found, uint64_t exact, const std::string& rounding, int index) const {
    if (found == exact) return;
    const uint64_t slack = element_.is_floating && op_ == MPI_SUM ? 2 * team_.size * team_.size : 0;
    if (found >= exact - (rounding == "up" ? 0 : slack) && found <= exact + (rounding == "down" ? 0 : slack))
      return;
    fail("element " + std::to_string(index) + " is " + std::to_string(found) + ", and the exact answer is " +
         std::to_string(exact));
  }

  const Step& step_;
  Team team_;
  Element element_;
  MPI_Op op_;
  std::vector<int> counts_;
  int total_;
  bool has_result_;
  bool is_in_place_;
  Buffer sent_;
  Buffer received_;
  Buffer expected_;
  uint64_t salt_ = 0;
  uint64_t sent_hash_ = 0;
};

}  // namespace

std::unique_ptr<Call> make_reduction(const Step& step, const Team& team) {
  return std::make_unique<Reduction>(step, team);
}

}  // namespace generator
