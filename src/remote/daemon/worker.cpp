#include "remote/daemon/worker.hpp"

#include "bootstrap/cores.hpp"
#include "engine/engine.hpp"

namespace sidelane::daemon {

using namespace std::chrono_literals;

// On a core of its own, a worker stays awake for long enough to catch a rank's next call.
Worker::Worker(const Service& service)
    : linger_(service.has_own_cores ? 200us : 0us), thread_([this] { run(); }) {}

Worker::~Worker() {
  is_stopping_ = true;
  alarm_.ring();
  thread_.join();
}

void Worker::serve(Session& session) {
  std::unique_lock lock(mutex_);
  std::future<void> end = arriving_.emplace_back(Served{&session}).end.get_future();
  lock.unlock();
  has_arrivals_ = true;
  alarm_.ring();
  end.get();
}

bool Worker::step_all() {
  bool any = false;
  const Clock::time_point now = Clock::now();
  std::erase_if(served_, [&](Served& served) {
    try {
      any |= served.session->step(now);
      if (!served.session->is_closing()) return false;
      served.end.set_value();
    } catch (const std::exception&) {
      served.end.set_exception(std::current_exception());
    }
    return true;
  });
  return any;
}

void Worker::run() {
  pthread_setname_np(pthread_self(), "worker");
  never_preempt();
  Sleeper sleeper;
  for (Clock::time_point last_progress; !is_stopping_;) {
    if (has_arrivals_.exchange(false)) {
      const std::lock_guard lock(mutex_);
      std::move(arriving_.begin(), arriving_.end(), std::back_inserter(served_));
      arriving_.clear();
    }
    if (step_all()) {
      last_progress = Clock::now();
      continue;
    }
    const bool expects_soon = std::any_of(served_.begin(), served_.end(), [](const Served& served) {
      return served.session->has_peers_nearby();
    });
    if (Clock::now() - last_progress < std::max(linger_, expects_soon ? ring_linger : 0s)) continue;
    sleeper.add(alarm_, false);
    for (const Served& served : served_) served.session->prepare_to_sleep(sleeper);
    sleeper.sleep(watch_interval);
  }
}

}  // namespace sidelane::daemon
