// A thread that runs some of one job's sessions, and what they share: a pool of chunks, and for each device
// an endpoint towards the ranks and one towards other engines. It never waits for any one rank.
#pragma once

#include <future>
#include <list>
#include <thread>

#include "remote/daemon/service.hpp"
#include "remote/daemon/shared_endpoint.hpp"
#include "transport/fabric/memory_link.hpp"

namespace sidelane::daemon {

// What outlives all of a job's workers, since each of them uses the others' parts.
struct Commons {
  struct OfWorker {
    ChunkPool pool;
    Alarm alarm;
  };

  std::list<OfWorker> of_workers;
  Mailboxes mailboxes;
};

class Worker {
 public:
  // A session, as its worker sees it.
  class Client {
   public:
    // Does a bounded amount of work, and returns whether there was any.
    virtual bool step(Clock::time_point now) = 0;
    [[nodiscard]] virtual bool is_over() const = 0;
    [[nodiscard]] virtual bool is_busy() const = 0;
    [[nodiscard]] virtual bool has_peers_nearby() const = 0;
    virtual void prepare_to_sleep(Sleeper& sleeper) = 0;

   protected:
    ~Client() = default;
  };

  Worker(const Service& service, Commons& commons);
  ~Worker();
  // Once it has no clients. It delivers what they have sent, and ends.
  void stop();

  // Returns when the client is over, and throws what the client throws.
  void serve(Client& client);
  // Runs `work` on the worker's thread, and waits for it.
  void call(FunctionRef<void()> work);

  Mailboxes& mailboxes() { return mailboxes_; }
  [[nodiscard]] const Alarm& alarm() const { return own_.alarm; }
  // These three are to be used on the worker's thread.
  ChunkPool& pool() { return own_.pool; }
  EngineEnd& link_to(Discovery& found, const LinkOffer& rank);
  SharedEndpoint& endpoint_on(const std::string& device);

 private:
  // Passed by value, since ThreadSanitizer cannot see how threads share an exception.
  struct Outcome {
    static Outcome of_current_error();
    void rethrow() const;

    sidelane_status status = SIDELANE_OK;
    std::string text;
  };
  struct Served {
    Client* client;
    std::promise<Outcome> end;
  };

  void run();
  bool run_calls();
  bool poll_shared(Clock::time_point now);
  bool step_all(Clock::time_point now);
  [[nodiscard]] Clock::duration time_to_linger() const;
  void sleep(Sleeper& sleeper);

  Clock::duration linger_;
  Commons::OfWorker& own_;
  Mailboxes& mailboxes_;
  std::list<EngineEnd> links_;
  std::map<std::string, SharedEndpoint> endpoints_;
  Clock::time_point next_chores_;
  std::exception_ptr failure_;  // of what the sessions share
  std::list<Served> served_;

  std::mutex mutex_;  // of the next
  std::vector<std::packaged_task<Outcome()>> calls_;
  std::atomic<bool> has_calls_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sidelane::daemon
