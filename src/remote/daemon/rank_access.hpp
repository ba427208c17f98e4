// The daemon's way into one rank's memory: cross-memory attach on the rank's host, RDMA from a DPU, or for
// what the rank could not expose, the control channel. The last two are remote.
#pragma once

#include <sys/types.h>

#include "engine/executor/rank_memory.hpp"
#include "remote/daemon/request.hpp"
#include "remote/daemon/worker.hpp"
#include "remote/protocol/channel.hpp"

namespace sidelane::daemon {

class RankAccess final : public RankMemory {
 public:
  // Agrees on the way with the rank, and tries it. `process` is the kernel's word on who has connected to a
  // node daemon, and the only process that this ever touches.
  RankAccess(Channel& channel, const Service& service, const Settings& settings, pid_t process,
             Worker& worker);
  virtual ~RankAccess() = default;

  [[nodiscard]] std::string description() const;
  void on_fetched(const control::Fetched& fetched);
  [[nodiscard]] bool has_transfers() const { return !transfers_.empty(); }

  std::byte* address(const Operation& operation, Range range) override;
  void read(const Operation& operation, Range range, std::byte* into) override;
  void write(const Operation& operation, Range range, const std::byte* from) override;
  [[nodiscard]] std::uint64_t stride() const override { return chunk_bytes; }

  [[nodiscard]] bool is_remote(const Operation& operation, Space space) const override;
  void start_read(const Operation& operation, Range range, std::byte* chunk, Continuation&& done) override;
  void start_write(const Operation& operation, Range range, std::byte* chunk, Continuation&& done) override;
  bool poll() override;

 private:
  using Way = EngineEnd::Direction;
  struct Transfer {
    Way way;
    const Request* request;
    Range range;
    std::byte* chunk;
    Continuation done;
    int open_parts = 0;
  };

  void attach();
  void connect(const Settings& settings, Worker& worker);
  void try_link(Worker& worker, const EngineEnd::Transfer& transfer, Clock::time_point deadline);
  const control::Window& await_window();
  void move_directly(Way way, const Request& request, Range range, std::byte* local);
  int move_attached(Way way, std::span<std::byte> local);
  void issue_waiting();
  void issue_on_link(Token token, Transfer& transfer);
  void keep(std::byte* chunk);

  Channel& channel_;
  pid_t process_;
  EngineEnd* link_ = nullptr;  // on a DPU
  std::shared_ptr<EngineEnd::Rank> rank_;
  std::vector<iovec> pieces_;
  SlotTable<Transfer> transfers_;
  Fifo<Token> waiting_;
  Fifo<Token> fetching_;  // the rank answers in order
  Fifo<Token> finished_;
  int in_flight_ = 0;
};

}  // namespace sidelane::daemon
