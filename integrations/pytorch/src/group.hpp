// A process group's share of an engine: it starts the operations, in the order in which they are asked for.
#pragma once

#include <deque>

#include "interpreter.hpp"
#include "mailbox.hpp"

namespace sidelane::pytorch {

class Group {
 public:
  struct Collective {
    std::shared_ptr<Operation> operation;
    Plan::Stages stages;
    Timeout timeout;
    Request after;  // or null
  };

  // `ranks` are the engine's.
  Group(std::shared_ptr<Engine> engine, std::vector<int> ranks, const std::string& name);
  // `ranks` are this group's. It needs no message.
  std::unique_ptr<Group> subgroup(const std::vector<int>& ranks, const std::string& name);

  [[nodiscard]] bool is_inherited() const { return !origin_.is_this_process(); }
  [[nodiscard]] bool is_open() const { return !is_inherited() && is_open_; }
  void require_open() const;
  // These two throw unless the group is open.
  std::shared_ptr<Engine> engine();
  const std::shared_ptr<Mailbox>& mailbox() const;

  // Neither waits for another thread's call. The second may finish the operation before it returns.
  void post(Collective collective);
  void run(Collective collective);
  // Lets go of the engine, and fails the receives that have not been matched.
  void close();

 private:
  void start(Collective& collective);

  Origin origin_;
  std::vector<int> ranks_;
  std::atomic<bool> is_open_ = true;
  std::mutex engine_mutex_;
  std::shared_ptr<Engine> engine_;  // until the group closes
  Team team_;
  std::shared_ptr<Mailbox> mailbox_;

  // A team takes no call during a blocking one, whose thread then posts those that have come meanwhile.
  std::mutex team_mutex_;
  bool is_blocked_ = false;
  std::deque<std::pair<Collective, Request>> waiting_;  // each with an event that stands for its turn
};

}  // namespace sidelane::pytorch
