#include "remote/daemon/server.hpp"

#include <unistd.h>

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_unauthenticated = 512;
constexpr Clock::duration time_to_prove = 10s;
// A rank says nothing between its admission and that of its job's last rank.
constexpr Clock::duration time_to_join = 60s;
constexpr int complaints_a_minute = 100;

}  // namespace

void Server::run(const FileDescriptor& stop) {
  for (Sleeper sleeper; !is_readable(stop);) {
    jobs_.housekeep();
    accept_all();
    for (auto next = unauthenticated_.begin(); next != unauthenticated_.end();) examine(next++);
    for (auto next = admitted_.begin(); next != admitted_.end();)
      next = attend(*next) ? std::next(next) : admitted_.erase(next);
    const bool has_clients = !unauthenticated_.empty() || !admitted_.empty();
    if (service_.is_node && jobs_.ranks() == 0 && !has_clients) return;

    sleeper.add({stop.get()});
    jobs_.prepare_to_sleep(sleeper);
    sleeper.add(Clock::now() >= accept_from_ ? Waitable::Watch{listener_.get()}
                                             : Waitable::Watch{.limit = 100ms});
    for (Client& client : unauthenticated_) sleeper.add(client.applicant.channel, true);
    for (Client& client : admitted_) {
      Channel& channel = client.applicant.channel;
      client.is_answered ? sleeper.add({channel.socket().get(), POLLOUT}) : sleeper.add(channel, true);
      sleeper.add({client.process.get()});
    }
    sleeper.sleep(has_clients ? 1000ms : 1h);
  }
}

void Server::accept_all() {
  for (std::size_t count = 0; count < most_unauthenticated / 8;
       ++count) {  // few enough that none is evicted unheard
    SocketAddress address;
    FileDescriptor socket = accept_from(listener_, &address);
    if (!socket && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
      accept_from_ = Clock::now() + 100ms;
    if (!socket) return;
    // The oldest goes, so that idle connections cannot lock a rank out.
    if (unauthenticated_.size() == most_unauthenticated) {
      reject_client(unauthenticated_.front(),
                    {SIDELANE_UNAVAILABLE, "too many connections are waiting to be admitted"});
      unauthenticated_.pop_front();
    }
    Client& client = unauthenticated_.emplace_back(std::move(socket), address.text());
    Channel& channel = client.applicant.channel;
    try {
      if (service_.is_node) {
        ucred who{};
        socklen_t length = sizeof who;
        if (getsockopt(channel.socket().get(), SOL_SOCKET, SO_PEERCRED, &who, &length) != 0 ||
            who.uid != geteuid())
          fail(SIDELANE_UNAVAILABLE, "this daemon serves only its own user");
        client.applicant.process = who.pid;
        client.process = open_process(who.pid);
      } else {
        keep_alive(channel.socket(), 30s);
      }
      client.authenticator.emplace(channel);
    } catch (const Error& error) {
      reject_client(client, error);
      unauthenticated_.pop_back();
    }
  }
}

void Server::examine(std::list<Client>::iterator client) {
  Channel& channel = client->applicant.channel;
  try {
    const control::Message* answer = channel.receive();
    if (answer == nullptr) {
      if (Clock::now() - client->since > time_to_prove)
        fail(SIDELANE_UNAVAILABLE, "no proof of the key came in time");
      return;
    }
    client->authenticator->admit(channel, *answer, service_.key);
    if (const std::size_t clients = jobs_.ranks() + admitted_.size(); clients >= service_.limits.clients)
      fail(SIDELANE_UNAVAILABLE, "the engine has {} clients, the limit that sidelaned --max-clients sets",
           clients);
    channel.limit_messages(longest_introduction);
    client->since = Clock::now();
    admitted_.splice(admitted_.end(), unauthenticated_, client);
  } catch (const std::exception&) {
    reject_client(*client, current_error());
    unauthenticated_.erase(client);
  }
}

// False once the client is no longer ours.
bool Server::attend(Client& client) try {
  Applicant& applicant = client.applicant;
  Channel& channel = applicant.channel;
  if (client.process && is_readable(client.process)) return false;
  if (Clock::now() - client.since > time_to_join)
    fail(SIDELANE_UNAVAILABLE, "it has been silent for too long");
  if (!client.is_answered) {
    const control::Message* first = channel.receive();
    if (first == nullptr) return true;
    if (first->body_type() != control::Body::StatusQuery) {
      applicant.first_message.assign(channel.last_message().begin(), channel.last_message().end());
      channel.limit_messages(std::min(service_.limits.message_bytes,
                                      std::max(service_.limits.memory_bytes, longest_introduction)));
      jobs_.add(applicant);
      return false;
    }
    jobs_.send_status(channel);
    client.is_answered = true;
  }
  channel.flush();
  return channel.backlog() > 0;
} catch (const std::exception&) {
  reject_client(client, current_error());
  return false;
}

void Server::reject_client(Client& client, const Error& error) {
  client.applicant.channel.builder().Clear();
  client.applicant.channel.send_fault(error);
  if (Clock::now() - complaints_since_ > 1min) {
    complaints_since_ = Clock::now();
    complaints_ = 0;
  }
  if (++complaints_ > complaints_a_minute) return;
  service_.log(
      fmt::format("refused {}: {}{}", client.applicant.origin, error.what(),
                  complaints_ == complaints_a_minute ? "; no more refusals are logged this minute" : ""));
}

}  // namespace sidelane::daemon
