// The daemon's way into one rank's memory: cross-memory attach on the rank's host, RDMA from a DPU, or for
// what the rank could not expose, the control channel. A transfer is over when its call returns.
#pragma once

#include <sys/types.h>

#include "engine/executor/rank_memory.hpp"
#include "remote/daemon/request.hpp"
#include "remote/protocol/channel.hpp"
#include "transport/fabric/memory_link.hpp"

namespace sidelane::daemon {

class RankAccess final : public RankMemory {
 public:
  // Agrees on the way with the rank, and tries it. `process` is the kernel's word on who has connected to a
  // node daemon, and the only process that this ever touches.
  RankAccess(Channel& channel, const Service& service, const Settings& settings, pid_t process);
  ~RankAccess() = default;

  [[nodiscard]] std::string description() const;
  // After this no transfer touches the executor's memory.
  void close() { link_.reset(); }

  // The rank's next message or null, starting with those that came while we waited for data.
  const control::Message* next_message();
  [[nodiscard]] bool has_messages_put_off() const { return !put_off_.empty(); }

  std::byte* address(const Operation& operation, Range range) override;
  void read(const Operation& operation, Range range, std::byte* into) override;
  void write(const Operation& operation, Range range, const std::byte* from) override;
  [[nodiscard]] std::uint64_t stride() const override { return 256 * KiB; }
  void keep(std::span<const std::byte> memory) override;

 private:
  enum class Way { read, write };

  void attach();
  void connect(const Settings& settings);
  const control::Window& await_window();
  void move(Way way, const Request& request, Range range, std::byte* local);
  void move_directly(Way way, const Request& request, Range range, std::byte* local);
  int move_attached(Way way, std::span<std::byte> local);
  void fetch(const Request& request, Range range, std::byte* into);
  void store(const Request& request, Range range, const std::byte* from);
  void pause(const Waitable::Watch& watch);

  Channel& channel_;
  const Limits& limits_;
  pid_t process_;
  std::optional<EngineEnd> link_;
  std::vector<iovec> pieces_;
  Fifo<std::vector<std::byte>> put_off_;
  std::uint64_t bytes_put_off_ = 0;
  std::vector<std::byte> current_;
};

}  // namespace sidelane::daemon
