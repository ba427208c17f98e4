#include "mailbox.hpp"

#include <numeric>

#include "api/unreported_tag.hpp"

namespace sidelane::pytorch {
namespace {

constexpr std::int64_t envelope_bytes = 2 * sizeof(std::int64_t);
// A team keeps its counts until it is freed, so each carries only this many messages.
constexpr std::int64_t messages_per_team = 256;

Output first_bytes(Output buffer, std::int64_t bytes) {
  const sidelane_buffer whole = buffer.divided({});
  return {const_cast<void*>(whole.data), std::min(bytes, whole.count), Type::byte};
}

}  // namespace

Mailbox::Mailbox(Team team, std::string name)
    : envelopes_(std::move(team)),
      name_(std::move(name)),
      rank_(sidelane_team_rank(envelopes_.get())),
      size_(sidelane_team_size(envelopes_.get())) {
  check(sidelane_team_set_timeout(envelopes_.get(), SIDELANE_FOREVER));
}

// Both ends make their teams in the same order, and without a message.
Mailbox::Place Mailbox::next_place(Place& last, int source, int destination) const {
  last.tag = (last.tag + 1) % messages_per_team;
  if (last.tag == 0) {
    std::vector<int> ranks(size_);
    std::iota(ranks.begin(), ranks.end(), 0);
    last.team =
        new_team(envelopes_.get(), ranks, c10::str(name_, ", from rank ", source, " to ", destination));
    check(sidelane_team_set_timeout(last.team.get(), SIDELANE_FOREVER));
  }
  return last;
}

void Mailbox::locked(const std::function<void(Afterwards&)>& action) {
  Afterwards afterwards;
  {
    const std::lock_guard lock(mutex_);
    action(afterwards);
  }
  for (const Receiver& receiver : afterwards.settled)
    check(sidelane_event_signal(receiver.wish.matched.get()));
  for (const auto& [source, request] : afterwards.listening) {
    on_completion(request, [weak = weak_from_this(), source = source] {
      if (const auto self = weak.lock())
        self->locked([&](Afterwards& next) { self->listen_to(source, next); });
    });
  }
}

void Mailbox::send(Operation& operation, Output data, int peer, int tag) {
  locked([&](Afterwards& afterwards) {
    const Place place = next_place(peers_[peer].last_sent, rank_, peer);
    const std::int64_t bytes = data.divided({}).count;
    if (peer == rank_) {
      arrive(tag, {rank_, bytes, place}, afterwards);
    } else {
      const auto envelope = std::make_shared<Envelope>(Envelope{tag, bytes});
      envelope->request = post(envelopes_.get(), send_to({envelope.get(), envelope_bytes, Type::byte}, peer,
                                                         core::unreported_tag));
      operation.add({Request(envelope, envelope->request.get())});
    }
    operation.add({post(place.team.get(), send_to(as_input(data), peer, place.tag))});
  });
}

int& Mailbox::receivers_from(std::optional<int> source) {
  return source ? peers_[*source].receivers : receivers_from_any_;
}

void Mailbox::receive(const std::shared_ptr<Operation>& operation, Output room, const Wish& wish) {
  operation->add({wish.matched});
  locked([&](Afterwards& afterwards) {
    const Receiver receiver{operation, room, wish};
    const auto [first, last] = arrivals_.equal_range(wish.tag);
    const auto found = std::find_if(
        first, last, [&](const auto& entry) { return !wish.source || wish.source == entry.second.source; });
    if (found != last) {
      take(afterwards.settled.emplace_back(receiver), found->second);
      arrivals_.erase(found);
    } else {
      receivers_.emplace(wish.tag, receiver);
      ++receivers_from(wish.source);
      listen(wish.source, afterwards);
    }
  });
}

// With too little room the engine fails both ends, and names their sizes.
void Mailbox::take(const Receiver& receiver, const Arrival& arrival) {
  receiver.operation->set_source(arrival.source);
  const Output data = first_bytes(receiver.room, arrival.bytes);
  receiver.operation->add(
      {post(arrival.place.team.get(), receive_from(data, arrival.source, arrival.place.tag))});
}

void Mailbox::arrive(int tag, Arrival arrival, Afterwards& afterwards) {
  const auto [first, last] = receivers_.equal_range(tag);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    return !entry.second.wish.source || entry.second.wish.source == arrival.source;
  });
  if (found == last) {
    arrivals_.emplace(tag, std::move(arrival));
    return;
  }
  --receivers_from(found->second.wish.source);
  take(afterwards.settled.emplace_back(std::move(receivers_.extract(found).mapped())), arrival);
}

