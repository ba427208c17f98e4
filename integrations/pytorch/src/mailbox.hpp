// A group's sends and receives.
//
// Sidelane's messages have no wildcards. So that a receive can take any source, an empty message announces
// each one. Such a receive listens for every peer's next announcement, and asks for the data of the first
// that comes.
#pragma once

#include <deque>
#include <map>

#include "work.hpp"

namespace sidelane::pytorch {

class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  Mailbox(Engine& engine, const std::vector<int>& ranks, const std::string& name);

  void set_timeout(std::int64_t timeout_ns);
  void send(Operation& operation, Output data, int peer, int tag);
  void receive(Operation& operation, Output data, int peer, int tag);
  // `matched` is a new event.
  void receive_from_any(const std::shared_ptr<Operation>& operation, Output data, int tag,
                        const Request& matched);
  // Fails a receive from any source, or all of them if `operation` is null, unless they have been matched.
  void withdraw(const Operation* operation, const std::string& cause);

 private:
  struct Receiver {
    std::shared_ptr<Operation> operation;
    Output data;
    Request matched;
  };
  struct Channel {                         // of one tag
    std::map<int, Request> announcements;  // by peer: posted, and not yet any receive's
    std::deque<Receiver> receivers;
    int last_source = -1;  // peers take turns
  };

  void match(int tag);
  std::optional<int> find_announced(Channel& channel, std::string& failure) const;
  void post_receive(Operation& operation, Output data, int peer, int tag, Request announcement);

  Team data_;
  Team announcements_;  // without a timeout, since one that is listened for may never come
  int rank_;
  int size_;
  std::mutex mutex_;
  std::map<int, Channel> channels_;
};

}  // namespace sidelane::pytorch
