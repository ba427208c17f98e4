#include "remote/daemon/worker.hpp"

#include "base/backoff.hpp"
#include "bootstrap/cores.hpp"
#include "engine/engine.hpp"
#include "engine/watchdog/watchdog.hpp"

namespace sidelane::daemon {

using namespace std::chrono_literals;

// On a core of its own, a worker stays awake for long enough to catch a rank's next call.
Worker::Worker(const Service& service, Commons& commons)
    : linger_(service.has_own_cores ? 200us : 0us),
      own_(commons.of_workers.emplace_back()),
      mailboxes_(commons.mailboxes),
      thread_([this] { run(); }) {}

Worker::~Worker() {
  stop();
  thread_.join();
}

void Worker::stop() {
  is_stopping_ = true;
  own_.alarm.ring();
}

Worker::Outcome Worker::Outcome::of_current_error() {
  const Error error = current_error();
  return {error.status(), error.what()};
}

void Worker::Outcome::rethrow() const {
  if (status != SIDELANE_OK) throw Error(status, text);
}

void Worker::call(FunctionRef<void()> work) {
  const auto task = [work]() -> Outcome {
    try {
      work();
      return {};
    } catch (const std::exception&) {
      return Outcome::of_current_error();
    }
  };
  std::unique_lock lock(mutex_);
  std::future<Outcome> end = calls_.emplace_back(task).get_future();
  lock.unlock();
  has_calls_ = true;
  own_.alarm.ring();
  end.get().rethrow();
}

void Worker::serve(Client& client) {
  std::future<Outcome> end;
  call([&] { end = served_.emplace_back(Served{&client}).end.get_future(); });
  end.get().rethrow();
}

EngineEnd& Worker::link_to(Discovery& found, const LinkOffer& rank) {
  const std::size_t choice = EngineEnd::choose(found, rank);
  const Candidate& wanted = found.candidates.at(choice);
  for (EngineEnd& link : links_) {
    const Candidate& own = link.chosen();
    if (own.provider == wanted.provider && own.interface == wanted.interface && own.address == wanted.address)
      return link;
  }
  return links_.emplace_back(found, choice);
}

SharedEndpoint& Worker::endpoint_on(const std::string& device) {
  return endpoints_.try_emplace(device, own_.alarm, own_.pool).first->second;
}

bool Worker::run_calls() {
  if (!has_calls_.load(std::memory_order_relaxed) || !has_calls_.exchange(false)) return false;
  std::unique_lock lock(mutex_);
  std::vector<std::packaged_task<Outcome()>> calls = std::exchange(calls_, {});
  lock.unlock();
  for (auto& call : calls) call();
  return true;
}

bool Worker::poll_shared(Clock::time_point now) try {
  if (failure_) return false;
  bool any = false;
  for (EngineEnd& link : links_) any |= link.poll();
  for (auto& [device, endpoint] : endpoints_) any |= endpoint.poll();
  if (now >= next_chores_) {
    for (auto& [device, endpoint] : endpoints_) endpoint.housekeep();
    next_chores_ = now + watch_interval / 2;
  }
  return any;
} catch (const std::exception&) {
  failure_ = std::current_exception();
  return true;
}

bool Worker::step_all(Clock::time_point now) {
  bool any = false;
  served_.remove_if([&](Served& served) {
    try {
      if (failure_) std::rethrow_exception(failure_);
      any |= served.client->step(now);
      if (!served.client->is_over()) return false;
      served.end.set_value({});
    } catch (const std::exception&) {
      served.end.set_value(Outcome::of_current_error());
    }
    return true;
  });
  // They take turns in being first to get chunks and room for frames.
  if (served_.size() > 1) served_.splice(served_.end(), served_, served_.begin());
  return any;
}

// Another worker and an RDMA device both answer sooner than a sleep would end.
Clock::duration Worker::time_to_linger() const {
  Clock::duration linger = linger_;
  for (const Served& served : served_) {
    if (served.client->has_peers_nearby() && served.client->is_busy()) linger = std::max(linger, ring_linger);
  }
  for (const EngineEnd& link : links_) {
    if (link.is_busy() && link.chosen().is_rdma()) linger = std::max<Clock::duration>(linger, 100us);
  }
  return linger;
}

void Worker::sleep(Sleeper& sleeper) {
  sleeper.add(own_.alarm, false);
  bool is_busy = false;
  for (const Served& served : served_) {
    served.client->prepare_to_sleep(sleeper);
    is_busy |= served.client->is_busy();
  }
  if (!failure_) {
    for (EngineEnd& link : links_) sleeper.add(link, link.is_busy());
    for (const auto& [device, endpoint] : endpoints_) endpoint.prepare_to_sleep(sleeper, is_busy);
  }
  sleeper.sleep(watch_interval);
}

void Worker::run() {
  pthread_setname_np(pthread_self(), "worker");
  never_preempt();
  Sleeper sleeper;
  for (Backoff backoff; !is_stopping_;) {
    const Clock::time_point now = Clock::now();
    bool any = run_calls();
    any |= poll_shared(now);
    any |= step_all(now);
    if (any) {
      backoff.reset();
    } else if (!backoff.stay_awake(backoff::lingering(time_to_linger()))) {
      sleep(sleeper);
    }
  }
  try {
    const Clock::time_point deadline = Clock::now() + closing_time;
    for (auto& [device, endpoint] : endpoints_) {
      if (!failure_) endpoint.drain(deadline);
    }
  } catch (const std::exception&) {
    return;  // the peers find the endpoint gone
  }
}

}  // namespace sidelane::daemon
