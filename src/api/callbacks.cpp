#include "api/callbacks.hpp"

#include <algorithm>

#include "api/last_error.hpp"
#include "base/signals_blocked.hpp"

namespace sidelane::core {

void Callbacks::run(const Entry& entry) {
  if (entry.error) set_last_error(entry.error->what());
  entry.callback(entry.error ? entry.error->status() : SIDELANE_OK, entry.user);
}

void Callbacks::add(Operation& operation, sidelane_callback callback, void* user,
                    std::shared_ptr<void> owner) {
  std::unique_lock lock(mutex_);
  // Under the lock, so that the thread cannot look between this and the new entry, and miss the completion.
  if (!operation.pending()) {
    lock.unlock();
    return run({&operation, callback, user, operation.error});
  }
  if (!thread_.joinable() && !is_closed_) {
    const SignalsBlocked blocked;
    thread_ = std::thread([this, owner = std::move(owner)] { serve(); });
  }
  entries_.push_back({&operation, callback, user});
  changed_.notify_one();
  engine_.hand_over();
}

std::optional<Callbacks::Entry> Callbacks::take(const Operation* operation) {
  const std::lock_guard lock(mutex_);
  const auto due = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return (operation == nullptr || entry.operation == operation) && !entry.operation->pending();
  });
  if (due == entries_.end()) return std::nullopt;
  Entry entry{due->operation, due->callback, due->user, due->operation->error};
  entries_.erase(due);
  return entry;
}

void Callbacks::flush(const Operation& operation) {
  while (const std::optional<Entry> entry = take(&operation)) run(*entry);
}

void Callbacks::serve() {
  pthread_setname_np(pthread_self(), "sidelane-calls");
  const auto has_work = [&] {
    const std::lock_guard lock(mutex_);
    return is_closed_ || entries_.empty() ||
           std::any_of(entries_.begin(), entries_.end(),
                       [](const Entry& entry) { return !entry.operation->pending(); });
  };
  for (bool is_last_round = false; !is_last_round;) {
    if (!has_work()) engine_.sleep_until(has_work, {});
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return is_closed_ || !entries_.empty(); });
      is_last_round = is_closed_;
    }
    while (const std::optional<Entry> entry = take(nullptr)) run(*entry);
  }
}

void Callbacks::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  std::thread thread = std::move(thread_);
  lock.unlock();
  changed_.notify_one();
  if (thread.joinable()) thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
}

}  // namespace sidelane::core
