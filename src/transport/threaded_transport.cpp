#include "transport/threaded_transport.hpp"

#include <pthread.h>

#include "base/backoff.hpp"
#include "base/error.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr int most_unsent = 16;  // for one peer

// Closing a registration is a call on its domain too.
struct GuardedRegistration {
  ~GuardedRegistration() {
    const std::lock_guard lock(mutex);
    inner = {};
  }
  std::mutex& mutex;
  Registration inner;
};

}  // namespace

template <class T>
void ThreadedTransport::Queue<T>::put(T item) {
  const std::lock_guard lock(mutex);
  items.push_back(std::move(item));
  if (!has_items.exchange(true)) alarm.ring();
}

template <class T>
std::vector<T> ThreadedTransport::Queue<T>::take() {
  if (!has_items) return {};
  const std::lock_guard lock(mutex);
  has_items = false;
  alarm.wake_up(true);
  return std::exchange(items, {});
}

class ThreadedTransport::Recorder final : public TransportEvents {
 public:
  explicit Recorder(Queue<Event>& queue) : queue_(queue) {}

  void on_frame(Peer from, std::span<const std::byte> frame) override {
    queue_.put([from, copy = std::vector(frame.begin(), frame.end())](TransportEvents& to) {
      to.on_frame(from, copy);
    });
  }
  void on_signal(Token signal) override {
    queue_.put([=](TransportEvents& to) { to.on_signal(signal); });
  }
  void on_written(Token cookie) override {
    queue_.put([=](TransportEvents& to) { to.on_written(cookie); });
  }
  void on_lost(Peer peer, const std::string& reason) override {
    queue_.put([=](TransportEvents& to) { to.on_lost(peer, reason); });
  }
  void on_cut_off(Peer peer, const std::string& reason) override {
    queue_.put([=](TransportEvents& to) { to.on_cut_off(peer, reason); });
  }

 private:
  Queue<Event>& queue_;
};

ThreadedTransport::ThreadedTransport(Transport& inner, std::size_t ranks)
    : inner_(inner),
      abilities_(inner.abilities()),
      largest_write_(abilities_.writer->largest_write()),
      unsent_to_(ranks),
      thread_([this] { run(); }) {}

void ThreadedTransport::submit(Command command) { to_thread_.put(std::move(command)); }

std::byte* ThreadedTransport::reserve(Peer peer, std::size_t bytes) {
  if (unsent_to_[index(peer)] >= most_unsent) return nullptr;
  reserved_.resize(bytes);
  return reserved_.data();
}

void ThreadedTransport::commit(Peer peer, std::size_t /*bytes*/) {
  ++unsent_to_[index(peer)];
  ++unsent_;
  submit(Frame{peer, std::move(reserved_)});
}

bool ThreadedTransport::poll(TransportEvents& events) {
  const std::vector<Event> events_due = to_executor_.take();
  for (const Event& event : events_due) event(events);
  return !events_due.empty();
}

bool ThreadedTransport::register_memory(std::span<const std::byte> memory, Role role, Registration& result) {
  std::unique_ptr<GuardedRegistration> guarded(new GuardedRegistration{inner_mutex_});
  if (const std::lock_guard lock(inner_mutex_);
      !abilities_.writer->register_memory(memory, role, guarded->inner))
    return false;
  result.remote = guarded->inner.remote;
  result.descriptor = guarded->inner.descriptor;
  result.owned = {guarded.release(), [](void* owned) { delete static_cast<GuardedRegistration*>(owned); }};
  return true;
}

bool ThreadedTransport::is_costly_to_register(std::span<const std::byte> memory, Role role) {
  const std::lock_guard lock(inner_mutex_);
  return abilities_.writer->is_costly_to_register(memory, role);
}

bool ThreadedTransport::send_frames() {
  bool any = false;
  for (auto& [peer, frames] : waiting_) {
    while (std::byte* room = frames.empty() ? nullptr : inner_.reserve(peer, frames.front().size())) {
      const std::vector<std::byte> frame = frames.pop();
      std::copy(frame.begin(), frame.end(), room);
      inner_.commit(peer, frame.size());
      inner_has_backlog_ = any = true;
      --unsent_;
      // The executor may have gone to sleep for want of room.
      if (unsent_to_[index(peer)]-- == most_unsent) to_executor_.put([](TransportEvents& /*to*/) {});
    }
  }
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
  return any;
}

bool ThreadedTransport::step() {
  std::vector<Command> commands = to_thread_.take();
  for (Command& command : commands) {
    if (auto* frame = std::get_if<Frame>(&command)) waiting_[frame->peer].push(std::move(frame->bytes));
    if (const auto* write = std::get_if<Write>(&command)) abilities_.writer->write(*write);
    if (const auto* probe = std::get_if<Probe>(&command)) inner_.probe(probe->peer);
    if (std::holds_alternative<Housekeep>(command)) inner_.housekeep();
  }
  Recorder recorder(to_executor_);
  bool any = send_frames();
  any |= inner_.poll(recorder);
  inner_has_backlog_ = inner_.has_backlog();
  return any || !commands.empty();
}

void ThreadedTransport::run() try {
  pthread_setname_np(pthread_self(), "transport");
  for (Sleeper sleeper; !is_stopping_;) {
    std::unique_lock lock(inner_mutex_);
    if (step()) continue;
    sleeper.add(inner_, true);
    sleeper.add({to_thread_.alarm.descriptor().get()});
    lock.unlock();
    sleeper.sleep(100ms);
  }
} catch (const std::exception&) {
  to_executor_.put([error = current_error()](TransportEvents& /*to*/) { throw Error(error); });
}

void ThreadedTransport::stop() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  to_thread_.alarm.ring();
  thread_.join();
}

// The thread goes on until the end, since a peer's other couriers may be waiting for it.
void ThreadedTransport::drain(TransportEvents& events, Clock::time_point deadline) {
  for (Backoff backoff; unsent_ > 0 && Clock::now() < deadline;) backoff.pause(backoff::unsignalled);
  Recorder recorder(to_executor_);
  if (const std::lock_guard lock(inner_mutex_); Clock::now() < deadline) inner_.drain(recorder, deadline);
  poll(events);
}

void ThreadedTransport::disconnect() {
  stop();
  inner_.disconnect();
}

}  // namespace sidelane::core
