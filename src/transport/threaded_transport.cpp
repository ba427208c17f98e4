#include "transport/threaded_transport.hpp"

#include <pthread.h>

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
void Courier::Mailbox<T>::put(T item) {
  const std::lock_guard lock(mutex);
  items.push_back(std::move(item));
  if (!has_mail.exchange(true)) alarm.ring();
}

template <class T>
std::vector<T> Courier::Mailbox<T>::take() {
  if (!has_mail) return {};
  const std::lock_guard lock(mutex);
  has_mail = false;
  alarm.wake_up(true);
  return std::exchange(items, {});
}

class Courier::Recorder final : public TransportEvents {
 public:
  explicit Recorder(Mailbox<Event>& mailbox) : mailbox_(mailbox) {}

  void on_frame(Peer from, std::span<const std::byte> frame) override {
    mailbox_.put([from, copy = std::vector(frame.begin(), frame.end())](TransportEvents& to) {
      to.on_frame(from, copy);
    });
  }
  void on_signal(Token signal) override {
    mailbox_.put([=](TransportEvents& to) { to.on_signal(signal); });
  }
  void on_written(Token cookie) override {
    mailbox_.put([=](TransportEvents& to) { to.on_written(cookie); });
  }
  void on_lost(Peer peer, const std::string& reason) override {
    mailbox_.put([=](TransportEvents& to) { to.on_lost(peer, reason); });
  }
  void on_cut_off(Peer peer, const std::string& reason) override {
    mailbox_.put([=](TransportEvents& to) { to.on_cut_off(peer, reason); });
  }

 private:
  Mailbox<Event>& mailbox_;
};

Courier::Courier(Transport& inner, std::size_t ranks)
    : inner_(inner),
      abilities_(inner.abilities()),
      largest_write_(abilities_.writer->largest_write()),
      unsent_to_(ranks),
      thread_([this] { run(); }) {}

void Courier::order(Order order) { to_thread_.put(std::move(order)); }

std::byte* Courier::reserve(Peer peer, std::size_t bytes) {
  if (unsent_to_[index(peer)] >= most_unsent) return nullptr;
  reserved_.resize(bytes);
  return reserved_.data();
}

void Courier::commit(Peer peer, std::size_t /*bytes*/) {
  ++unsent_to_[index(peer)];
  ++unsent_;
  order(Frame{peer, std::move(reserved_)});
}

bool Courier::poll(TransportEvents& events) {
  const std::vector<Event> mail = to_executor_.take();
  for (const Event& event : mail) event(events);
  return !mail.empty();
}

bool Courier::register_memory(std::span<const std::byte> memory, Role role, Registration& result) {
  std::unique_ptr<GuardedRegistration> guarded(new GuardedRegistration{inner_mutex_});
  if (const std::lock_guard lock(inner_mutex_);
      !abilities_.writer->register_memory(memory, role, guarded->inner))
    return false;
  result.remote = guarded->inner.remote;
  result.descriptor = guarded->inner.descriptor;
  result.owned = {guarded.release(), [](void* owned) { delete static_cast<GuardedRegistration*>(owned); }};
  return true;
}

bool Courier::send_frames() {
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

bool Courier::step() {
  std::vector<Order> orders = to_thread_.take();
  for (Order& order : orders) {
    if (auto* frame = std::get_if<Frame>(&order)) waiting_[frame->peer].push(std::move(frame->bytes));
    if (const auto* write = std::get_if<Write>(&order)) abilities_.writer->write(*write);
    if (const auto* probe = std::get_if<Probe>(&order)) inner_.probe(probe->peer);
    if (std::holds_alternative<Tend>(order)) inner_.tend();
  }
  Recorder recorder(to_executor_);
  bool any = send_frames();
  any |= inner_.poll(recorder);
  inner_has_backlog_ = inner_.has_backlog();
  return any || !orders.empty();
}

void Courier::run() try {
  pthread_setname_np(pthread_self(), "courier");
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

void Courier::stop() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  to_thread_.alarm.ring();
  thread_.join();
}

// The thread goes on until the end, since a peer's other couriers may be waiting for it.
void Courier::drain(TransportEvents& events, Clock::time_point deadline) {
  while (unsent_ > 0 && Clock::now() < deadline) std::this_thread::sleep_for(50us);
  Recorder recorder(to_executor_);
  if (const std::lock_guard lock(inner_mutex_); Clock::now() < deadline) inner_.drain(recorder, deadline);
  poll(events);
}

void Courier::sever() {
  stop();
  inner_.sever();
}

}  // namespace sidelane::core
