#include "mailbox.hpp"

namespace sidelane::pytorch {

Mailbox::Mailbox(Engine& engine, const std::vector<int>& ranks, const std::string& name)
    : data_(engine.team(ranks, name)),
      announcements_(engine.team(ranks, name)),
      rank_(sidelane_team_rank(data_.get())),
      size_(sidelane_team_size(data_.get())) {
  check(sidelane_team_set_timeout(announcements_.get(), SIDELANE_FOREVER));
}

void Mailbox::set_timeout(std::int64_t timeout_ns) {
  check(sidelane_team_set_timeout(data_.get(), timeout_ns));
}

void Mailbox::send(Operation& operation, Output data, int peer, int tag) {
  const std::lock_guard lock(mutex_);
  Request announcement = post(announcements_.get(), send_to({}, peer, tag));
  operation.add({post(data_.get(), send_to(as_input(data), peer, tag))});
  operation.add({.request = std::move(announcement), .has_buffers = false});
}

void Mailbox::receive(Operation& operation, Output data, int peer, int tag) {
  const std::lock_guard lock(mutex_);
  Request announcement;
  if (const auto channel = channels_.find(tag); channel != channels_.end()) {
    if (auto listening = channel->second.announcements.extract(peer))
      announcement = std::move(listening.mapped());
  }
  post_receive(operation, data, peer, tag,
               announcement ? announcement : post(announcements_.get(), receive_from({}, peer, tag)));
}

void Mailbox::post_receive(Operation& operation, Output data, int peer, int tag, Request announcement) {
  operation.set_source(peer);
  operation.add({post(data_.get(), receive_from(data, peer, tag))});
  operation.add({.request = std::move(announcement), .has_buffers = false});
}

void Mailbox::receive_from_any(const std::shared_ptr<Operation>& operation, Output data, int tag,
                               const Request& matched) {
  operation->add({matched});
  {
    const std::lock_guard lock(mutex_);
    channels_[tag].receivers.push_back({operation, data, matched});
  }
  match(tag);
}

// A peer that has left has nothing more to send, which is a failure only if all have.
std::optional<int> Mailbox::find_announced(Channel& channel, std::string& failure) const {
  bool is_anyone_left = false;
  failure = "the group has no other rank";
  for (int step = 1; step <= size_; ++step) {
    const int peer = (channel.last_source + step) % size_;
    if (peer == rank_) continue;
    const sidelane_status status = sidelane_wait(channel.announcements.at(peer).get(), 0);
    if (status == SIDELANE_OK) return channel.last_source = peer;
    status == SIDELANE_PENDING ? void(is_anyone_left = true) : void(failure = sidelane_last_error());
  }
  if (is_anyone_left) failure.clear();
  return std::nullopt;
}

void Mailbox::match(int tag) {
  // Both outlast the lock, since callbacks come back here.
  std::vector<Receiver> settled;
  std::vector<Request> listening;
  std::unique_lock lock(mutex_);
  for (Channel& channel = channels_[tag]; !channel.receivers.empty(); channel.receivers.pop_front()) {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_ || channel.announcements.contains(peer)) continue;
      channel.announcements[peer] =
          listening.emplace_back(post(announcements_.get(), receive_from({}, peer, tag)));
    }
    std::string failure;
    const std::optional<int> source = find_announced(channel, failure);
    if (!source && failure.empty()) break;
    const Receiver& receiver = settled.emplace_back(std::move(channel.receivers.front()));
    source ? post_receive(*receiver.operation, receiver.data, *source, tag,
                          std::move(channel.announcements.extract(*source).mapped()))
           : receiver.operation->set_error(failure);
  }
  lock.unlock();
  for (const Receiver& receiver : settled) check(sidelane_event_signal(receiver.matched.get()));
  for (const Request& announcement : listening) {
    on_completion(announcement, [weak = weak_from_this(), tag] {
      if (const auto self = weak.lock()) self->match(tag);
    });
  }
}

void Mailbox::withdraw(const Operation* operation, const std::string& cause) {
  std::vector<Receiver> withdrawn;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [tag, channel] : channels_) {
      std::erase_if(channel.receivers, [&](const Receiver& receiver) {
        if (operation != nullptr && receiver.operation.get() != operation) return false;
        withdrawn.push_back(receiver);
        return true;
      });
    }
  }
  for (const Receiver& receiver : withdrawn) {
    receiver.operation->set_error(cause);
    check(sidelane_event_signal(receiver.matched.get()));
    receiver.operation->wait(Clock::time_point::max());
  }
}

}  // namespace sidelane::pytorch
