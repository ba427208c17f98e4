// A group's sends and receives.
//
// Sidelane's messages have no wildcards, need their exact size, and keep a count for every tag. So an
// envelope with the tag and the size goes ahead of each message, and receives are matched here. The data's
// own tag is its number among those between the two ranks.
#pragma once

#include <map>

#include "operation.hpp"

namespace sidelane::pytorch {

class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  // What a receive asks for. `matched` is an event of its own.
  struct Wish {
    std::optional<int> source;
    int tag = 0;
    Request matched;
  };

  Mailbox(Team team, std::string name);

  void send(Operation& operation, Output data, int peer, int tag);
  void receive(const std::shared_ptr<Operation>& operation, Output room, const Wish& wish);
  // Matches on this thread, which is sooner than the callbacks would. False at the deadline, or on Ctrl-C.
  bool wait_for_match(const Wish& wish, Clock::time_point deadline);
  // Fails a receive, or all of them if `operation` is null, unless they have been matched.
  void withdraw(const Operation* operation, const std::string& cause);

 private:
  struct Envelope {
    std::int64_t tag = 0;
    std::int64_t bytes = 0;
    Request request;  // which moves the two above
  };
  // Where a message's data travels.
  struct Place {
    Team team;
    std::int64_t tag = -1;
  };
  struct Arrival {
    int source;
    std::int64_t bytes;
    Place place;
  };
  struct Receiver {
    std::shared_ptr<Operation> operation;
    Output room;
    Wish wish;
  };
  struct Peer {
    Place last_sent;
    Place last_arrived;
    std::shared_ptr<Envelope> next;  // posted
    int receivers = 0;               // that name it
    std::string failure;
  };
  // What must be done once the lock is free, since it runs callbacks, and those come back here.
  struct Afterwards {
    std::vector<Receiver> settled;
    std::vector<std::shared_ptr<Envelope>> opened;
    std::vector<std::pair<int, Request>> listening;
  };
  using Receivers = std::multimap<int, Receiver>;

  Place next_place(Place& last, int source, int destination) const;
  int& receivers_from(std::optional<int> source);
  void listen(std::optional<int> source, Afterwards& afterwards);
  void listen_to(int source, Afterwards& afterwards);
  void arrive(int tag, Arrival arrival, Afterwards& afterwards);
  static void take(const Receiver& receiver, const Arrival& arrival);
  void fail_receivers(const std::function<bool(const Receiver&)>& is_meant, const std::string& cause,
                      Afterwards& afterwards);
  void locked(const std::function<void(Afterwards&)>& action);

  Team envelopes_;
  std::string name_;
  int rank_;
  int size_;
  std::mutex mutex_;
  std::map<int, Peer> peers_;
  // Both by tag, and then in the order of their coming.
  Receivers receivers_;
  std::multimap<int, Arrival> arrivals_;
  int receivers_from_any_ = 0;
  int failed_peers_ = 0;
};

}  // namespace sidelane::pytorch
