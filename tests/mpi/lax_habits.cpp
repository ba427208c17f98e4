// What the standard forbids or does not promise, and the libraries allow.
#include <array>
#include <chrono>
#include <numeric>
#include <thread>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;

constexpr int untouched = -1;

// Each block of `room` starts with `sent` times its sender's number, and is otherwise as it was.
void check_blocks(const std::vector<int>& values, int first_sender, int room, const auto& sent) {
  for (int i = 0; i < std::ssize(values); ++i) {
    const int sender = first_sender + i / room;
    CHECK_THAT(values[i] == (i % room < sent(sender) ? sender : untouched), "element " + std::to_string(i));
  }
}

MPI_TEST(spare_room) {
  for (const bool blocks : {true, false}) {
    const auto call = [&](auto blocking, auto nonblocking, auto... arguments) {
      MPI_Request request = MPI_REQUEST_NULL;
      blocks ? blocking(arguments..., MPI_COMM_WORLD) : nonblocking(arguments..., MPI_COMM_WORLD, &request);
      finish(request);
    };
    int root = 0;
    for (const auto& sizes :
         std::to_array<std::pair<int, int>>({{1, 8}, {5, 3000}, {3000, 3001}, {9000, 400000}})) {
      const auto [few, room] = sizes;
      root = (root + 1) % world.size;
      const bool is_root = world.rank == root;
      const auto always_few = [&](int) { return sizes.first; };

      std::vector<int> one(room, untouched);
      if (is_root) std::fill_n(one.begin(), few, root);
      call(MPI_Bcast, MPI_Ibcast, one.data(), is_root ? few : room, MPI_INT, root);
      check_blocks(one, root, room, always_few);

      const std::vector<int> own(room, world.rank);
      std::vector<int> all(std::size_t{1} * room * world.size, untouched);
      const auto sent_by = [&](int rank) { return rank == root ? sizes.second : sizes.first; };
      call(MPI_Gather, MPI_Igather, own.data(), sent_by(world.rank), MPI_INT, all.data(), room, MPI_INT,
           root);
      if (is_root) check_blocks(all, 0, room, sent_by);

      const std::vector<int> counts(world.size, room);
      std::vector<int> offsets(world.size);
      std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
      std::ranges::fill(all, untouched);
      call(MPI_Gatherv, MPI_Igatherv, own.data(), few, MPI_INT, all.data(), counts.data(), offsets.data(),
           MPI_INT, root);
      if (is_root) check_blocks(all, 0, room, always_few);

      std::ranges::fill(all, untouched);
      call(MPI_Allgather, MPI_Iallgather, own.data(), sent_by(world.rank), MPI_INT, all.data(), room,
           MPI_INT);
      check_blocks(all, 0, room, sent_by);

      for (int i = 0; i < few * world.size; ++i) all[i] = i / few;
      std::ranges::fill(one, untouched);
      call(MPI_Scatter, MPI_Iscatter, all.data(), few, MPI_INT, one.data(), room, MPI_INT, root);
      check_blocks(one, world.rank, room, always_few);
    }
  }
}

MPI_TEST(too_little_room) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::array<int, 3> values{world.rank, world.rank, world.rank};
  const int result = MPI_Bcast(values.data(), world.rank == 0 ? 3 : 2, MPI_INT, 0, MPI_COMM_WORLD);
  CHECK(world.rank == 0 || (result != MPI_SUCCESS && values[2] == world.rank));
}

// Rank 0 sends `calls` of `count` elements in each kind of call before the last rank has made any.
void run_ahead(const World& world, int calls, int count) {
  const int last = world.size - 1;
  std::vector<int> one(count);
  std::vector<int> all(std::size_t{1} * count * world.size);
  const auto ahead = [&](const auto& call) {
    if (world.rank == last) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < calls; ++i) {
      std::ranges::fill(one, i + world.rank);
      std::ranges::fill(all, i + world.rank);
      call(i);
    }
    if (world.rank == 0) MPI_Send(nullptr, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
  };
  ahead([&](int i) {
    MPI_Bcast(one.data(), count, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(all_equal(one, i));
  });
  ahead([&](int i) {
    MPI_Scatter(all.data(), count, MPI_INT, one.data(), count, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(all_equal(one, i));
  });
  ahead([&](int i) {
    MPI_Gather(one.data(), count, MPI_INT, all.data(), count, MPI_INT, last, MPI_COMM_WORLD);
    CHECK(world.rank != last || (all.front() == i && all.back() == i + last));
  });
  ahead([&](int i) {
    MPI_Reduce(one.data(), all.data(), count, MPI_INT, MPI_SUM, last, MPI_COMM_WORLD);
    CHECK(world.rank != last || all[count - 1] == i * world.size + last * world.size / 2);
  });
}

MPI_TEST(ahead_of_a_receive) {
  run_ahead(world, 1000, 2);
  run_ahead(world, 50, 60);
  run_ahead(world, 1, 1000);
  run_ahead(world, 1, 2000);
}

MPI_TEST(call_without_data_left_out) {
  const std::vector<int> zeros(world.size);
  for (int absent = 0; absent < world.size; ++absent) {
    int in = 0;
    int out = 0;
    if (world.rank != absent) {
      MPI_Bcast(&out, 0, MPI_INT, 0, MPI_COMM_WORLD);
      MPI_Reduce(&in, &out, 0, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
      MPI_Allgather(&in, 0, MPI_INT, &out, 0, MPI_INT, MPI_COMM_WORLD);
      MPI_Allgatherv(&in, 0, MPI_INT, &out, zeros.data(), zeros.data(), MPI_INT, MPI_COMM_WORLD);
      MPI_Alltoall(&in, 0, MPI_INT, &out, 0, MPI_INT, MPI_COMM_WORLD);
    }
    in = 1;
    MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(out == world.size);
  }
}

MPI_TEST(signed_meets_unsigned) {
  int sum = world.rank;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, world.rank == 0 ? MPI_INT : MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
  CHECK(sum == world.size * (world.size - 1) / 2);
}

// The root tells the others to stop, which they have done by themselves.
MPI_TEST(last_call_unanswered) {
  int stop = 1;
  if (world.rank == 0) MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

MPI_TEST_AT(threads_on_self, MPI_THREAD_MULTIPLE) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      for (int i = 0; i < 5000; ++i) {
        const int in = 4 * i + thread;
        int out = untouched;
        MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
        MPI_Barrier(MPI_COMM_SELF);
        CHECK(out == in);
      }
    });
  }
  threads.clear();
  check_sum(MPI_COMM_WORLD, 5000);
}

// Rank 1 is always the last to arrive, so it never waits, and it makes no other call.
MPI_TEST(receiver_that_never_waits) {
  int message = world.rank;
  MPI_Request request = MPI_REQUEST_NULL;
  if (world.rank == 1) MPI_Irecv(&message, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  MPI_Barrier(MPI_COMM_WORLD);
  int steps = 0;
  for (int is_sent = 0; is_sent == 0; ++steps) {
    if (world.rank == 1) std::this_thread::sleep_for(20ms);
    if (world.rank == 0 && steps == 2) MPI_Issend(&message, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    if (world.rank == 0 && steps >= 2) MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &is_sent, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    CHECK(steps < 40);
  }
  CHECK(finish(request) == MPI_SUCCESS && message == 0);
}

}  // namespace
}  // namespace sidelane::test
