// A process group's share of an engine: it carries out plans, and ends in good order.
#pragma once

#include "mailbox.hpp"

namespace sidelane::pytorch {

using WorkHandle = c10::intrusive_ptr<c10d::Work>;

class Group {
 public:
  using Timeout = std::chrono::milliseconds;
  enum class Role { starts_the_engine, shares_it };

  // `ranks` are the engine's.
  Group(std::shared_ptr<Engine> engine, Role role, const std::vector<int>& ranks, const std::string& name,
        Timeout timeout);

  [[nodiscard]] int rank() const { return sidelane_team_rank(team_.get()); }
  [[nodiscard]] int size() const { return sidelane_team_size(team_.get()); }
  [[nodiscard]] bool is_inherited() const { return !origin_.is_this_process(); }
  [[nodiscard]] bool is_open() const { return !is_inherited() && is_open_; }
  [[nodiscard]] std::uint64_t collectives() const { return collectives_; }
  // Throws unless the group is open.
  std::shared_ptr<Engine> engine();
  void set_timeout(Timeout timeout);

  // A negative timeout stands for the group's.
  WorkHandle collective(Plan plan, bool is_async, Timeout timeout);
  WorkHandle send(Plan plan, const at::Tensor& tensor, int peer, int tag);
  WorkHandle receive(Plan plan, const at::Tensor& tensor, std::optional<int> peer, int tag);

  // Completes the collectives that the program has not waited for, and has the report written.
  void shutdown();
  void abort();

 private:
  void require_open() const;
  void post_stages(Operation& operation, std::span<Plan::Stage> stages);

  Origin origin_;
  Role role_;
  std::atomic<bool> is_open_ = true;
  std::atomic<Timeout> timeout_;
  std::mutex engine_mutex_;
  std::shared_ptr<Engine> engine_;  // until the group closes
  Team team_;
  std::shared_ptr<Mailbox> mailbox_;

  std::mutex team_mutex_;  // a team takes one collective at a time
  std::atomic<std::uint64_t> collectives_ = 0;
  std::vector<std::weak_ptr<Operation>> posted_;
};

}  // namespace sidelane::pytorch
