// The collectives that only move data. Each is a list of ranks to send to and a list to hear from.
#include <algorithm>
#include <numeric>

#include "call.hpp"
#include "verdict.hpp"

namespace generator {
namespace {

bool covers(const std::string& sides, const std::string& side) { return sides == side || sides == "both"; }

// Among more than two ranks, the libraries take a rank's room for the size of all regular blocks. They relay
// a gather's and a scatter's in the wrong places, and agree on a broadcast's algorithm only if it stays
// short.
int room_of(const Step& step, const Team& team) {
  const int room = step.number("room");
  if (team.size <= 2 || step.name().ends_with('v')) return room;
  const int size = Element::named(step.word("type", "int")).size;
  const bool stays_short = count_of(step) * size >= 8 && (count_of(step) + room) * size < 32;
  return step.name() == "bcast" && stays_short ? room : 0;
}

class Pattern {
 public:
  Pattern(const Step& step, const Team& team);

  // How many elements go from one rank to another.
  int amount(int source, int target) const;
  uint64_t stream(int source, int target) const { return mix(source, is_one_block ? -1 : target); }
  Buffer::Layout sent() const;
  Buffer::Layout received() const;

  std::string name;
  int rank;
  int root;
  int count;
  int room;
  std::string strided;
  std::string whole;
  bool is_uneven;
  bool is_one_block;  // all targets get the same
  bool is_in_place;
  std::vector<int> sources;
  std::vector<int> targets;
};

Pattern::Pattern(const Step& step, const Team& team)
    : name(step.name()),
      rank(team.rank),
      root(team.named(step, "root")),
      count(count_of(step)),
      room(room_of(step, team)),
      strided(step.word("strided")),
      whole(step.word("whole")),
      is_uneven(name.ends_with('v') || name.ends_with('w')),
      is_one_block(name == "bcast" || name.find("gather") != std::string::npos),
      is_in_place(step.has("in_place")) {
  std::vector<int> all(team.size);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> all_at_root = rank == root ? all : std::vector<int>();
  if (name.starts_with("all")) {
    sources = targets = all;
  } else if (name.starts_with("gather") || name.starts_with("scatter")) {
    sources = all_at_root;
    targets = {root};
    if (name.starts_with("scatter")) std::swap(sources, targets);
    is_in_place = is_in_place && rank == root;
  } else if (name == "bcast") {
    sources = {root};
    is_in_place = rank == root;
  } else {
    is_in_place = false;
    if (name != "barrier") sources = neighbours(team, -1), targets = neighbours(team, 1);
  }
  if (is_one_block && name != "bcast") targets = {rank};
}

int Pattern::amount(int source, int target) const {
  // The root of a regular gather fills its own room, since it has one count for all blocks.
  if (!is_uneven) return name == "gather" && source == root ? count + room : count;
  // In place, two ranks send each other as much as they get.
  if (is_in_place && name.starts_with("alltoall") && source > target) std::swap(source, target);
  const int thirds = static_cast<int>(mix(stream(source, target), count) % 4);
  // Nobody sends an empty block, so a receiver with room would wait for ever.
  return std::max(room > 0 ? 1 : 0, (count * thirds + 2) / 3);
}

Buffer::Layout Pattern::sent() const {
  Buffer::Layout layout{{}, is_uneven && !is_one_block, covers(strided, "send"), covers(whole, "send")};
  for (const int target : targets) layout.counts.push_back(amount(rank, target));
  return layout;
}

Buffer::Layout Pattern::received() const {
  const std::string side = name == "bcast" && rank == root ? "send" : "receive";
  Buffer::Layout layout{{}, is_uneven && name != "scatterv", covers(strided, side), covers(whole, side)};
  for (const int source : sources)
    layout.counts.push_back(amount(source, rank) + (source == rank ? 0 : room));
  return layout;
}

class Movement : public Call {
 public:
  Movement(const Step& step, const Team& team)
      : pattern_(step, team),
        element_(Element::named(step.word("type", "int"))),
        sent_(element_, pattern_.sent()),
        received_(element_, pattern_.received()),
        expected_(element_, pattern_.received()) {}

  void fill(uint64_t salt) override {
    salt_ = salt;
    const int rank = pattern_.rank;
    for (Buffer* buffer : {&sent_, &received_, &expected_}) buffer->clear();
    for (int block = 0; const int target : pattern_.targets) write(sent_, block++, rank, target);
    sent_hash_ = hash_of(sent_.bytes());
    if (keeps_own_block()) return;
    for (int block = 0; const int peer : pattern_.sources) {
      write(expected_, block, peer, rank);
      if (pattern_.is_in_place && (peer == rank || !pattern_.is_one_block))
        write(received_, block, rank, peer);
      ++block;
    }
  }

  Arguments arguments() override {
    if (keeps_own_block()) return {sent_.data(), MPI_IN_PLACE, sent_, received_, pattern_.root};
    return {pattern_.is_in_place ? MPI_IN_PLACE : sent_.data(), received_.data(), sent_, received_,
            pattern_.root};
  }

  uint64_t check() override {
    if (pattern_.name == "gather" && pattern_.room > 0) clear_room();
    received_.require_equal(expected_, "receive buffer");
    if (hash_of(sent_.bytes()) != sent_hash_) fail("the send buffer has changed");
    return hash_of(received_.bytes());
  }

 private:
  bool keeps_own_block() const { return pattern_.is_in_place && pattern_.name.starts_with("scatter"); }

  // Open MPI passes a gather's blocks on with whatever its own memory held in their room.
  void clear_room() {
    for (const int source : pattern_.sources) {
      for (int index = pattern_.amount(source, pattern_.rank); index < received_.count(); ++index)
        received_.set(source, index, 0), expected_.set(source, index, 0);
    }
  }

  void write(Buffer& buffer, int block, int source, int target) const {
    const uint64_t stream = mix(salt_, pattern_.stream(source, target));
    const int amount = pattern_.amount(source, target);
    // Few enough bits for a float to hold, whatever the rounding mode.
    const int spare_bits = element_.is_floating ? 64 - element_.term_bits : 0;
    for (int index = 0; index < amount; ++index) buffer.set(block, index, mix(stream, index) >> spare_bits);
  }

  Pattern pattern_;
  Element element_;
  Buffer sent_;
  Buffer received_;
  Buffer expected_;
  uint64_t salt_ = 0;
  uint64_t sent_hash_ = 0;
};

}  // namespace

std::vector<int> neighbours(const Team& team, int direction) {
  std::vector<int> ranks{team.ahead(direction)};
  if (team.size > 2) ranks.push_back(team.ahead(2 * direction));
  return ranks;
}

std::unique_ptr<Call> make_movement(const Step& step, const Team& team) {
  return std::make_unique<Movement>(step, team);
}

}  // namespace generator
