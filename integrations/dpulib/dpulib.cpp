// dpulib's queue of all-to-alls, in slots that the program names by index or by cookie.
#include "compat/session.hpp"

#include <dpulib.h>

#include <limits>

#include "api/handles.hpp"

using namespace sidelane;
using compat::guarded;

namespace {

constexpr int none_yet = -1;
constexpr int failed = -2;
constexpr int most_slots = 1 << 20;

std::string endpoint(std::string_view address, const char* port) {
  const std::string host =
      address.find(':') == std::string_view::npos ? std::string(address) : fmt::format("[{}]", address);
  return port == nullptr ? host : fmt::format("{}:{}", host, port);
}

}  // namespace

struct DPUContext {
 public:
  struct Slot {
    std::shared_ptr<compat::Exchange> exchange;  // null if the slot is free
    int cookie = -1;
    bool announced = false;  // by a poll

    [[nodiscard]] bool has_completions() const { return exchange && exchange->is_over() && !announced; }
  };

  DPUContext(std::shared_ptr<compat::Session> session, int depth)
      : session_(std::move(session)), slots_(depth) {}

  int post(const compat::Alltoall& call, int ranks) {
    if (!session_->is_open()) core::reject("MPI_Finalize has been called");
    if (ranks != session_->size())
      core::reject("worldsize is {}, but MPI_COMM_WORLD has {} ranks", ranks, session_->size());
    const auto slot = find([](const Slot& any) { return !any.exchange; });
    if (!slot) {
      if (std::exchange(has_been_full_, true)) return -1;  // a program may well try until there is room
      core::reject("all {} slots are taken; DPU_MPI_Test and DPU_MPI_Wait free them", slots_.size());
    }
    auto exchange = session_->post(call);
    if (exchange->result != MPI_SUCCESS) return -1;
    slots_[*slot] = {std::move(exchange), static_cast<int>(posted_++ % std::numeric_limits<int>::max()) + 1};
    return *slot;
  }

  [[nodiscard]] int cookie(int index) const {
    if (index < 0 || index >= std::ssize(slots_))
      core::reject("index is {}, but the slots are 0 to {}", index, slots_.size() - 1);
    return slots_[index].cookie;
  }

  int poll() {
    session_->poll();
    const auto slot = find(&Slot::has_completions);
    if (!slot) return none_yet;
    slots_[*slot].announced = true;
    return slots_[*slot].exchange->result == MPI_SUCCESS ? *slot : failed;
  }

  int long_poll() {
    session_->wait_until([&] { return find(&Slot::has_completions).has_value(); });
    return poll();
  }

  int test(int cookie) {
    // Programs test all their cookies in turn, so one that has been completed before is no error.
    if (cookie <= 0 || cookie > posted_) core::reject("no call has had the cookie {}", cookie);
    session_->poll();
    const auto slot = find_cookie(cookie);
    if (!slot || !slots_[*slot].exchange->is_over()) return none_yet;
    return finish(slots_[*slot]) ? *slot : failed;
  }

  bool wait(int cookie) {
    const auto slot = find_cookie(cookie);
    if (!slot) core::reject("no call in the queue has the cookie {}", cookie);
    return finish(slots_[*slot]);
  }

  bool close() {
    bool all_are_right = true;
    for (Slot& slot : slots_) {
      if (slot.exchange && !finish(slot)) all_are_right = false;
    }
    session_->close();
    return all_are_right;
  }

 private:
  template <class Predicate>
  [[nodiscard]] std::optional<int> find(Predicate matches) const {
    for (int index = 0; index < std::ssize(slots_); ++index) {
      if (std::invoke(matches, slots_[index])) return index;
    }
    return std::nullopt;
  }
  [[nodiscard]] std::optional<int> find_cookie(int cookie) const {
    return find([&](const Slot& slot) { return slot.exchange && slot.cookie == cookie; });
  }
  bool finish(Slot& slot) { return session_->wait(*std::exchange(slot.exchange, nullptr)) == MPI_SUCCESS; }

  std::shared_ptr<compat::Session> session_;
  std::vector<Slot> slots_;
  std::int64_t posted_ = 0;
  bool has_been_full_ = false;
};

extern "C" {

int init_mpi(int* argc, char*** argv, int* rank, int* size) {
  return guarded(__func__, int{MPI_ERR_ARG}, [&] {
    if (rank == nullptr || size == nullptr) core::reject("rank or size is null");
    // The MPI_Init that the program itself would call, which may be a profiler's or a drop-in layer's.
    const int result = mpi::symbol<int (*)(int*, char***), "MPI_Init", mpi::require_symbol>()(argc, argv);
    if (result != MPI_SUCCESS) return result;
    LIBRARY(MPI_Comm_rank)(MPI_COMM_WORLD, rank);
    return LIBRARY(MPI_Comm_size)(MPI_COMM_WORLD, size);
  });
}

int test_mpi(int rank) {
  return guarded(__func__, 1, [&] {
    compat::require_mpi();
    constexpr int pattern = 0x51de1a9e;
    int value = rank == 0 ? pattern : 0;
    mpi::check(LIBRARY(MPI_Bcast)(&value, 1, MPI_INT, 0, MPI_COMM_WORLD), "broadcast");
    return value == pattern ? 0 : 1;
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): dpulib's signature
DPUContext* DPU_Init(char* addr, char* port, int queue_depth) {
  return guarded<DPUContext*>(__func__, nullptr, [&] {
    compat::require_mpi();
    auto session = compat::Session::open("DPU_Init", MPI_COMM_WORLD, [&](core::Settings& settings) {
      if (addr == nullptr || *addr == '\0') core::reject("addr is null or empty");
      if (queue_depth < 1 || queue_depth > most_slots)
        core::reject("queue_depth is {}, but must be from 1 to {}", queue_depth, most_slots);
      settings.engine = core::Placement::dpu;
      settings.dpu = endpoint(addr, port);
    });
    return session ? new DPUContext(std::move(session), queue_depth) : nullptr;
  });
}

int DPU_Exit(DPUContext* ctx) {
  const std::unique_ptr<DPUContext> owned(ctx);
  return guarded(__func__, 1, [&] { return core::required(ctx, "ctx").close() ? 0 : 1; });
}

int DPU_MPI_Ialltoall(DPUContext* ctx, void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                      int recvcount, MPI_Datatype recvtype, int worldsize) {
  const compat::Alltoall call{__func__, sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype};
  return guarded(__func__, -1, [&] { return core::required(ctx, "ctx").post(call, worldsize); });
}

int get_cookie(DPUContext* ctx, int index) {
  return guarded(__func__, -1, [&] { return core::required(ctx, "ctx").cookie(index); });
}

int DPU_MPI_Poll(DPUContext* ctx) {
  return guarded(__func__, failed, [&] { return core::required(ctx, "ctx").poll(); });
}

int DPU_MPI_Longpoll(DPUContext* ctx) {
  return guarded(__func__, failed, [&] { return core::required(ctx, "ctx").long_poll(); });
}

int DPU_MPI_Test(DPUContext* ctx, int cookie) {
  return guarded(__func__, failed, [&] { return core::required(ctx, "ctx").test(cookie); });
}

int DPU_MPI_Wait(DPUContext* ctx, int cookie) {
  return guarded(__func__, 1, [&] { return core::required(ctx, "ctx").wait(cookie) ? 0 : 1; });
}

}  // extern "C"