void Mailbox::listen(std::optional<int> source, Afterwards& afterwards) {
  for (int peer = source.value_or(0); peer <= source.value_or(size_ - 1); ++peer) listen_to(peer, afterwards);
}

// Envelopes that nobody asks for stay with the engine, whose flow control then holds back their sender.
void Mailbox::listen_to(int source, Afterwards& afterwards) {
  if (source == rank_) return;
  Peer& peer = peers_[source];
  while (peer.failure.empty() && peer.receivers + receivers_from_any_ > 0) {
    const bool is_new = !peer.next;
    if (is_new) {
      peer.next = std::make_shared<Envelope>();
      peer.next->request = post(envelopes_.get(), receive_from({peer.next.get(), envelope_bytes, Type::byte},
                                                               source, core::unreported_tag));
    }
    const sidelane_status status = sidelane_wait(peer.next->request.get(), 0);
    if (status == SIDELANE_PENDING) {
      if (is_new) afterwards.listening.emplace_back(source, Request(peer.next, peer.next->request.get()));
      return;
    }
    const Envelope& envelope = *afterwards.opened.emplace_back(std::move(peer.next));
    if (status == SIDELANE_OK) {
      const Place place = next_place(peer.last_arrived, source, rank_);
      arrive(static_cast<int>(envelope.tag), {source, envelope.bytes, place}, afterwards);
    } else {
      peer.failure = sidelane_last_error();
      ++failed_peers_;
    }
  }
  if (peer.failure.empty()) return;
  // A peer that has left has nothing more to send, which fails a receive from any source only if all have.
  const auto is_hopeless = [&](const Receiver& receiver) {
    return receiver.wish.source ? receiver.wish.source == source : failed_peers_ == size_ - 1;
  };
  fail_receivers(is_hopeless, peer.failure, afterwards);
}

void Mailbox::fail_receivers(const std::function<bool(const Receiver&)>& is_meant, const std::string& cause,
                             Afterwards& afterwards) {
  std::erase_if(receivers_, [&](const auto& entry) {
    if (!is_meant(entry.second)) return false;
    --receivers_from(entry.second.wish.source);
    afterwards.settled.emplace_back(entry.second).operation->set_error(cause);
    return true;
  });
}

bool Mailbox::wait_for_match(const Wish& wish, Clock::time_point deadline) {
  for (std::size_t index = 1; index != 0;) {
    std::vector<Request> held;
    std::vector<sidelane_request*> watched{wish.matched.get()};
    locked([&](Afterwards& afterwards) {
      listen(wish.source, afterwards);
      if (receivers_from(wish.source) == 0) return;
      for (int source = wish.source.value_or(0); source <= wish.source.value_or(size_ - 1); ++source) {
        if (const auto& next = peers_[source].next)
          watched.push_back(held.emplace_back(next, next->request.get()).get());
      }
    });
    if (sidelane_wait_any(watched.data(), watched.size(), nanoseconds_until(deadline), &index) ==
        SIDELANE_PENDING)
      return false;
  }
  return true;
}

void Mailbox::withdraw(const Operation* operation, const std::string& cause) {
  std::vector<Receiver> withdrawn;
  locked([&](Afterwards& afterwards) {
    const auto is_meant = [&](const Receiver& receiver) {
      return operation == nullptr || receiver.operation.get() == operation;
    };
    fail_receivers(is_meant, cause, afterwards);
    withdrawn = afterwards.settled;
  });
  for (const Receiver& receiver : withdrawn) receiver.operation->wait(Clock::time_point::max());
}

}  // namespace sidelane::pytorch
