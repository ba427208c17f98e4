// Runs every collective through the released C++ API, whose inline code is in users' binaries. For 2 ranks.
#include <sidelane/from_mpi.hpp>

#include <array>
#include <cstdio>

namespace {

using namespace sidelane;
using Ints = std::vector<int>;

// Rank 0 sends {1, 2} and rank 1 sends {10, 20}; `expected` is each one's result.
class Checker {
 public:
  explicit Checker(int rank) : sent(rank == 0 ? Ints{1, 2} : Ints{10, 20}), rank_(rank) {}

  void check(Team& team, const std::array<Ints, 2>& expected, const std::function<Call(Ints&)>& call) const {
    Ints received(expected.at(rank_).size());
    const Call described = call(received);
    team.post(described).wait();
    if (received != expected.at(rank_))
      throw std::runtime_error("a wrong result of collective " + std::to_string(described.collective));
  }

  const Ints sent;

 private:
  int rank_;
};

const auto whole = std::to_array<Block>({{0, 2, Type::int32}});
const auto swapped = std::to_array<Block>({{1, 1, Type::int32}, {0, 1, Type::int32}});
const auto ordered = std::to_array<Block>({{0, 1, Type::int32}, {1, 1, Type::int32}});
const auto swapped_pairs = std::to_array<Block>({{2, 2}, {0, 2}});

void move_data(Team& team, const Checker& c) {
  team.run(barrier());
  c.check(team, {{{10, 20}, {10, 20}}}, [&](Ints& to) { return bcast(to = c.sent, 1); });
  c.check(team, {{{}, {1, 2, 10, 20}}}, [&](Ints& to) { return gather(c.sent, to, 1); });
  c.check(team, {{{10, 20, 1, 2}, {}}}, [&](Ints& to) { return gatherv(c.sent, to, swapped_pairs, 0); });
  c.check(team, {{{10}, {20}}}, [&](Ints& to) { return scatter(c.sent, to, 1); });
  c.check(team, {{{2}, {1}}}, [&](Ints& to) { return scatterv(c.sent, swapped, to, 0); });
  c.check(team, {{{1, 2, 10, 20}, {1, 2, 10, 20}}}, [&](Ints& to) { return allgather(c.sent, to); });
  c.check(team, {{{10, 20, 1, 2}, {10, 20, 1, 2}}},
          [&](Ints& to) { return allgatherv(c.sent, to, swapped_pairs); });
  c.check(team, {{{1, 10}, {2, 20}}}, [&](Ints& to) { return alltoall(c.sent, to); });
  c.check(team, {{{2, 20}, {1, 10}}}, [&](Ints& to) { return alltoallv(c.sent, swapped, to, ordered); });
  c.check(team, {{{10, 1}, {20, 2}}}, [&](Ints& to) { return alltoallw(c.sent, ordered, to, swapped); });
}

void reduce_data(Team& team, const Checker& c) {
  c.check(team, {{{}, {10, 40}}}, [&](Ints& to) { return reduce(c.sent, to, Op::prod, 1); });
  c.check(team, {{{11, 22}, {11, 22}}}, [&](Ints& to) { return allreduce(in_place, to = c.sent, Op::sum); });
  c.check(team, {{{1}, {2}}}, [&](Ints& to) { return reduce_scatter(c.sent, ordered, to, Op::min); });
  c.check(team, {{{10}, {20}}}, [&](Ints& to) { return reduce_scatter_block(c.sent, to, Op::max); });
  c.check(team, {{{1, 2}, {11, 22}}}, [&](Ints& to) { return scan(c.sent, to, Op::bor); });
  c.check(team, {{{0, 0}, {1, 2}}}, [&](Ints& to) { return exscan(c.sent, to, Op::sum); });
}

void exchange_with_neighbor(Team& world, const Checker& c) {
  const std::array other{1 - world.rank()};
  Team team = world.with_neighbors(other, other);
  const std::array<Ints, 2> theirs{{{10, 20}, {1, 2}}};
  c.check(team, theirs, [&](Ints& to) { return neighbor_allgather(c.sent, to); });
  c.check(team, theirs, [&](Ints& to) { return neighbor_allgatherv(c.sent, to, whole); });
  c.check(team, theirs, [&](Ints& to) { return neighbor_alltoall(c.sent, to); });
  c.check(team, theirs, [&](Ints& to) { return neighbor_alltoallv(c.sent, whole, to, whole); });
  c.check(team, theirs, [&](Ints& to) { return neighbor_alltoallw(c.sent, whole, to, whole); });
}

void disagree(Context& context) {
  const auto values = context.allocate<double>(1 + context.world().rank());
  try {
    context.world().run(allreduce(in_place, values, Op::sum));
  } catch (const Error& error) {
    if (error.status() == SIDELANE_MISMATCH) return;
    throw;
  }
  throw std::runtime_error("unlike sizes were no error");
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  {
    Context context = from_mpi(MPI_COMM_WORLD);
    const Checker checker(context.world().rank());
    move_data(context.world(), checker);
    reduce_data(context.world(), checker);
    exchange_with_neighbor(context.world(), checker);
    disagree(context);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "FAILED: %s\n", error.what());
  return 1;
}
