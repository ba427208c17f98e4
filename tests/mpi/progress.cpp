// Background progress of the library's own requests. A rank sees that data has moved by watching its buffer,
// without any MPI call.
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>

#include "mpi/harness.hpp"

namespace sidelane::test::background {

using namespace std::chrono_literals;

constexpr int large = 1 << 20;

bool arrives(const std::vector<int>& buffer, int value, std::chrono::milliseconds limit = 30s) {
  const auto has = [&](const volatile int& element) { return element == value; };
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!std::all_of(buffer.rbegin(), buffer.rend(), has)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

struct Exchange {
  explicit Exchange(const World& world) : peer(1 - world.rank), sent(large, world.rank + 1) {}

  // So that the peer has left MPI before anything is sent to it.
  static void line_up() {
    PMPI_Barrier(MPI_COMM_WORLD);
    std::this_thread::sleep_for(20ms);
  }
  void wait() { CHECK(MPI_Waitall(2, requests.data(), statuses.data()) == MPI_SUCCESS); }
  void expect_arrival() {
    CHECK(arrives(received, peer + 1));
    wait();
    std::fill(received.begin(), received.end(), 0);
  }
  void post_receive() {
    MPI_Irecv(received.data(), large, MPI_INT, peer, 0, MPI_COMM_WORLD, requests.data());
  }
  void run(decltype(&MPI_Isend) send) {
    post_receive();
    line_up();
    send(sent.data(), large, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]);
    expect_arrival();
  }
  void run_persistent() {
    for (int round = 0; round < 2; ++round) {
      MPI_Start(requests.data());
      line_up();
      MPI_Startall(1, &requests[1]);
#if MPI_VERSION >= 4
      if (partitions > 0) MPI_Pready_range(0, partitions - 1, requests[1]);
#endif
      expect_arrival();
    }
  }
  void free() {
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  }

  int peer;
  int partitions = 0;
  std::vector<int> sent;
  std::vector<int> received = std::vector<int>(large);
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  std::array<MPI_Status, 2> statuses{};
};

// How often the progress thread has gone to sleep, or -1 if there is none.
long naps() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string word;
    if (!(status >> word >> word) || word != "sidelane-mpi") continue;
    while (status >> word && word != "voluntary_ctxt_switches:") continue;
    long count = 0;
    status >> count;
    return count;
  }
  return -1;
}

void expect_no_wake_ups(const auto& activity) {
  long before = -1;
  for (int tries = 0; std::exchange(before, naps()) != naps() || before < 0; ++tries) {
    CHECK_THAT(tries < 100, "the progress thread comes to rest");
    std::this_thread::sleep_for(100ms);
  }
  activity();
  std::this_thread::sleep_for(50ms);
  CHECK(naps() == before);
}

std::atomic<int> callbacks = 0;
void note_callback() {
  CHECK_THAT(gettid() == getpid(), "a callback runs on the program's thread");
  ++callbacks;
}

void add_ints(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {  // NOLINT(*-non-const-parameter)
  note_callback();
  for (int i = 0; i < *count; ++i) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
}

void on_error(MPI_Comm* /*comm*/, int* /*code*/, ...) {
  note_callback();
}  // NOLINT(cert-dcl50-cpp): MPI's type

template <class Handle>
int on_delete(Handle /*object*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  note_callback();
  return MPI_SUCCESS;
}

template <class Handle>
int do_not_copy(Handle /*object*/, int /*key*/, void* /*extra*/, void* /*value*/, void* /*copy*/,
                int* copied) {
  *copied = 0;
  return MPI_SUCCESS;
}

MPI_TEST(messages_move) {
  Exchange exchange(world);
  for (const auto send : {MPI_Isend, MPI_Issend, MPI_Irsend}) exchange.run(send);
  MPI_Recv_init(exchange.received.data(), large, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD,
                exchange.requests.data());
  MPI_Send_init(exchange.sent.data(), large, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD,
                &exchange.requests[1]);
  exchange.run_persistent();
  expect_no_wake_ups([] {});
  exchange.free();
}

#if MPI_VERSION >= 4
MPI_TEST(partitions_move) {
  Exchange exchange(world);
  exchange.partitions = 4;
  MPI_Precv_init(exchange.received.data(), 4, large / 4, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD,
                 MPI_INFO_NULL, exchange.requests.data());
  MPI_Psend_init(exchange.sent.data(), 4, large / 4, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 &exchange.requests[1]);
  exchange.run_persistent();
  exchange.free();
}
#endif

MPI_TEST_AT(moves_for_threads, MPI_THREAD_MULTIPLE) {
  Exchange(world).run(MPI_Isend);
  const auto exchange_often = [&](int tag) {
    std::vector<int> sent(large / 64);
    std::vector<int> received(sent.size());
    std::array<MPI_Request, 2> requests{};
    for (int round = 0; round < 50; ++round) {
      std::fill(sent.begin(), sent.end(), 100 * tag + round);
      MPI_Irecv(received.data(), large / 64, MPI_INT, 1 - world.rank, tag, MPI_COMM_WORLD, requests.data());
      MPI_Isend(sent.data(), large / 64, MPI_INT, 1 - world.rank, tag, MPI_COMM_WORLD, &requests[1]);
      std::this_thread::sleep_for(round * 10us);
      for (MPI_Request& request : requests) finish(request);
      CHECK(received == sent);
    }
  };
  std::jthread other(exchange_often, 1);
  exchange_often(2);
  other.join();
  expect_no_wake_ups([] {});
}

// Shows that the other tests would fail without progress.
MPI_TEST(nothing_moves) {
  Exchange exchange(world);
  if (world.rank == 1) exchange.post_receive();
  // Unlike a barrier, this send returns without looking for anything that has arrived.
  PMPI_Barrier(MPI_COMM_WORLD);
  world.rank == 1 ? MPI_Send(nullptr, 0, MPI_INT, 0, 1, MPI_COMM_WORLD)
                  : MPI_Recv(nullptr, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  std::this_thread::sleep_for(20ms);
  if (world.rank == 0)
    MPI_Isend(exchange.sent.data(), large, MPI_INT, 1, 0, MPI_COMM_WORLD, &exchange.requests[1]);
  CHECK(!arrives(exchange.received, 1, 200ms) && naps() == -1);
  exchange.wait();
}

MPI_TEST(library_collective_moves) {
  std::vector<int> values(large, world.rank + 1);
  std::vector<int> sums(large);
  MPI_Request request{};
  MPI_Iallreduce(values.data(), sums.data(), large, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  CHECK(arrives(sums, 3));
  finish(request);
}

MPI_TEST(windows_and_files) {
  Exchange exchange(world);
  int* exposed = nullptr;
  MPI_Win window{};
  MPI_Win_allocate(large * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   static_cast<void*>(&exposed), &window);
  std::fill_n(exposed, large, world.rank + 1);
  MPI_Win_lock_all(0, window);
  Exchange::line_up();
  MPI_Rget(exchange.received.data(), large, MPI_INT, exchange.peer, 0, large, MPI_INT, window,
           exchange.requests.data());
  exchange.expect_arrival();
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);

  const std::string name = std::filesystem::temp_directory_path() / ("progress-" + std::to_string(getpid()));
  MPI_File file{};
  CHECK(MPI_File_open(MPI_COMM_SELF, name.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                      MPI_INFO_NULL, &file) == MPI_SUCCESS);
  std::fill(exchange.sent.begin(), exchange.sent.end(), exchange.peer + 1);
  MPI_File_write_at(file, 0, exchange.sent.data(), large, MPI_INT, exchange.statuses.data());
  MPI_File_iread_at(file, 0, exchange.received.data(), large, MPI_INT, exchange.requests.data());
  exchange.expect_arrival();
  MPI_File_close(&file);
}

// Each way of ending a request must send the thread back to sleep.
MPI_TEST(progress_rests) {
  Exchange exchange(world);
  MPI_Request* requests = exchange.requests.data();
  MPI_Status* statuses = exchange.statuses.data();
  for (int way = 0; way < 6; ++way) {
    exchange.post_receive();
    MPI_Isend(exchange.sent.data(), large, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD, &requests[1]);
    int flag = 0;
    std::array<int, 2> indices{};
    while (!all_equal(exchange.requests, MPI_REQUEST_NULL)) {
      if (way == 0) MPI_Test(&requests[requests[0] == MPI_REQUEST_NULL ? 1 : 0], &flag, statuses);
      if (way == 1) MPI_Testall(2, requests, &flag, statuses);
      if (way == 2) MPI_Testany(2, requests, indices.data(), &flag, statuses);
      if (way == 3) MPI_Testsome(2, requests, &flag, indices.data(), statuses);
      if (way == 4) MPI_Waitany(2, requests, indices.data(), statuses);
      if (way == 5) MPI_Waitsome(2, requests, &flag, indices.data(), statuses);
    }
  }
  expect_no_wake_ups([&] {
    for (int round = 0; round < 20; ++round) {
      MPI_Irecv(exchange.received.data(), 8, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD, requests);
      MPI_Isend(exchange.sent.data(), 8, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD, &requests[1]);
      std::this_thread::sleep_for(1ms);
      exchange.wait();
    }
  });
}

MPI_TEST_AT(callbacks_stay, MPI_THREAD_FUNNELED) {
  Exchange exchange(world);
  const auto compute_beside_exchange = [&] {
    exchange.post_receive();
    MPI_Isend(exchange.sent.data(), large, MPI_INT, exchange.peer, 0, MPI_COMM_WORLD, &exchange.requests[1]);
    std::this_thread::sleep_for(100ms);
    exchange.wait();
  };
  std::vector<int> values(large, 1);
  MPI_Request request{};
  MPI_Op add{};
  MPI_Op_create(add_ints, 1, &add);
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), large, MPI_INT, add, MPI_COMM_WORLD, &request);
  compute_beside_exchange();
  finish(request);
  MPI_Op_free(&add);
  CHECK(all_equal(values, 2));

  // The last use of both ends while the program computes.
  callbacks = 0;
  int key = 0;
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_keyval(do_not_copy<MPI_Comm>, on_delete<MPI_Comm>, &key, nullptr);
  MPI_Comm_set_attr(comm, key, nullptr);
  MPI_Datatype strided{};
  MPI_Type_vector(large / 2, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MPI_Type_create_keyval(do_not_copy<MPI_Datatype>, on_delete<MPI_Datatype>, &key, nullptr);
  MPI_Type_set_attr(strided, key, nullptr);
  MPI_Ibcast(values.data(), 1, strided, 0, comm, &request);
  MPI_Type_free(&strided);
  compute_beside_exchange();
  finish(request);
  world.rank == 0 ? MPI_Isend(values.data(), large, MPI_INT, 1, 0, comm, &request)
                  : MPI_Irecv(values.data(), large, MPI_INT, 0, 0, comm, &request);
  MPI_Comm_free(&comm);
  compute_beside_exchange();
  finish(request);
  CHECK(callbacks == 2);

  // A message that is too long fails in the background, and is reported in the wait.
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(on_error, &handler);
  for (MPI_Comm any : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(any, handler);
  MPI_Irecv(values.data(), large / 2, MPI_INT, exchange.peer, 1, MPI_COMM_WORLD, &request);
  Exchange::line_up();  // Intel MPI reports nothing if the message comes before its receive
  MPI_Isend(exchange.sent.data(), large, MPI_INT, exchange.peer, 1, MPI_COMM_WORLD, &exchange.requests[1]);
  std::this_thread::sleep_for(100ms);
  exchange.wait();
  CHECK(callbacks == 2);
  finish(request);  // MPICH 5 returns success once the program's handler has run
  CHECK(callbacks == 3);

  std::fill(exchange.received.begin(), exchange.received.end(), 0);
  exchange.run(MPI_Isend);  // progress has resumed
}

MPI_TEST(exits_while_moving) {
  static Exchange exchange(world);
  exchange.post_receive();
  Exchange::line_up();
  std::exit(1);
}

MPI_TEST(matching_is_unchanged) {
  Exchange exchange(world);
  std::array<std::vector<int>, 3> messages;
  std::array<MPI_Request, 3> sends{};
  for (int tag = 0; tag < 3; ++tag) {
    messages[tag].assign(tag == 1 ? 1 : large, tag + 1);
    MPI_Isend(messages[tag].data(), static_cast<int>(messages[tag].size()), MPI_INT, exchange.peer, tag,
              MPI_COMM_WORLD, &sends[tag]);
  }
  std::vector<int> never(large);
  MPI_Request cancelled{};
  MPI_Irecv(never.data(), large, MPI_INT, exchange.peer, 99, MPI_COMM_WORLD, &cancelled);
  std::this_thread::sleep_for(50ms);
  MPI_Status status{};
  int number = 0;
  for (int tag = 0; tag < 3; ++tag) {
    MPI_Message matched{};
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &matched, &status);
    MPI_Get_count(&status, MPI_INT, &number);
    CHECK(status.MPI_TAG == tag && status.MPI_SOURCE == exchange.peer && number == std::ssize(messages[tag]));
    std::vector<int> received(number);
    MPI_Imrecv(received.data(), number, MPI_INT, &matched, exchange.requests.data());
    CHECK(arrives(received, tag + 1));
    exchange.wait();
  }
  for (MPI_Request& send : sends) finish(send);
  MPI_Cancel(&cancelled);
  MPI_Wait(&cancelled, &status);
  MPI_Test_cancelled(&status, &number);
  CHECK(number == 1);
  PMPI_Barrier(MPI_COMM_WORLD);

  // Rank 0 goes into MPI_Finalize with a send that it has freed and that is not yet matched.
  static std::vector<int> last(large, world.rank + 1);
  if (world.rank == 0) {
    MPI_Isend(last.data(), large, MPI_INT, 1, 0, MPI_COMM_WORLD, sends.data());
    MPI_Request_free(sends.data());
    return;
  }
  std::this_thread::sleep_for(100ms);
  MPI_Recv(last.data(), large, MPI_INT, 0, 0, MPI_COMM_WORLD, &status);
  CHECK(all_equal(last, 1));
}

}  // namespace sidelane::test::background
